"""The log-logistic family, which accelerated failure time models use."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_ndtr, ndtri_exp

from quantrecal.checks import Array, positive
from quantrecal.distributions.family import Family


class LogLogistic(Family):
    """Distributions with P(Y > y) = 1 / (1 + (y / `scale`) ^ `shape`)."""

    def __init__(self, *, shape: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(shape=positive("shape", shape), scale=positive("scale", scale))

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def to_scores(self, y: Array) -> Array:
        logit = self._logit(y)
        return -np.sign(logit) * ndtri_exp(log_expit(-abs(logit)))

    @np.errstate(over="ignore")
    def from_scores(self, z: Array) -> Array:
        return self._par.scale * np.exp((log_ndtr(z) - log_ndtr(-z)) / self._par.shape)

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        logit = self._logit(y)
        density = log_expit(logit) + log_expit(-logit) + np.log(self._par.shape / y)
        return np.where(y > 0, density, -np.inf)

    @np.errstate(all="ignore")
    def moments(self) -> tuple[Array, Array]:
        shape, scale = self._par.shape, self._par.scale
        first, second = 1 / np.sinc(1 / shape), 1 / np.sinc(2 / shape)
        variance = np.where(shape > 2, second - first**2, np.inf)
        return scale * np.where(shape > 1, first, np.inf), scale**2 * variance

    @np.errstate(divide="ignore")
    def _logit(self, y: Array) -> Array:
        return self._par.shape * np.log(np.maximum(y, 0) / self._par.scale)
