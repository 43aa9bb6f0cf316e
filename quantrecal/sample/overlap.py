"""Notice rows that were used before: training rows in calibration, calibration rows in a test."""

from collections.abc import Callable

import numpy as np
from scipy.stats import hypergeom

from quantrecal.checks import Array
from quantrecal.sample.rounding import is_continuous

#: With fewer rows away from the commonest y, a fresh sample may well repeat another exactly.
FEWEST_UNCOMMON = 3
#: A fresh outcome that often equals an earlier one also falls this few places from it.
_NEAR_OUTCOMES = (-2, -1, 1, 2)
#: Rows count as replicates on modest evidence, since a refusal stops the user's work.
_REPLICATE_P_VALUE = 0.05
#: Reused rows must be this share of those that chance leaves unmatched, at this p-value.
LEAST_SHARE = 0.25
P_VALUE = 1e-6
#: Two samples with this many distinct rows are not the same by chance.
FEWEST_DISTINCT = 10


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
    """Whether rows with these `keys` are among `seen`, where no key's number depends on y."""
    numbers = keys.view(np.float32)[1::2]
    if not match_beyond_chance(keys, seen):
        return False
    return not may_be_replicates(outcomes_of(keys), lambda y: row_keys(y, numbers), seen)


def may_be_replicates(y: Array, keys_at: Callable[[Array], Array], seen: Array) -> bool:
    """Whether the rows may be fresh outcomes at the very X of the `seen` rows.

    Counts then match far more often than the seen rows have twins. But a reused row always
    matches, whereas a replicate that does not was seen with another y. `keys_at` gives the keys
    that the rows would have with any outcomes.
    """
    keys = keys_at(y)
    outcomes = np.union1d(y, np.setdiff1d(outcomes_of(seen), outcomes_of(keys)))
    places = outcomes.searchsorted(y)
    counts = np.bincount(places)
    if len(y) - counts.max() < FEWEST_UNCOMMON:
        return True
    unmatched = ~np.isin(keys, seen)
    if not unmatched.any() or is_continuous(y[~unmatched]):
        return False
    contradicted = np.zeros(len(y), bool)
    for others in (np.full(len(y), counts.argmax()), *(places + step for step in _NEAR_OUTCOMES)):
        others = others.clip(0, len(outcomes) - 1)
        contradicted |= (others != places) & np.isin(keys_at(outcomes[others]), seen)
    is_discrete = 2 * np.count_nonzero(counts) < len(y)
    if is_discrete and contradicted[unmatched].mean() > 0.5:
        return True
    # Where X itself repeats, rows that match are contradicted just as often.
    fisher = hypergeom.sf(
        contradicted[unmatched].sum() - 1, len(y), contradicted.sum(), unmatched.sum()
    )
    return bool(fisher < _REPLICATE_P_VALUE)


def match_beyond_chance(keys: Array, seen: Array) -> bool:
    """Whether far more of `keys` are among `seen` than chance duplicates would explain."""
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) >= FEWEST_DISTINCT and np.array_equal(np.sort(keys), np.sort(seen)):
        return True
    nearest = np.searchsorted(distinct, keys).clip(max=len(distinct) - 1)
    matches = np.count_nonzero(distinct[nearest] == keys)
    # A fresh row matches about as often as a seen row has a twin (Good and Turing).
    twins = counts[counts > 1].sum()
    chance = twins / len(seen)
    if matches <= len(keys) * (chance + LEAST_SHARE * (1 - chance)):
        return False
    fisher = hypergeom.sf(matches - 1, len(keys) + len(seen), matches + twins, len(keys))
    return bool(fisher < P_VALUE)
