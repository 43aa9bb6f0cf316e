"""The beta family, through the log odds u = log(y / (1 − y))."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.mean_family import MeanFamily, MeanForm

#: Tail probabilities below this are about to underflow, and come from a continued fraction.
_LAST_TAIL = 1e-200
#: Enough terms for that fraction to converge, so far from the mean.
_FRACTION_TERMS = 16
#: Within this of 1, y has lost half of the digits of 1 − y.
_NEAR_ONE = 1e-7
#: Beyond these log odds, y or 1 − y is about to underflow.
_LAST_LOG_ODDS = 700.0
#: Newton's method takes about five steps, and a few dozen where a shape is near zero.
_MOST_STEPS = 100
#: A step squares the error, so one from this close leaves only rounding.
_CLOSE = 1e-7
#: The floats nearest to the ends, which have no probability of their own.
_INSIDE = np.finfo(np.float64).tiny, np.nextafter(1.0, 0.0)


class Beta(MeanFamily):
    """Beta distributions of proportions, with variance mean (1 − mean) / (1 + precision).

    The usual shapes are mean × precision and (1 − mean) × precision.

    >>> Beta(mean=0.2, precision=10).quantiles([0.05, 0.95]).round(3)
    array([[0.041, 0.429]])
    """

    variance_power = 1
    mean_range = (0, 1)
    needs_positive_y = True

    def __init__(self, *, mean: ArrayLike, precision: ArrayLike) -> None:
        mean = checks.finite("mean", mean)
        checks.require("mean", mean, (mean > 0) & (mean < 1), "strictly between 0 and 1")
        super().__init__(mean=mean, precision=checks.positive("precision", precision))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        """The dispersion is 1 / precision."""
        return cls(mean=given.mean, precision=1 / given.dispersion)

    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @np.errstate(all="ignore")
    def to_scores(self, y: Array) -> Array:
        u, a, b = np.broadcast_arrays(special.logit(np.clip(y, 0, 1)), *self._shapes())
        # An upper tail is the lower tail of 1 − y, whose shapes are swapped.
        high = y > self._par.mean
        z = special.ndtri_exp(_log_cdf(np.where(high, -u, u), *_swapped(a, b, high)))
        return np.where(high, -z, z)

    @np.errstate(all="ignore")
    def from_scores(self, z: Array) -> Array:
        z, a, b = np.broadcast_arrays(z, *self._shapes())
        high = z > 0
        u = _solve(-abs(z), *_swapped(a, b, high))
        y = special.expit(np.where(high, -u, u))
        return np.where(np.isfinite(z), y.clip(*_INSIDE), high)

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        density = _log_density(special.logit(y), *self._shapes()) - np.log(y) - np.log1p(-y)
        return np.where((y > 0) & (y < 1), density, -np.inf)

    def moments(self) -> tuple[Array, Array]:
        mean = self._par.mean
        return mean, mean * (1 - mean) / (1 + self._par.precision)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.beta(*self._shapes(), (size, len(self))).T.clip(*_INSIDE)

    def _shapes(self) -> tuple[Array, Array]:
        return self._par.mean * self._par.precision, (1 - self._par.mean) * self._par.precision


def _swapped(a: Array, b: Array, where: Array) -> tuple[Array, Array]:
    return np.where(where, b, a), np.where(where, a, b)


def _log_density(u: Array, a: Array, b: Array) -> Array:
    """That of the log odds."""
    return a * special.log_expit(u) + b * special.log_expit(-u) - special.betaln(a, b)


def _log_cdf(u: Array, a: Array, b: Array) -> Array:
    """The three arrays have one shape."""
    rest = special.expit(-u)
    tail = special.betainc(a, b, special.expit(u))
    if (near := rest < _NEAR_ONE).any():
        tail[near] = special.betaincc(b[near], a[near], rest[near])
    result = np.log(tail)
    if (far := tail < _LAST_TAIL).any():
        result[far] = _log_far_tail(u[far], a[far], b[far])
    return result


def _log_far_tail(u: Array, a: Array, b: Array) -> Array:
    """By the continued fraction 1 + d₁ / (1 + d₂ / (1 + …)) of the incomplete beta function."""
    y, fraction = special.expit(u), np.ones(len(u))
    for m in range(_FRACTION_TERMS, 0, -1):
        even = m * (b - m) * y / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m - 1) * (a + b + m - 1) * y / ((a + 2 * m - 2) * (a + 2 * m - 1))
        fraction = 1 + odd / (1 + even / fraction)
    return _log_density(u, a, b) - np.log(a * fraction)


def _solve(z: Array, a: Array, b: Array) -> Array:
    """The log odds at the normal scores z ≤ 0, by Newton's method on the log cdf.

    That is concave, so the steps converge from any start. Each value stops by itself.
    """
    grid = z.shape
    z, a, b = z.ravel(), a.ravel(), b.ravel()
    target = special.log_ndtr(z)
    u = (np.log(a / b) + z * np.sqrt(1 / a + 1 / b)).clip(-_LAST_LOG_ODDS, _LAST_LOG_ODDS)
    pending = np.flatnonzero(np.isfinite(z))
    for _ in range(_MOST_STEPS):
        if not len(pending):
            break
        at, shapes = u[pending], (a[pending], b[pending])
        reached = _log_cdf(at, *shapes)
        gap = target[pending] - reached
        step = gap * np.exp(reached - _log_density(at, *shapes))
        u[pending] = (at + step).clip(-_LAST_LOG_ODDS, _LAST_LOG_ODDS)
        pending = pending[(abs(gap) > _CLOSE) & (u[pending] != at)]
    return u.reshape(grid)
