"""Boosted trees as flat arrays."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quantrecal.blocks import counting_within
from quantrecal.checks import Array
from quantrecal.records import Record

#: Inputs must be smaller than this. LightGBM's thresholds for "any value at all" come down to it.
_LARGEST = 1e38
#: Up to this many rows are quicker one at a time.
_FEW_ROWS = 6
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
        columns = columns.astype(np.min_scalar_type(columns.max(initial=0)))
        left_leaves = left_leaves.astype(np.min_scalar_type(sizes.max()))
        splits = columns, _round_down(exact), missing_goes_right, left_leaves
        return cls(sizes, *splits, values.astype(np.float32))

    @classmethod
    def average(cls, parts: Sequence[Trees]) -> Trees:
        """The trees whose prediction is the mean of those of `parts`."""
        total = cls.join(parts)
        return replace(total, values=total.values / len(parts))

    def predict(self, table: Array) -> Array:
        """One value for each row of `table`, which is in single precision."""
        from quantrecal.corrections.blend.tree_kernel import sum_of_leaves, sum_row_by_row

        # The kernel cannot compare NaN, so each column comes twice: with NaN low and with it high.
        by_column, width = table.T, table.shape[1]
        twice = np.empty((width, 2, len(table)), np.float32)
        np.fmax(by_column, -2 * _LARGEST, out=twice[:, 0])
        np.fmin(by_column, 2 * _LARGEST, out=twice[:, 1])
        kernel = sum_row_by_row if len(table) <= _FEW_ROWS else sum_of_leaves
        return kernel(twice.reshape(2 * width, -1), self.sizes, *self._passes, self.values)

    @cached_property
    def _passes(self) -> tuple[Array, Array, Array, Array]:
        """The splits as the kernel takes them: each once for every mask that it clears bits of."""
        from quantrecal.corrections.blend.tree_kernel import ALL, PASS, WORD

        words = (self.sizes + WORD - 1) // WORD
        low, high = self.left_leaves.T.astype(np.int64)
        touched = (high - 1) // WORD - low // WORD + 1
        split = np.arange(len(low)).repeat(touched)
        word = low[split] // WORD + counting_within(touched)
        start, stop = (np.clip(end[split] - WORD * word, 0, WORD) for end in (low, high))
        mask = (words.cumsum() - words).repeat(self.sizes - 1)[split] + word

        counts, order = np.bincount(mask, minlength=words.sum()), mask.argsort(kind="stable")
        passes = (counts + PASS - 1) // PASS
        # Splits that clear nothing fill each mask's last pass.
        places = PASS * (passes.cumsum() - passes).repeat(counts) + counting_within(counts)
        columns, kept = np.zeros(PASS * passes.sum(), np.uint32), np.full(PASS * passes.sum(), ALL)
        thresholds = np.zeros(len(columns), np.float32)
        columns[places] = (2 * self.columns.astype(int) + self.missing_goes_right)[split[order]]
        thresholds[places] = self.thresholds[split[order]]
        kept[places] = (ALL - (2**stop - 2**start))[order]
        return passes, columns, thresholds, kept


def _round_down(exact: Array) -> Array:
    """Single-precision thresholds that part single-precision values just as the `exact` do."""
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
