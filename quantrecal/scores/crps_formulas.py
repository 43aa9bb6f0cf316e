"""The CRPS in closed form. Most formulas are E|X − y| − ½ E|X − X′|, with X and X′ independent."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special
from scipy.special import erf, ndtr

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.mixture import Mixture
from quantrecal.distributions.families.counts import NegativeBinomial, Poisson, log_poisson
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.numerics.normal_scores import log_phi

_ROOT_2, _ROOT_PI = np.sqrt(2), np.sqrt(np.pi)


@np.errstate(over="ignore", invalid="ignore")
def closed_form(y: Array, dist: Distribution) -> Array | float:
    """The CRPS of each row that has a formula, and NaN for the others."""
    formula = _FORMULAS.get(type(dist))
    return np.nan if formula is None else formula(y, dist)


def _params(dist: Distribution) -> list[Array]:
    """A family's parameters in order. One that all rows share stays a single value."""
    return [values[:1] if values.strides == (0,) else values for values in dist.params.values()]


def _mean_distance(mean: Array, sd: Array) -> Array:
    """E|X| for a normal X."""
    z = mean / (_ROOT_2 * sd)
    return mean * erf(z) + _ROOT_2 / _ROOT_PI * sd * np.exp(-z * z)


def _normal(y: Array, dist: Normal) -> Array:
    mean, sd = _params(dist)
    return _mean_distance(y - mean, sd) - sd / _ROOT_PI


def _lognormal(y: Array, dist: LogNormal) -> Array:
    (meanlog, sdlog), z = _params(dist), dist.to_scores(y)
    mean = np.exp(meanlog + sdlog**2 / 2)
    return y * erf(z / _ROOT_2) + 2 * mean * (ndtr(-sdlog / _ROOT_2) - ndtr(z - sdlog))


def _gamma(y: Array, dist: Gamma) -> Array:
    mean, shape = _params(dist)
    x = y.clip(min=0) * shape / mean
    distance = (y - mean) * (2 * special.gammainc(shape, x) - 1)
    spread = special.poch(shape, 0.5) / (shape * _ROOT_PI)
    return distance + mean * (2 * np.exp(log_poisson(shape, x)) - spread)


def _student(y: Array, dist: StudentT) -> Array:
    loc, scale, df = _params(dist)
    t, df = (y - loc) / scale, np.where(df > 1, df, np.nan)
    peak = special.poch(df / 2, 0.5) / _ROOT_PI
    fall = np.exp((1 - df) / 2 * np.log1p(t * t / df))
    spread = peak * _ROOT_PI / special.poch(df - 0.5, 0.5)
    rest = 2 * np.sqrt(df) / (df - 1) * peak * (fall - spread)
    return scale * (t * (2 * special.stdtr(df, t) - 1) + rest)


def _count_distance(y: Array, dist: Distribution, mean: Array, size: Array | float) -> Array:
    """E|X − y| for a negative binomial X, or a Poisson one if `size` is infinite."""
    k = np.floor(y)
    edge = mean * (1 + k / size) * np.exp(dist.log_density(k))
    return (y - mean) * erf(dist.to_scores(k) / _ROOT_2) + 2 * edge


def _poisson(y: Array, dist: Poisson) -> Array:
    (mean,) = _params(dist)
    spread = mean * (special.i0e(2 * mean) + special.i1e(2 * mean))
    return _count_distance(y, dist, mean, np.inf) - spread


def _negative_binomial(y: Array, dist: NegativeBinomial) -> Array:
    mean, size = _params(dist)
    odds = mean / size
    spread = mean * (1 + odds) * special.hyp2f1(size + 1, 0.5, 2, -4 * odds * (1 + odds))
    # SciPy's hypergeometric function overflows where both the mean and the size are large.
    return _count_distance(y, dist, mean, size) - np.where(np.isfinite(spread), spread, np.nan)


def _censored(y: Array, dist: Censored) -> Array | float:
    """The uncensored score at the nearest possible y, less the squared tails that are cut off."""
    if type(dist.base) is not Normal:
        return np.nan
    mean, sd = _params(dist.base)
    nearest = y.clip(dist.low, dist.high)
    whole = abs(y - nearest) + _normal(nearest, dist.base)
    gaps = (gap for gap in (dist.low - mean, mean - dist.high) if np.isfinite(gap).any())
    # Where the bound holds nearly all the probability, rounding can make the score negative.
    return np.maximum(whole - sum(sd * _squared_tail(gap / sd) for gap in gaps), 0)


def _squared_tail(z: Array) -> Array:
    """The integral of Φ² up to z."""
    z = z.clip(min=-40)
    below = ndtr(z)
    return below * (z * below + 2 * np.exp(log_phi(z))) - ndtr(_ROOT_2 * z) / _ROOT_PI


def _mixture(y: Array, dist: Mixture) -> Array | float:
    if any(type(part) is not Normal for part in dist.components):
        return np.nan
    parts = [(w, *_params(part)) for w, part in zip(dist.weights, dist.components, strict=True)]
    own = sum(w * (_mean_distance(y - mean, sd) - w * sd / _ROOT_PI) for w, mean, sd in parts)
    return own - sum(
        w * v * _mean_distance(mean - other, np.sqrt(sd**2 + spread**2))
        for (w, mean, sd), (v, other, spread) in combinations(parts, 2)
    )


def _draws(y: Array, dist: Empirical) -> Array:
    """With the draws in order, E|X − X′| is a weighted sum of them, and needs no pairs."""
    count = dist.values.shape[1] - 2
    draws = np.broadcast_to(dist.values[:, 1:-1], (len(y), count))
    weights = (2 * np.arange(count) + 1 - count) / count**2
    result = np.empty(len(y))
    for rows in row_blocks(len(y), 4 * count):
        errors = draws[rows] - y[rows, None]
        result[rows] = abs(errors).mean(axis=1) - errors @ weights
    return result


_FORMULAS: dict[type, Callable[[Array, Any], Array | float]] = {
    Normal: _normal,
    LogNormal: _lognormal,
    Gamma: _gamma,
    StudentT: _student,
    Poisson: _poisson,
    NegativeBinomial: _negative_binomial,
    Censored: _censored,
    Mixture: _mixture,
    Empirical: _draws,
}
