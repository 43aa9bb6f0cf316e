"""Candidate models z = location + scale × residual, from simplest to richest."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.location import Location
from quantrecal.corrections.blend.scale import Scale, with_centres
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record
from quantrecal.sample.precision import midranks


class Candidate(NamedTuple):
    location: Array | float = 0.0
    scale: Array | float = 1.0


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

    kind = "location_scale/2"

    location: Location
    scale: Scale
    #: Evenly spaced quantiles of each of `Estimates.coordinates`, which turn them into ranks.
    quantiles: Array

    def estimate(
        self, inputs: Inputs, dist: Distribution, base: BaseSummary, table: Array, points: Array
    ) -> Estimates:
        """For rows with this `inputs.table` and these `inputs.points`."""
        location, disagreement = self.location.predict(table, points, dist)
        centre = inputs.corrected_centre(base, location)
        scale = self.scale.predict(with_centres(table, location, centre), disagreement)
        return Estimates(location, centre, scale)

    def places(self, estimates: Estimates) -> Array:
        """Each row's ranks by `Estimates.coordinates`, as (rows, 3)."""
        pairs = zip(estimates.coordinates(), self._ranks, strict=True)
        return np.array([np.interp(values, *known) for values, known in pairs], np.float32).T

    @cached_property
    def _ranks(self) -> list[tuple[Array, Array]]:
        return [rank_table(known) for known in self.quantiles]


def candidates(estimates: Estimates) -> dict[str, Candidate]:
    """Those whose residuals have one distribution for all rows."""
    return {
        "global": Candidate(),
        "location": Candidate(estimates.location),
        "scale": Candidate(estimates.location, estimates.scale),
    }


def rank_table(quantiles: Array) -> tuple[Array, Array]:
    """Values and their ranks from 0 to 1, for interpolation even where the quantiles tie."""
    return np.unique(quantiles), midranks(quantiles)[0]
