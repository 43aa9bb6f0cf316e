"""Evaluate trees with bit masks (QuickScorer: Lucchese et al., 2015), a block of rows at a time.

A row starts with one bit set for each leaf. Every split at which it would go right clears the
leaves on that split's left, whether or not the row would reach the split. The lowest bit that
remains is its leaf. No step branches on the data, so the loops over rows vectorise.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, trailing_zeros

#: Rows at a time: few enough that their masks and columns stay in the fastest cache.
_BLOCK = 512
#: Leaves in one mask. A larger tree has several masks a row.
_WORD = 32
_ALL = np.uint32(2**_WORD - 1)


@compiled
def sum_of_leaves(
    table: Array,
    sizes: Array,
    columns: Array,
    missing_goes_right: Array,
    thresholds: Array,
    left_leaves: Array,
    values: Array,
) -> Array:
    """Each row's total over the trees. `table` is (NaN low or high, columns, rows)."""
    rows = table.shape[2]
    totals = np.zeros(rows)
    masks = np.empty((sizes.max() // _WORD + 1, _BLOCK), np.uint32)
    for start in range(0, rows, _BLOCK):
        stop = min(start + _BLOCK, rows)
        first_split = first_leaf = 0
        for size in sizes:
            words = (size + _WORD - 1) // _WORD
            masks[:words, : stop - start] = _ALL
            for split in range(first_split, first_split + size - 1):
                column = table[np.intp(missing_goes_right[split]), columns[split], start:stop]
                low, high = left_leaves[split, 0], left_leaves[split, 1]
                for word in range(low // _WORD, (high - 1) // _WORD + 1):
                    kept = _all_but(low - _WORD * word, high - _WORD * word)
                    _apply_split(column, thresholds[split], kept, masks[word])
            _add_leaves(masks, words, values[first_leaf:], totals[start:stop])
            first_split += size - 1
            first_leaf += size
    return totals


@compiled
def _all_but(low: int, high: int) -> np.uint32:
    """A mask whose bits from `low` up to `high` are clear, as far as it has those bits."""
    cleared = (1 << min(high, _WORD)) - (1 << max(low, 0))
    return np.uint32(~cleared)


@compiled
def _apply_split(column: Array, threshold: float, kept: np.uint32, masks: Array) -> None:
    for row in range(len(column)):
        masks[row] &= kept if column[row] > threshold else _ALL


@compiled
def _add_leaves(masks: Array, words: int, values: Array, totals: Array) -> None:
    if words == 1:
        only = masks[0]
        for row in range(len(totals)):
            totals[row] += values[trailing_zeros(only[row])]
        return
    for row in range(len(totals)):
        leaf = 0
        for word in range(words - 1, -1, -1):
            mask = masks[word, row]
            leaf = _WORD * word + int(trailing_zeros(mask)) if mask else leaf
        totals[row] += values[leaf]


@compiled
def order_leaves(sizes: Array, children: Array, values: Array) -> tuple[Array, Array]:
    """The leaves' `values` from left to right, and the range of leaves on each split's left.

    `children` holds each split's two, as LightGBM numbers them within a tree: a later split, or
    ~j for the leaf j.
    """
    ordered, left_leaves = values.copy(), np.empty(children.shape, np.int16)
    first_split = first_leaf = 0
    for size in sizes:
        below = np.ones((size, 2), np.intp)
        for split in range(size - 2, -1, -1):
            for side, child in enumerate(children[first_split + split]):
                if child >= 0:
                    below[split, side] = below[child].sum()
        leftmost = np.zeros(size, np.intp)
        for split in range(size - 1):
            for side, child in enumerate(children[first_split + split]):
                place = leftmost[split] + side * below[split, 0]
                left_leaves[first_split + split, side] = place
                if child >= 0:
                    leftmost[child] = place
                else:
                    ordered[first_leaf + place] = values[first_leaf + ~child]
        first_split += size - 1
        first_leaf += size
    return ordered, left_leaves
