"""Walk rows down deep trees, and pool what their leaves hold.

A block of rows takes each step together, so that none waits for the memory that another needs.
Indices are unsigned, which spares Numba's check for negative ones.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, compiled_exactly

#: Rows that stay in the cache beside one tree.
_BLOCK = 512
#: A leaf's cumulative distribution counts up to this, so that those of 63 leaves add up in 16 bits.
WHOLE = 1024


@compiled
def find_leaves(
    codes: Array, columns: Array, thresholds: Array, leaves: Array, depth: int
) -> Array:
    """Each row's leaf in each tree, as (trees, rows). The other arrays have a row a tree."""
    found = np.ones((len(columns), len(codes)), np.uint16)
    width, first_leaf = np.uint64(codes.shape[1]), np.uint64(2**depth)
    for start in range(0, len(codes), _BLOCK):
        block, rows = codes[start:].reshape(-1), np.uint64(min(_BLOCK, len(codes) - start))
        for tree in range(len(columns)):
            nodes, column, threshold = found[tree, start:], columns[tree], thresholds[tree]
            for _ in range(depth):
                for row in range(rows):
                    node = np.uint64(nodes[row])
                    goes_right = block[row * width + column[node]] > threshold[node]
                    nodes[row] = node + node + np.uint64(goes_right)
            for row in range(rows):
                nodes[row] = leaves[tree, nodes[row] - first_leaf]
    return found


@compiled
def sums_over_trees(leaves: Array, first_leaves: Array, values: Array) -> tuple[Array, Array]:
    """Each row's total of its leaves' `values`, which are whole numbers, and of their squares."""
    totals, squares = np.zeros(leaves.shape[1], np.int64), np.zeros(leaves.shape[1], np.int64)
    for tree, first in enumerate(first_leaves):
        own, found = values[first:], leaves[tree]
        for row in range(len(totals)):
            value = np.int64(own[found[row]])
            totals[row] += value
            squares[row] += value * value
    return totals, squares


@compiled_exactly
def leaf_cdfs(leaves: Array, sizes: Array, bins: Array, weights: Array, width: int) -> Array:
    """The cumulative distribution of `bins` in every leaf, as (leaves, `width`).

    An empty leaf gets that of all the rows.
    """
    cdfs, first = np.empty((sizes.sum(), width), np.uint16), 0
    pooled = np.bincount(bins, weights, width)
    for tree, size in enumerate(sizes):
        counts = np.zeros((size, width))
        for row in range(len(bins)):
            counts[leaves[tree, row], bins[row]] += weights[row]
        for leaf in range(size):
            own = counts[leaf] if counts[leaf].sum() > 0 else pooled
            unit, passed = WHOLE / own.sum(), 0.0
            for place in range(width):
                passed += own[place]
                cdfs[first + leaf, place] = int(unit * passed + 0.5)
        first += size
    return cdfs


@compiled_exactly
def pooled_quantiles(
    leaves: Array, first_leaves: Array, cdfs: Array, edges: Array, probs: Array
) -> Array:
    """Quantiles of the mean of each row's leaves' `cdfs`, as (probs, rows)."""
    trees, rows = leaves.shape
    quantiles, sums = np.empty((len(probs), rows)), np.empty(cdfs.shape[1], np.uint16)
    for row in range(rows):
        sums[:] = 0
        for tree in range(trees):
            leaf = np.uint64(first_leaves[tree] + leaves[tree, row])
            for place in range(len(sums)):
                sums[place] += cdfs[leaf, place]
        for level, prob in enumerate(probs):
            target = prob * trees * WHOLE
            whole, passed = np.uint16(target), np.uint16(0)
            for place in range(len(sums)):
                passed = np.uint16(passed + np.uint16(sums[place] <= whole))
            before = float(sums[passed - 1]) if passed else 0.0
            share = (target - before) / (sums[passed] - before)
            quantiles[level, row] = edges[passed] + share * (edges[passed + 1] - edges[passed])
    return quantiles
