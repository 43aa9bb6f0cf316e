"""Boosted trees as flat arrays."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.records import Record

#: Inputs must be smaller than this. LightGBM's thresholds for "any value at all" come down to it.
_LARGEST = 1e38
# Bits of LightGBM's `decision_type`.
_MISSING_GOES_LEFT, _SAW_MISSING = 2, 8


@dataclass(frozen=True, eq=False)
class Trees(Record):
    """A sum of regression trees. A tree of n leaves has n − 1 splits, in any order.

    Each tree numbers its leaves from left to right, so those left of a split are a range.
    """

    kind = "trees/1"

    #: How many leaves each tree has.
    sizes: Array
    #: For each split: a row goes right if this column exceeds this threshold (float32) …
    columns: Array
    thresholds: Array
    #: … or if it is NaN there and this is set.
    missing_goes_right: Array
    #: For each split, its first leaf on the left and its first on the right: (splits, 2).
    left_leaves: Array
    #: For each leaf.
    values: Array

    @classmethod
    def from_lightgbm(cls, model: str) -> Trees:
        """The trees in LightGBM's model text, which has no categorical splits."""
        from quantrecal.corrections.blend.tree_kernel import order_leaves

        def read(key: str, dtype: type) -> Array:
            lines = re.findall(f"\n{key}=(.*)", model)
            return np.array(" ".join(lines).split(), dtype)

        sizes = read("num_leaves", np.int32)
        children = np.column_stack([read("left_child", np.int32), read("right_child", np.int32)])
        values, left_leaves = order_leaves(sizes, children, read("leaf_value", np.float64))
        exact = read("threshold", np.float64).clip(-_LARGEST, _LARGEST)
        flags = read("decision_type", np.int32)
        # A column that had no NaN in training reads it as zero.
        missing_goes_right = np.where(
            flags & _SAW_MISSING, flags & _MISSING_GOES_LEFT == 0, exact < 0
        )
        columns = read("split_feature", np.int32)
        return cls(sizes, columns, _round_down(exact), missing_goes_right, left_leaves, values)

    @classmethod
    def average(cls, parts: Sequence[Trees]) -> Trees:
        """The trees whose prediction is the mean of those of `parts`."""
        states = [part.state() for part in parts]
        total = cls(**{key: np.concatenate([state[key] for state in states]) for key in states[0]})
        return replace(total, values=total.values / len(parts))

    def predict(self, table: Array) -> Array:
        """One value for each row of `table`, which is in single precision."""
        from quantrecal.corrections.blend.tree_kernel import sum_of_leaves

        # The kernel cannot compare NaN, so each column comes twice: with NaN low and with it high.
        by_column, width = table.T, table.shape[1]
        twice = np.empty((2, width, len(table)), np.float32)
        twice[:] = by_column
        missing = np.isnan(by_column)
        twice[0, missing] = -2 * _LARGEST
        twice[1, missing] = 2 * _LARGEST
        splits = self.columns, self.missing_goes_right, self.thresholds, self.left_leaves
        return sum_of_leaves(twice, self.sizes, *splits, self.values)


def _round_down(exact: Array) -> Array:
    """Single-precision thresholds that part single-precision values just as the `exact` do."""
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
