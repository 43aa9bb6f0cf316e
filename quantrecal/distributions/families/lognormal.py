"""The log-normal family."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal.checks import Array, finite, positive
from quantrecal.distributions.mean_family import MeanFamily, MeanForm
from quantrecal.distributions.numerics.normal_scores import log_phi


class LogNormal(MeanFamily):
    """Distributions whose logarithm is normal, with mean `meanlog` and sd `sdlog`.

    >>> LogNormal(meanlog=0, sdlog=[0.5, 1]).mean().round(3)
    array([1.133, 1.649])
    """

    variance_power = 2
    needs_positive_y = True

    def __init__(self, *, meanlog: ArrayLike, sdlog: ArrayLike) -> None:
        super().__init__(meanlog=finite("meanlog", meanlog), sdlog=positive("sdlog", sdlog))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        """The dispersion is sdlog²."""
        meanlog = np.log(positive("mean", given.mean)) - given.dispersion / 2
        return cls(meanlog=meanlog, sdlog=np.sqrt(given.dispersion))

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @np.errstate(divide="ignore")
    def to_scores(self, y: Array) -> Array:
        return (np.log(np.maximum(y, 0)) - self._par.meanlog) / self._par.sdlog

    @np.errstate(over="ignore")
    def from_scores(self, z: Array) -> Array:
        return np.exp(self._par.meanlog + self._par.sdlog * z)

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        density = log_phi(self.to_scores(y)) - np.log(y) - np.log(self._par.sdlog)
        return np.where(y > 0, density, -np.inf)

    @np.errstate(over="ignore")
    def moments(self) -> tuple[Array, Array]:
        mean = np.exp(self._par.meanlog + self._par.sdlog**2 / 2)
        return mean, mean**2 * np.expm1(self._par.sdlog**2)
