"""A weighted average of candidates' quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record

#: Relative to the knots' size, and just above rounding.
_LEAST_GAP = 1e-13


@dataclass(frozen=True, eq=False)
class Part(Record):
    """One candidate in the average."""

    kind = "part/1"

    candidate: str
    share: float
    #: The quantiles of its residuals, as (levels, 1), or None for each row's neighbours'.
    residuals: Array | None


def average(
    parts: Sequence[Part],
    candidates: Mapping[str, Candidate],
    levels: Array,
    from_forest: Mapping[str, Array],
) -> Array:
    """The knots of `parts`. What their shares leave of 1 is the base's."""
    knots = (1 - sum(part.share for part in parts)) * levels[:, None]
    for part in parts:
        if part.residuals is None:
            knots = knots + part.share * from_forest[part.candidate]
            continue
        location, scale = candidates[part.candidate]
        knots = knots + (part.share * location + (part.share * scale) * part.residuals)
    return knots


def finished(dist: Distribution, levels: Array, knots: Array, finish: Array) -> Array:
    """`knots` after the global correction whose own knots are `finish`."""
    return increasing(Warped(dist, levels, knots).unwarp(finish))


def increasing(knots: Array) -> Array:
    """Part the knots that rounding has merged, as it does where y is all but determined."""
    least_gap = _LEAST_GAP * (1 + abs(knots).max(axis=0))
    from_centre = np.arange(len(knots)) - len(knots) // 2
    return np.maximum.accumulate(knots) + least_gap * from_centre[:, None]
