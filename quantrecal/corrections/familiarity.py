"""How far a new row lies from the calibration rows, in each feature and in all of them together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.corrections.blend.inputs import BaseSummary, Rule
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record

#: This share of the calibration rows lie at a usual distance from their nearest neighbour.
_USUAL_SHARE = 0.99
#: As a share of a feature's range. No row this near to a calibration row is unusual.
_LEAST_USUAL = 0.05


@dataclass(frozen=True, eq=False)
class Ranges(Record):
    """The values that each column had in calibration. A category has a column for each level."""

    kind = "ranges/1"
    #: Each column's least and greatest value, as (2, columns). Both are NaN if it had none.
    ends: Array
    #: The units in which a distance beyond each end is measured.
    units: Array
    saw_missing: Array
    #: The first column of each feature.
    starts: Array
    #: For each feature: whether it is a category, of which every row had a known level.
    needs_level: Array

    def outside(self, table: Array) -> tuple[Array, Array]:
        """The positions of the rows that lie outside, and their squared distances.

        Those are (features, rows). A new level, or the first missing value, is infinitely far.
        """
        low, high = self.ends
        is_missing = np.isnan(table)
        is_inside = ((low <= table) & (table <= high)) | (is_missing & self.saw_missing)
        is_new_level = np.zeros((len(table), 1), dtype=bool)
        if self.needs_level.any():
            has_level = np.logical_or.reduceat(is_missing | (table > low), self.starts, axis=1)
            is_new_level = self.needs_level & ~has_level
        rows = np.flatnonzero(~is_inside.all(axis=1) | is_new_level.any(axis=1))
        if len(rows) == 0:
            return rows, np.empty((len(self.starts), 0))
        beyond = np.array([low - table[rows], table[rows] - high], dtype=float).clip(min=0)
        with np.errstate(all="ignore"):
            squares = np.where(beyond == 0, 0, np.square(beyond / self.units[:, None])).sum(axis=0)
        squares = np.where(is_inside[rows], 0, np.nan_to_num(squares, nan=np.inf, posinf=np.inf))
        by_feature = np.add.reduceat(squares, self.starts, axis=1)
        return rows, np.where(is_new_level[rows], np.inf, by_feature).T

    def relative(self, table: Array) -> Array:
        """Each value's place in its range, from 0 to 1, and −1 where it is missing."""
        low, high = self.ends
        places = (table - low) / np.where(high > low, high - low, 1)
        return np.nan_to_num(places.clip(0, 1), nan=-1)


@dataclass(frozen=True, eq=False)
class Familiarity(Record):
    """From 1 for a row that is like the calibration rows, to 0 for one that is far from them all.

    It is exp(−d²). The squared distance d² adds up how far the row lies outside each range, and
    how much further it is than usual from the nearest calibration row. The latter finds gaps, and
    new combinations of known values.
    """

    kind = "familiarity/2"
    #: The base's centre counts as one more feature. `rule` says how it is read.
    features: Ranges
    centre: Ranges
    rule: Rule
    #: A sample of the calibration rows, by their `relative` places.
    points: Array

    def of(self, dist: Distribution, features: Array) -> Array:
        squares = np.zeros(len(dist))
        if len(dist) == 0:
            return squares
        centre = BaseSummary.by(self.rule, dist).centre[:, None]
        for ranges, table in ((self.features, features), (self.centre, centre)):
            rows, distances = ranges.outside(table)
            squares[rows] += distances.sum(axis=0)
        places = np.hstack([self.features.relative(features), self.centre.relative(centre)])
        blocks = row_blocks(len(places), len(self.points))
        nearest = np.concatenate([cdist(places[rows], self.points).min(axis=1) for rows in blocks])
        return np.exp(-squares - (np.square(nearest / self._usual_distance) - 1).clip(min=0))

    @cached_property
    def _usual_distance(self) -> float:
        if len(self.points) == 1:
            return _LEAST_USUAL
        distances = np.partition(cdist(self.points, self.points), 1)[:, 1]
        return max(float(np.quantile(distances, _USUAL_SHARE)), _LEAST_USUAL)
