"""The Gamma family, through u = log(y / mean)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, gammaincc, gammaln, log_ndtr, ndtri, ndtri_exp

from quantrecal.checks import Array, positive
from quantrecal.distributions.families.standardised import PositiveFamily, StandardisedFormulas
from quantrecal.distributions.mean_family import MeanForm

#: Enough terms for the lower tail's continued fraction to converge. The upper's needs a third.
_FRACTION_TERMS = 24


def _scores(u: Array, shape: Array) -> Array:
    u, shape = np.broadcast_arrays(u, shape)
    x = shape * np.exp(u)
    z = ndtri(gammainc(shape, x))
    high = z > 3
    z[high] = -ndtri(gammaincc(shape[high], x[high]))
    # SciPy's lower tail loses digits from about −4.5 on at large shapes, long before it underflows.
    if (low := (z < -4) | (u < -700)).any():
        z[low] = ndtri_exp(_log_lower_tail(u[low], shape[low]))
    if (far := (z > 30) & (x < np.inf)).any():
        z[far] = -ndtri_exp(_log_upper_tail(u[far], shape[far]))
    return z


def _log_lower_tail(u: Array, shape: Array) -> Array:
    """By the continued fraction (a − x) + x / ((a − x + 1) + 2x / ((a − x + 2) + …))."""
    x = shape * np.exp(u)
    fraction = gap = -shape * np.expm1(u)
    for k in range(_FRACTION_TERMS, 0, -1):
        fraction = gap + k * x / (fraction + k)
    return _log_density(u, shape) - np.log(fraction)


def _log_upper_tail(u: Array, shape: Array) -> Array:
    """By Legendre's continued fraction, (x − a + 1) + (a − 1) / ((x − a + 3) + 2(a − 2) / …)."""
    fraction = gap = shape * np.expm1(u) + 1
    for k in range(_FRACTION_TERMS // 3, 0, -1):
        fraction = gap + k * (shape - k) / (fraction + 2 * k)
    return _log_density(u, shape) - np.log(fraction)


def _log_density(u: Array, shape: Array) -> Array:
    # The terms of the usual constant cancel at large shapes, where Stirling's series is accurate.
    stirling = 0.5 * np.log(shape / (2 * np.pi)) - (1 - 1 / (30 * shape * shape)) / (12 * shape)
    constant = np.where(shape > 100, stirling, shape * (np.log(shape) - 1) - gammaln(shape))
    return constant + shape * (u - np.expm1(u))


def _guess(z: Array, shape: Array) -> Array:
    """Wilson and Hilferty's cube, held between bounds that are tight in the tails."""
    w = z / np.sqrt(shape)
    cube = 3 * np.log1p(w / 3 - 1 / (9 * shape))
    floor = (log_ndtr(z) + gammaln(shape + 1)) / shape - np.log(shape)
    return np.fmin(np.fmax(cube, floor), np.log1p(w + w * w / 2))


class Gamma(PositiveFamily):
    """Gamma distributions, with variance mean² / shape. A GLM's dispersion is 1 / shape.

    >>> Gamma(mean=10, shape=2).quantiles([0.05, 0.95]).round(3)
    array([[ 1.777, 23.719]])
    """

    variance_power = 2
    _standardised = StandardisedFormulas(
        _scores, _log_density, lambda u, shape: -shape * np.expm1(u), _guess
    )

    def __init__(self, *, mean: ArrayLike, shape: ArrayLike) -> None:
        super().__init__(mean=positive("mean", mean), shape=positive("shape", shape))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        return cls(mean=given.mean, shape=1 / given.dispersion)

    @property
    def _shape(self) -> Array:
        return self._par.shape

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.gamma(self._par.shape, self._par.mean / self._par.shape, (size, len(self))).T

    def moments(self) -> tuple[Array, Array]:
        return self._par.mean, self._par.mean**2 / self._par.shape
