"""Know a forest's training rows without its data, by the leaves that hold a single one of them."""

import numpy as np
from scipy.stats import binom

from quantrecal.checks import Array

#: Training rows must be at least this share of the rows, by evidence with this p-value.
_LEAST_SHARE = 0.25
_P_VALUE = 1e-6


def are_in_own_leaves(y: Array, leaves: Array) -> bool:
    """Whether trees give the rows exactly their y, far more often than a value next to it.

    `leaves` holds each tree's prediction, as (rows, trees). Only a y that no other row has counts,
    since an honest forecast often hits a common one.
    """
    y, leaves = y.astype(np.float32), leaves.astype(np.float32)
    _, first, counts = np.unique(y, return_index=True, return_counts=True)
    y, leaves = y[first[counts == 1]], leaves[first[counts == 1]]
    if len(y) == 0:
        return False
    values = np.unique(leaves)
    below = values.take(values.searchsorted(y) - 1, mode="clip")
    above = values.take(values.searchsorted(y, "right"), mode="clip")
    beside = np.where(np.arange(len(y)) % 2, below, above)
    is_hit, is_near_hit = ((leaves == each[:, None]).any(axis=1) for each in (y, beside))
    # McNemar's test.
    wins, losses = np.sum(is_hit & ~is_near_hit), np.sum(is_near_hit & ~is_hit)
    is_common = wins - losses > _LEAST_SHARE * len(y)
    return bool(is_common and binom.sf(wins - 1, wins + losses, 0.5) < _P_VALUE)
