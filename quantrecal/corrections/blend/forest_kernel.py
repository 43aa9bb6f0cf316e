"""Walk rows down deep trees, and pool what their leaves hold.

Several rows take each step together, so that none waits for the memory that another needs.
Indices are unsigned, which spares Numba's check for negative ones.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, compiled_exactly

#: Rows that walk together, and rows that stay in the cache beside one tree.
ABREAST, _BLOCK = 8, 256
#: A leaf's cumulative distribution counts up to this, so that those of 63 leaves add up in 16 bits.
WHOLE = 1024


@compiled
def find_leaves(
    table: Array, sizes: Array, columns: Array, thresholds: Array, children: Array
) -> Array:
    """Each row's leaf in each tree, as (trees, rows). The rows are a multiple of `ABREAST`.

    The other arrays list every node of every tree, and a leaf is both of its own `children`.
    """
    leaves = np.empty((len(sizes), len(table)), np.uint16)
    width, values = np.uint64(table.shape[1]), table.reshape(-1)
    nodes = np.empty(ABREAST, np.uint32)
    for start in range(0, len(table), _BLOCK):
        root = 0
        for tree, size in enumerate(sizes):
            first_leaf = np.uint32(root + size - 1)
            for row in range(start, min(start + _BLOCK, len(table)), ABREAST):
                for i in range(ABREAST):
                    nodes[i] = root
                least = np.uint32(root)
                while least < first_leaf:
                    least = first_leaf
                    for i in range(ABREAST):
                        node = np.uint64(nodes[i])
                        value = values[np.uint64(row + i) * width + columns[node]]
                        nodes[i] = children[node + node + np.uint64(value > thresholds[node])]
                        least = min(least, nodes[i])
                for i in range(ABREAST):
                    leaves[tree, np.uint64(row + i)] = nodes[i] - first_leaf
            root += 2 * size - 1
    return leaves


@compiled_exactly
def sum_over_trees(leaves: Array, first_leaves: Array, values: Array) -> Array:
    """Each row's total of its leaves' `values`."""
    totals = np.zeros(leaves.shape[1])
    for tree, first in enumerate(first_leaves):
        own, found = values[first:], leaves[tree]
        for row in range(len(totals)):
            totals[row] += own[found[row]]
    return totals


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
