"""The inverse Gaussian family, through u = log(y / mean). Its shape is 1 / (dispersion × mean)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, ndtri_exp

from quantrecal.checks import Array, positive
from quantrecal.distributions.families.standardised import PositiveFamily, StandardisedFormulas
from quantrecal.distributions.mean_family import MeanForm
from quantrecal.distributions.numerics.normal_scores import log_phi


def _root_deviance(u: Array, shape: Array) -> Array:
    return 2 * np.sqrt(shape) * np.sinh(u / 2)


def _mills(x: Array) -> Array:
    """The normal's upper tail over its density."""
    return np.sqrt(np.pi / 2) * erfcx(x * np.sqrt(0.5))


def _scores(u: Array, shape: Array) -> Array:
    """With M for Mills' ratio, the cdf is φ(r)(M(−r) + M(s)) and the sf is φ(r)(M(r) − M(s))."""
    r = _root_deviance(u, shape)
    s = np.sqrt(r * r + 4 * shape)
    side = np.copysign(1.0, r)
    ratio = _mills(abs(r)) - side * _mills(s)
    # Far up, r and s all but cancel, and M's asymptotic series takes the difference exactly.
    if (far := r > 200).any():
        series = 4 * shape / (r + s) / (r * s) * (1 - 1 / (r * r) - 1 / (r * s) - 1 / (s * s))
        ratio = np.where(far, series, ratio)
    z = -side * ndtri_exp(log_phi(r) + np.log(ratio))
    return np.where(abs(r) < 1e20, z, r)


def _log_density(u: Array, shape: Array) -> Array:
    return log_phi(_root_deviance(u, shape)) + (np.log(shape) - u) / 2


def _guess(z: Array, shape: Array) -> Array:
    """The root deviance is close to z, less a shift that the two tails' expansions give."""
    s = np.sqrt(z * z + 4 * shape + 1.3)
    r = z - 1 / (s - z / 2)
    return 2 * np.arcsinh(r / (2 * np.sqrt(shape)))


class InverseGaussian(PositiveFamily):
    """Inverse Gaussian distributions, with variance dispersion × mean³.

    >>> InverseGaussian(mean=2, dispersion=0.125).std()
    array([1.])
    """

    variance_power = 3
    _standardised = StandardisedFormulas(
        _scores, _log_density, lambda u, shape: -shape * np.sinh(u) - 0.5, _guess, tabulate=False
    )

    def __init__(self, *, mean: ArrayLike, dispersion: ArrayLike) -> None:
        super().__init__(mean=positive("mean", mean), dispersion=positive("dispersion", dispersion))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        return cls(mean=given.mean, dispersion=given.dispersion)

    @property
    def _shape(self) -> Array:
        return 1 / (self._par.dispersion * self._par.mean)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.wald(self._par.mean, 1 / self._par.dispersion, (size, len(self))).T

    def moments(self) -> tuple[Array, Array]:
        return self._par.mean, self._par.dispersion * self._par.mean**3
