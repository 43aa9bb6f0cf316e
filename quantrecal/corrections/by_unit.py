"""Two corrections for hidden units: one for those that calibration had, and one for new ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from scipy.spatial import KDTree

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.average import increasing
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record

#: In sds of a trait. A missing value counts as this far out, and so does any that is further.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class KnownUnits(Record):
    """The calibration rows' traits: the features by which a unit is recognised."""

    kind = "known_units/1"
    columns: Array
    middle: Array
    scale: Array
    points: Array
    #: A row this near to one of the `points` is from that point's unit.
    radius: float

    def place(self, features: Array) -> Array:
        standard = (features[:, self.columns] - self.middle) / self.scale
        return np.nan_to_num(standard, nan=_FARTHEST).clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def contains(self, features: Array) -> Array:
        distances = self._tree.query(self.place(features), distance_upper_bound=self.radius)[0]
        return np.isfinite(distances)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


@dataclass(frozen=True, eq=False)
class ByUnit(Correction):
    """A unit's own error can be learned only for the rows of that unit."""

    kind = "by_unit/1"
    units: KnownUnits
    #: Corrections that return a `Warped`.
    known: Correction
    new: Correction
    #: The levels of both, and the further reach.
    levels: Array
    reach: float

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        is_known = self.units.contains(rows.features)
        knots = np.empty((len(self.levels), len(dist)))
        for correction, own in ((self.known, is_known), (self.new, ~is_known)):
            if own.any():
                forecast = correction.apply(dist[own], NewRows(rows.features[own]), n_jobs)
                knots[:, own] = cast(Warped, forecast).unwarp(self.levels[:, None])
        return Warped(dist, self.levels, increasing(knots), self.reach, n_jobs)
