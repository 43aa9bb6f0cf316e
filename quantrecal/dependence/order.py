"""Dependence that shows in the order of the rows: serial errors, and panels sorted by wave."""

from typing import NamedTuple

import numpy as np
from scipy.signal import correlate

from quantrecal.checks import Array
from quantrecal.dependence.units import FEWEST_UNITS, LEAST_CORRELATION, SIGNIFICANT
from quantrecal.dependence.variables import Variable
from quantrecal.sample.splits import FEWEST_CLUSTERS

#: With fewer rows, the order shows nothing.
_FEWEST_ROWS = 50
#: The far lag, as a share of the rows. A trend hardly moves over it, but dependence fades.
_FAR_LAG = 1 / 25
#: The trees that learn the effect of the sort keys. They cannot fit finer steps than √rows.
_TREES = {"max_iter": 60, "learning_rate": 0.3, "max_leaf_nodes": 8, "min_samples_leaf": 5}


class Peak(NamedTuple):
    """Rows this far apart are more alike than others, by this much correlation."""

    lag: int
    correlation: float


def find_peak(
    z: Array, y: Array, features: list[Variable], predicted: list[Variable]
) -> Peak | None:
    """The highest peak of the correlogram of the standardised scores z, if it is significant.

    Independent rows that were sorted have alike neighbours too, wherever the base's error follows
    a sort key. So a peak must remain when the keys' effects are taken out, and the prediction's,
    which stands for a key that is no feature, such as shops of different sizes.
    """
    if len(z) < _FEWEST_ROWS or (peak := _highest_peak(z)) is None:
        return None
    outcomes = [Variable("y", y), Variable("score", z)]
    keys = _sort_keys([*features, *outcomes])
    if any(key in outcomes for key in keys):
        return None
    keys += [each for each in predicted if each.count > 1]
    return _highest_peak(_without_effects(z, keys)) if keys else peak


def find_peak_between(runs: Array, z: Array, y: Array, *variables: list[Variable]) -> Peak | None:
    """`find_peak` with each run of rows that share a code as one row."""
    starts = np.flatnonzero(np.diff(runs, prepend=-1))
    means = np.add.reduceat(z, starts) / np.diff(starts, append=len(z))
    return find_peak(means, y[starts], *([each[starts] for each in part] for part in variables))


def _highest_peak(z: Array) -> Peak | None:
    """Lag 1 is set against a far lag, and a wave's length against the lags beside it.

    It goes by the variogram, which a trend disturbs less than it does the autocorrelation.
    """
    rows, far = len(z), max(5, int(len(z) * _FAR_LAG))
    squares = np.cumsum(z * z)[::-1] + np.cumsum(z[::-1] ** 2)[::-1]
    pairs = np.arange(rows, 0, -1)
    variogram = (squares / 2 - correlate(z, z, method="fft")[rows - 1 :]) / pairs
    lags = np.append(1, np.arange(FEWEST_CLUSTERS, rows // 2 + 1))
    beside = np.minimum(variogram[lags - 1], variogram[lags + 1])
    beside[0] = variogram[far]
    heights = beside - variogram[lags]
    # Among independent rows, a semivariance has the standard error of a correlation. It is larger
    # where the spread changes along the table, which makes the sizes of steps two apart alike.
    steps = np.diff(z) ** 2
    unevenness = np.mean(steps[2:] * steps[:-2]) / max(steps.mean() ** 2, np.finfo(float).tiny)
    errors = variogram[lags] * np.sqrt(2 * max(unevenness, 1) / pairs[lags])
    is_peak = heights > np.maximum(SIGNIFICANT * errors, LEAST_CORRELATION)
    if not is_peak.any():
        return None
    highest = np.argmax(heights * is_peak)
    # Multiples of a wave's length have peaks about as high as its own.
    divides = (lags[highest] % lags == 0) & (lags > 1) & (heights > heights[highest] / 2)
    lag = int(lags[divides].min(initial=lags[highest]))
    return Peak(lag, float(1 - variogram[lag] / z.var()))


def _sort_keys(variables: list[Variable]) -> list[Variable]:
    """Those by which the rows are sorted, each within the ties of the ones before it."""
    keys: list[Variable] = []
    is_tied = np.ones(len(variables[0].values) - 1, dtype=bool)
    # Where few ties are left, any column may rise within them by chance.
    while is_tied.sum() >= FEWEST_UNITS:
        found = [each for each in variables if _is_sorted(each, is_tied)]
        if not found:
            break
        keys += found
        for key in found:
            is_tied &= np.diff(key.codes) == 0
    return keys


def _is_sorted(variable: Variable, is_tied: Array) -> bool:
    """Whether it moves one way over the tied rows. Categories need only stay together there."""
    steps = np.diff(variable.codes)[is_tied]
    if not steps.any():
        return False
    # A category may also come as a column of indicators.
    if variable.is_category or variable.count == 2:
        runs = np.append(0, np.cumsum(~is_tied))
        cells = len(np.unique(runs * variable.count + variable.codes))
        return bool(np.count_nonzero(steps) + runs[-1] < cells + (variable.count == 2))
    return bool(steps.min() >= 0 or steps.max() <= 0)


def _without_effects(z: Array, keys: list[Variable]) -> Array:
    from sklearn.ensemble import HistGradientBoostingRegressor

    def means(codes: Array) -> Array:
        return (np.bincount(codes, z) / np.bincount(codes))[codes]

    table = np.column_stack([means(k.codes) if k.is_category else k.codes for k in keys])
    bins = min(int(np.sqrt(len(z))), 255)
    trees = HistGradientBoostingRegressor(max_bins=bins, early_stopping=False, **_TREES)
    return z - trees.set_params(random_state=0).fit(table, z).predict(table)
