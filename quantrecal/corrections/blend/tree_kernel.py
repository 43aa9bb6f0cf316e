"""Evaluate trees with bit masks (QuickScorer: Lucchese et al., 2015), a block of rows at a time.

A row starts with one bit set for each leaf. Every split at which it would go right clears the
leaves on that split's left, whether or not the row would reach the split. The lowest bit that
remains is its leaf. No step branches on the data, so the loops over rows vectorise.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, compiled_exactly, trailing_zeros

#: Rows at a time: few enough that their masks and columns stay in the fastest cache.
_BLOCK = 512
#: Leaves in one mask. A larger tree has several masks a row.
WORD = 32
#: Splits that are applied in one pass over a mask.
PASS = 4
ALL = np.uint32(2**WORD - 1)


@compiled_exactly
def sum_of_leaves(
    table: Array,
    sizes: Array,
    passes: Array,
    columns: Array,
    thresholds: Array,
    kept: Array,
    values: Array,
) -> Array:
    """Each row's total over the trees. `table` is (columns, rows).

    `passes` counts those over each mask of each tree. The next three list the splits of all the
    passes, with the bits that a row keeps if it goes right.
    """
    totals = np.zeros(table.shape[1])
    masks = np.empty((sizes.max() // WORD + 1, _BLOCK), np.uint32)
    for start in range(0, len(totals), _BLOCK):
        block = np.ascontiguousarray(table[:, start : start + _BLOCK])
        rows, sums = np.uint64(block.shape[1]), totals[start:]
        at = mask = first_leaf = 0
        for size in sizes:
            words = (size + WORD - 1) // WORD
            for word in range(words):
                for row in range(rows):
                    masks[word, row] = ALL
                for _ in range(passes[mask]):
                    a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
                    p, q = thresholds[at], thresholds[at + 1]
                    r, s = thresholds[at + 2], thresholds[at + 3]
                    k, m, n, o = kept[at], kept[at + 1], kept[at + 2], kept[at + 3]
                    for row in range(rows):
                        left = k if block[a, row] > p else ALL
                        left &= m if block[b, row] > q else ALL
                        left &= n if block[c, row] > r else ALL
                        left &= o if block[d, row] > s else ALL
                        masks[word, row] &= left
                    at += PASS
                mask += 1
            if words == 1:
                for row in range(rows):
                    sums[row] += values[np.uint64(first_leaf + trailing_zeros(masks[0, row]))]
            else:
                _add_leaves(masks[:words], values[first_leaf:], sums[:rows])
            first_leaf += size
    return totals


@compiled_exactly
def sum_row_by_row(
    table: Array,
    sizes: Array,
    passes: Array,
    columns: Array,
    thresholds: Array,
    kept: Array,
    values: Array,
) -> Array:
    """`sum_of_leaves` for so few rows that starting its vector loops is most of the work."""
    totals = np.zeros(table.shape[1])
    for row in range(len(totals)):
        at = mask = first_leaf = 0
        for size in sizes:
            leaf = -1
            for word in range((size + WORD - 1) // WORD):
                left, stop = ALL, at + PASS * passes[mask]
                for split in range(np.uint64(at), np.uint64(stop)):
                    stays = np.uint32(table[columns[split], row] <= thresholds[split])
                    left &= kept[split] | (stays * ALL)
                if leaf < 0 and left:
                    leaf = WORD * word + int(trailing_zeros(left))
                at, mask = stop, mask + 1
            totals[row] += values[first_leaf + leaf]
            first_leaf += size
    return totals


@compiled_exactly
def _add_leaves(masks: Array, values: Array, totals: Array) -> None:
    for row in range(len(totals)):
        leaf = 0
        for word in range(len(masks) - 1, -1, -1):
            mask = masks[word, row]
            leaf = WORD * word + int(trailing_zeros(mask)) if mask else leaf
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
