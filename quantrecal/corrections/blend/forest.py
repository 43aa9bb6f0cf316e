"""Deep trees as flat arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Forest(Record):
    """Trees that only sort rows into leaves. One of n leaves has n − 1 splits, its root first."""

    kind = "forest/1"

    #: How many leaves each tree has.
    sizes: Array
    #: For each split: a row goes to the second of its `children` if this column exceeds this value.
    columns: Array
    thresholds: Array
    #: (splits, 2). Each tree numbers its splits from 0, and its leaves after those.
    children: Array

    @cached_property
    def first_leaves(self) -> Array:
        """Where each tree begins in a list of all the leaves."""
        return self.sizes.cumsum() - self.sizes

    def leaves(self, table: Array) -> Array:
        """Each row's leaf in each tree, as (trees, rows). `table` is float32, with no NaN."""
        from quantrecal.corrections.blend.forest_kernel import ABREAST, find_leaves

        padded = np.zeros((len(table) + -len(table) % ABREAST, table.shape[1]), np.float32)
        padded[: len(table)] = table
        return np.ascontiguousarray(find_leaves(padded, self.sizes, *self._nodes)[:, : len(table)])

    @cached_property
    def _nodes(self) -> tuple[Array, Array, Array]:
        """The column, the threshold and the children of every node, numbered across the trees."""
        counts = 2 * self.sizes - 1
        roots = (counts.cumsum() - counts).repeat(counts)
        numbers = np.arange(len(roots))
        is_split = numbers - roots < self.sizes.repeat(counts) - 1
        columns, thresholds = np.zeros(len(roots), np.uint32), np.zeros(len(roots), np.float32)
        children = np.column_stack([numbers, numbers]).astype(np.uint32)
        columns[is_split], thresholds[is_split] = self.columns, self.thresholds
        children[is_split] = roots[is_split, None] + self.children
        return columns, thresholds, children.ravel()

    def mean(self, values: Array, table: Array) -> Array:
        """Each row's mean over the trees, of `values` that list all the leaves."""
        from quantrecal.corrections.blend.forest_kernel import sum_over_trees

        return sum_over_trees(self.leaves(table), self.first_leaves, values) / len(self.sizes)


@dataclass(frozen=True, eq=False)
class RotationForest(Record):
    """A regression forest whose splits may be oblique (Rodríguez, Kuncheva and Alonso, 2006)."""

    kind = "rotation_forest/1"

    #: Maps a point to the further coordinates that the trees see.
    rotation: Array
    forest: Forest
    #: For each leaf.
    values: Array

    def predict(self, points: Array) -> Array:
        return self.forest.mean(self.values, with_rotated(points, self.rotation))


def with_rotated(points: Array, rotation: Array) -> Array:
    return np.concatenate([points, points @ rotation], axis=1, dtype=np.float32)
