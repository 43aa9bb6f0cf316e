"""A correction for rows that are unlike the calibration rows. It reads no feature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import Part, average, finished
from quantrecal.corrections.blend.candidates import Candidate, rank_table
from quantrecal.corrections.blend.familiarity import Familiarity
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Fallback(Record):
    """The local method along the base's own prediction, and the rule for when it takes over."""

    kind = "fallback/1"

    familiarity: Familiarity
    #: Evenly spaced quantiles of the prediction, which turn it into a rank.
    quantiles: Array
    parts: tuple[Part, ...]
    #: The global correction's knots.
    finish: Array
    #: For each level, the power of the doubt that is the fallback's weight there.
    powers: Array

    def knots(self, dist: Distribution, prediction: Array, levels: Array) -> Array:
        knots = average(self.parts, fallback_candidates(prediction, self._ranks), levels, {})
        return finished(dist, levels, knots, self.finish)

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        return rank_table(self.quantiles)


def fallback_candidates(prediction: Array, ranks: tuple[Array, Array]) -> dict[str, Candidate]:
    points = np.interp(prediction, *ranks)[:, None].astype(np.float32)
    return {"global": Candidate(), "prediction": Candidate(points=points)}


def give_way(knots: Array, fallback: Array, doubt: Array, powers: Array) -> Array:
    """Each row's `knots`, moved towards those of the `fallback` as far as its `doubt` asks."""
    return knots + doubt ** powers[:, None] * (fallback - knots)
