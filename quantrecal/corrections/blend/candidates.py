"""Candidate models z = location + scale × residual, from simplest to richest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.location import Location
from quantrecal.corrections.blend.scale import Scale, with_centres
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record


class Candidate(NamedTuple):
    location: Array | float = 0.0
    scale: Array | float = 1.0
    #: Rows that are near each other here have like residuals. None means that all rows do.
    points: Array | None = None


class Estimates(NamedTuple):
    """What the learners say of each row."""

    location: Array
    corrected_centre: Array
    scale: Array

    def coordinates(self) -> Array:
        """The three numbers by which rows of like shape are found, as (3, rows)."""
        return np.array([self.location, self.corrected_centre, np.log(self.scale)], np.float32)


@dataclass(frozen=True, eq=False)
class LocationScale(Record):
    """The learned location and scale, from which every candidate for a new row follows."""

    kind = "location_scale/1"

    inputs: Inputs
    location: Location
    scale: Scale
    #: Evenly spaced quantiles of each of `Estimates.coordinates`, which turn them into ranks.
    quantiles: Array
    #: New rows get the average of the folds' models, whose errors are this much smaller.
    shrink: float

    def estimate(self, dist: Distribution, base: BaseSummary, table: Array) -> Estimates:
        """For rows whose `inputs.table` is `table`."""
        location = self.location.predict(table, self.inputs.points(table), dist)
        centre = self.inputs.corrected_centre(base, location)
        scale = self.scale.predict(with_centres(table, location, centre))
        return Estimates(location, centre, scale)


def candidates(
    points: Array, estimates: Estimates, quantiles: Array, shrink: float
) -> dict[str, Candidate]:
    location, scale = estimates.location, shrink * estimates.scale
    pairs = zip(estimates.coordinates(), quantiles, strict=True)
    places = np.column_stack([ranks(values, known) for values, known in pairs])
    return {
        "global": Candidate(),
        "location": Candidate(location, shrink),
        "scale": Candidate(location, scale),
        "shape": Candidate(location, scale, places.astype(np.float32)),
        "neighbours": Candidate(points=points),
    }


def ranks(values: Array, quantiles: Array) -> Array:
    """From 0 to 1, continuous even where the quantiles tie."""
    distinct, counts = np.unique(quantiles, return_counts=True)
    middles = (counts.cumsum() - counts / 2) / counts.sum()
    return np.interp(values, distinct, middles)
