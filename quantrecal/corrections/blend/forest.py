"""Deep trees as flat arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantrecal.blocks import counting_within
from quantrecal.checks import Array
from quantrecal.records import Record

#: Trees compare whole numbers of 16 bits, with this many to one unit of a standardised column.
_STEPS_A_UNIT = 1024
_LARGEST_CODE = np.iinfo(np.int16).max


def coded(*tables: Array) -> Array:
    """Standardised `tables` with no NaN, side by side and as the trees read them."""
    steps = np.concatenate(tables, axis=1, dtype=np.float32) * _STEPS_A_UNIT
    return np.rint(steps.clip(-_LARGEST_CODE, _LARGEST_CODE)).astype(np.int16, order="C")


@dataclass(frozen=True, eq=False)
class Forest(Record):
    """Trees that only sort rows into leaves. One of n leaves has n − 1 splits.

    Leaf 0 is the leftmost. Leaf i is the leftmost of those on the right of the i-th split.
    """

    kind = "forest/1"

    #: For each tree, a bit for each node that splits, packed. Nodes are numbered as in a heap: the
    #: root is 1, and node n has the children 2n and 2n + 1.
    splits: Array
    #: For each split: a row goes right if this column exceeds this value.
    columns: Array
    thresholds: Array

    @cached_property
    def sizes(self) -> Array:
        """How many leaves each tree has."""
        return 1 + np.count_nonzero(np.unpackbits(self.splits, axis=1), axis=1)

    @cached_property
    def first_leaves(self) -> Array:
        """Where each tree begins in a list of all the leaves."""
        return self.sizes.cumsum() - self.sizes

    def leaves(self, codes: Array) -> Array:
        """Each row's leaf in each tree, as (trees, rows). The rows are `coded`."""
        from quantrecal.corrections.blend.forest_kernel import find_leaves

        return find_leaves(codes, *self._complete_trees)

    @cached_property
    def _complete_trees(self) -> tuple[Array, Array, Array, int]:
        """Every node's column and threshold, the leaves below the last level, and the depth.

        Where a tree has no split, every row goes left. So all rows take equally many steps.
        """
        trees, nodes = np.unpackbits(self.splits, axis=1).nonzero()
        depth = int(nodes.max(initial=0)).bit_length()
        shape = len(self.splits), 2**depth
        # 16 bits serve nearly every table, and so one compiled kernel does.
        columns = np.zeros(shape, np.promote_types(self.columns.dtype, np.uint16))
        leaves = np.zeros(shape, np.uint16)
        thresholds = np.full(shape, _LARGEST_CODE, np.int16)
        columns[trees, nodes] = self.columns
        thresholds[trees, nodes] = self.thresholds
        levels_below = depth - np.frexp(nodes)[1]
        leftmost_on_right = (2 * nodes + 1) << levels_below
        leaves[trees, leftmost_on_right - 2**depth] = 1 + counting_within(self.sizes - 1)
        return columns, thresholds, leaves, depth


@dataclass(frozen=True, eq=False)
class RotationForest(Record):
    """A regression forest whose splits may be oblique (Rodríguez, Kuncheva and Alonso, 2006)."""

    kind = "rotation_forest/1"

    #: Maps a point to the further coordinates that the trees see.
    rotation: Array
    forest: Forest
    #: For each leaf, as a whole number of `unit`.
    values: Array
    unit: float

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean of the trees' predictions, and their standard deviation."""
        from quantrecal.corrections.blend.forest_kernel import sums_over_trees

        leaves = self.forest.leaves(with_rotated(points, self.rotation))
        totals, squares = sums_over_trees(leaves, self.forest.first_leaves, self.values)
        share = self.unit / len(leaves)
        return share * totals, share * np.sqrt(len(leaves) * squares - totals * totals)


def with_rotated(points: Array, rotation: Array) -> Array:
    return coded(points, points @ rotation)
