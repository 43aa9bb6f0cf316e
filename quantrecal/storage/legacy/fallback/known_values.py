"""The values that each feature had in calibration, and how far a new row's are from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class KnownValues(Record):
    """The values that one feature had in calibration."""

    kind = "known_values/1"

    #: Its columns among the inputs: one, or a category's indicators.
    columns: Array
    #: Sorted ranges of values, as (ranges, 2). A single value is both ends of its range.
    spans: Array
    saw_missing: bool
    #: Doubt begins this far from the nearest of them, and is `weight` at twice the distance.
    usual_gap: float
    weight: float
    #: Whether they lie on a grid, whose nearest point can vouch for a value between two.
    is_grid: bool


class FeatureValues:
    """One number for each feature: its column's own, or a code for its indicators' level."""

    def __init__(self, columns: Sequence[Array]) -> None:
        counts = np.array([len(own) for own in columns])
        self.columns, self.starts = np.concatenate(columns), counts.cumsum() - counts
        self.codes = np.concatenate([np.linspace(1, 0.5, count)[::-1] for count in counts])

    def read(self, table: Array) -> Array:
        """As (features, rows)."""
        return np.add.reduceat(table.T[self.columns] * self.codes[:, None], self.starts)


class KnownReader:
    """Compares rows with the `KnownValues` of all the features at once."""

    def __init__(self, features: Sequence[KnownValues]) -> None:
        self.values = FeatureValues([each.columns for each in features])
        self.spans = np.concatenate([each.spans for each in features], dtype=float)
        self.counts = np.array([len(each.spans) for each in features])
        self.saw_missing = np.array([each.saw_missing for each in features])
        self.is_grid = np.array([[each.is_grid] for each in features])

    def read(self, table: Array) -> tuple[Array, Array]:
        """Each row's coordinates, (rows, features), and gaps to known values, (features, rows)."""
        from quantrecal.storage.legacy.fallback.familiarity_kernel import nearest_known

        values = self.values.read(table)
        nearest, gaps = nearest_known(values, self.spans, self.counts, self.saw_missing)
        return np.where(self.is_grid | np.isnan(values), nearest, values).T, gaps
