"""How far a new row is from those that the calibration rows can vouch for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from quantrecal.checks import Array
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class KnownValues(Record):
    """The values that one feature had in calibration."""

    kind = "known_values/1"

    #: Its columns among the inputs: one, or a category's indicators.
    columns: Array
    #: Distinct and sorted, with NaN last if it occurred.
    values: Array
    #: Doubt begins this far from the nearest of them, and is `weight` at twice the distance.
    usual_gap: float
    weight: float
    #: Whether they lie on a grid, whose nearest point can vouch for a value between two.
    is_grid: bool

    def read(self, table: Array) -> tuple[Array, Array]:
        """Each row's coordinate along this feature, and the doubt that its value casts."""
        values = feature_values(table, self.columns)
        nearest = nearest_values(self.values, values)
        gaps = np.where(
            np.isnan(values), 0 if np.isnan(self.values[-1]) else np.inf, abs(values - nearest)
        )
        doubt = self.weight * ramp(gaps, self.usual_gap, 2 * self.usual_gap)
        return np.nan_to_num(nearest if self.is_grid else values), doubt


@dataclass(frozen=True, eq=False)
class Familiarity(Record):
    """Distances to the nearest calibration row, along each feature and along several together."""

    kind = "familiarity/1"

    features: tuple[KnownValues, ...]
    #: Maps their coordinates to the space in which they are taken together.
    projection: Array
    #: The distinct calibration rows there, and how far apart the rows around each one lie.
    points: Array
    spacing: Array
    #: In spacings from the nearest point: where doubt begins, and where it is complete.
    usual: float
    strange: float

    def doubt(self, table: Array) -> Array:
        """From 0 for a row like the calibration rows, to 1 for one that is unlike them all."""
        coordinates, doubts = zip(*(each.read(table) for each in self.features), strict=True)
        gaps, nearest = self._tree.query(project(np.column_stack(coordinates), self.projection))
        together = ramp(gaps / self.spacing[nearest], self.usual, self.strange)
        return (together + sum(doubts)).clip(max=1)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points)


def project(coordinates: Array, projection: Array) -> Array:
    """Their matrix product, summed in a fixed order so that equal rows stay equal."""
    return np.einsum("rf,fd->rd", coordinates, projection)


def ramp(values: Array, start: float, end: float) -> Array:
    return ((values - start) / (end - start)).clip(0, 1)


def feature_values(table: Array, columns: Array) -> Array:
    """One number a row: the column's own, or a code for the level that indicators stand for."""
    if len(columns) == 1:
        return table[:, columns[0]].astype(float)
    return (table[:, columns] * np.linspace(0.5, 1, len(columns))).sum(axis=1)


def nearest_values(known: Array, values: Array) -> Array:
    """The nearest of the sorted `known` numbers to each value. NaN stays."""
    numbers = known[~np.isnan(known)]
    nearest = numbers[((numbers[1:] + numbers[:-1]) / 2).searchsorted(values)]
    return np.where(np.isnan(values), np.nan, nearest)
