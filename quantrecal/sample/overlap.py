"""Notice rows that were used before: training rows in calibration, calibration rows in a test."""

import numpy as np
from scipy.stats import hypergeom

from quantrecal.checks import Array


def row_keys(y: Array, forecast: Array) -> Array:
    """One integer a row that stands for its outcome and a number forecast for it.

    Single precision lets a row match itself when the arithmetic differs in its last digits.
    """
    with np.errstate(over="ignore"):
        return np.column_stack([y, forecast]).astype(np.float32).view(np.uint64).ravel()


def outcomes_of(keys: Array) -> Array:
    """The y that each of `row_keys` stands for."""
    return keys.view(np.float32)[::2]


def reused(keys: Array, seen: Array) -> bool:
    """Whether far more of `keys` are among `seen` than honest duplicates would explain."""
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) >= 10 and np.array_equal(np.sort(keys), np.sort(seen)):
        return True
    nearest = np.searchsorted(distinct, keys).clip(max=len(distinct) - 1)
    matches = np.count_nonzero(distinct[nearest] == keys)
    # A fresh row matches about as often as a seen row has a twin (Good and Turing).
    twins = counts[counts > 1].sum()
    chance = twins / len(seen)
    if matches <= len(keys) * (chance + 0.25 * (1 - chance)):
        return False
    fisher = hypergeom.sf(matches - 1, len(keys) + len(seen), matches + twins, len(keys))
    return bool(fisher < 1e-6)
