"""The Weibull family."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gamma, log_ndtr, ndtri_exp, xlogy

from quantrecal.checks import Array, positive
from quantrecal.distributions.family import Family


class Weibull(Family):
    """Distributions with P(Y > y) = exp(−(y / `scale`) ^ `shape`). A shape of 1 is the exponential.

    >>> Weibull(shape=[1, 2], scale=10).sf(5).round(3)
    array([0.607, 0.779])
    """

    def __init__(self, *, shape: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(shape=positive("shape", shape), scale=positive("scale", scale))

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @np.errstate(over="ignore")
    def to_scores(self, y: Array) -> Array:
        return -ndtri_exp(-((np.maximum(y, 0) / self._par.scale) ** self._par.shape))

    @np.errstate(over="ignore")
    def from_scores(self, z: Array) -> Array:
        return self._par.scale * abs(log_ndtr(-z)) ** (1 / self._par.shape)

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        shape, ratio = self._par.shape, y / self._par.scale
        density = np.log(shape / self._par.scale) + xlogy(shape - 1, ratio) - ratio**shape
        return np.where((y > 0) & (y < np.inf), density, -np.inf)

    @np.errstate(over="ignore", invalid="ignore")
    def moments(self) -> tuple[Array, Array]:
        first, second = (gamma(1 + power / self._par.shape) for power in (1, 2))
        return self._par.scale * first, self._par.scale**2 * (second - first**2)
