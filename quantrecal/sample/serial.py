"""Rows in time, as contiguous blocks."""

import numpy as np

from quantrecal.checks import Array

#: Few enough that most dependence stays within a block, and enough for a standard error.
BLOCKS = 20
#: A time or a cluster is huge if it holds over a block's rows and this many times the median one's.
HUGE = 4


def time_blocks(time: Array, blocks: int = BLOCKS) -> Array:
    """Contiguous blocks of about equal size, numbered in order. Rows of one time share one.

    A huge time counts as an ordinary one, or it would crowd all the others into one block.
    """
    _, places, sizes = np.unique(time, return_inverse=True, return_counts=True)
    sizes = capped_sizes(sizes)
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    return np.unique((blocks * middles).astype(np.intp), return_inverse=True)[1][places]


def capped_sizes(sizes: Array) -> Array:
    """The `sizes` of times or clusters, with each huge one cut down to a large ordinary one."""
    large = HUGE * np.quantile(sizes, 0.5, method="lower")
    is_huge = sizes > max(large, sizes.sum() / BLOCKS)
    return np.where(is_huge, max(large, sizes[~is_huge].sum() / BLOCKS), sizes)
