"""Rows in time: contiguous blocks, and dependence that is plain from the rows' order."""

from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.precision import normal_ranks

#: Few enough that most dependence stays within a block, and enough for a standard error.
BLOCKS = 20
#: A time or a cluster is huge if it holds over a block's rows and this many times the median one's.
HUGE = 4
#: With fewer rows, no order is plain.
_FEWEST_ROWS = 50
#: The far lag, as a share of the rows. A trend hardly moves over it, but dependence fades.
_FAR_LAG = 1 / 25
#: In standard errors, so far out that independent rows give one answer in any order.
_PLAIN = 4.5
#: A smaller fall in correlation does no harm, however many rows make it significant.
_LEAST_FALL = 0.05
#: Rows are sorted by y if it moves one way at this share of the steps at which it moves.
_SORTED = 0.9


class Serial(NamedTuple):
    #: Of each row's score with the next row's.
    correlation: float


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


def serial_dependence(scores: Array, y: Array) -> Serial | None:
    """Whether neighbouring rows, in the order given, are plainly dependent.

    Sorting independent rows makes their scores correlated too, but through a slow trend, which
    rows some way apart share as well. So the test is of how far the correlation falls with the lag.
    """
    if len(scores) < _FEWEST_ROWS or is_sorted(y, _SORTED):
        return None
    z, lag = normal_ranks(scores), max(5, int(len(scores) * _FAR_LAG))
    first = z[:-lag]
    near, far = np.square(first - z[1 : 1 - lag]) / 2, np.square(first - z[lag:]) / 2
    fall = (far - near).mean()
    # Among independent rows each semivariance has the variance of the square of `near`'s mean.
    error = near.mean() * np.sqrt(2 / len(near))
    if fall < max(_PLAIN * error, _LEAST_FALL):
        return None
    return Serial(float(1 - near.mean() / z.var()))


def is_sorted(values: Array, share: float = 1.0) -> bool:
    """Whether `values` move, and in one direction at this `share` of their moves."""
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(rises, falls) >= share * (rises + falls) > 0)
