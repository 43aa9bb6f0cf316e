"""The range to which predictions are held under a family whose mean cannot reach 0, or 1."""

import numpy as np

from quantrecal.checks import Array

#: A prediction below this share of the mean outcome is zero but for rounding.
_ROUNDING = 1e-12
#: Where the least predictions can be trusted, a new one may come this many times closer to zero.
_ROOM = 10
#: The prior's weight in a pooled mean, in rows of the smallest positive outcome (Jeffreys).
_PRIOR_ROWS = 0.5
#: Right means give an e-value this large at most once in as many samples (Ville's inequality).
_DISTRUST = 1000


def learn_mean_range(y: Array, mean: Array, weights: Array, ceiling: float) -> tuple[float, float]:
    """The least and the greatest mean to use, for y between 0 and `ceiling`, and not all on one.

    The `weights` have mean 1.
    """
    least = _least_mean(y, mean, weights)
    if ceiling == np.inf:
        return least, ceiling
    gap = _least_mean(ceiling - y, ceiling - mean, weights)
    greatest = min(ceiling - gap, float(np.nextafter(ceiling, 0)))
    # Where the two cross, the predictions say nothing of y.
    return (least, greatest) if least < greatest else (float(y.mean()),) * 2


def _least_mean(y: Array, mean: Array, weights: Array) -> float:
    """A positive floor for the predictions, which leaves them all alone if they can be trusted."""
    invalid = _ROUNDING * float(y.mean())
    if mean.max() <= invalid:
        return float(y.mean())
    mean = np.maximum(mean, invalid)
    # Recalibration mends a model that is too low throughout, so that is no reason for a floor.
    y = y * min(1, weights @ mean / (weights @ y))
    floor = _pooled_floor(y, mean, weights)
    below = mean < floor
    # An even bet on each y / mean, which averages 1 under a right mean of any distribution.
    log_evidence = np.log((1 + y[below] / mean[below]) / 2).sum()
    is_trusted = mean.min() > invalid and log_evidence < np.log(_DISTRUST)
    return float(mean.min() / _ROOM) if is_trusted else max(floor, invalid)


def _pooled_floor(y: Array, mean: Array, weights: Array) -> float:
    """The mean outcome of the rows with the least predictions.

    As in isotonic regression, rows are pooled until that is below all the others' predictions.
    """
    values, places = np.unique(mean, return_inverse=True)
    totals = np.bincount(places, weights * y).cumsum() + _PRIOR_ROWS * y[y > 0].min()
    pooled = totals / (np.bincount(places, weights).cumsum() + 2 * _PRIOR_ROWS)
    return float(pooled[np.argmax(pooled <= np.append(values[1:], np.inf))])
