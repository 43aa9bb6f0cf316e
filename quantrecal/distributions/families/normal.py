"""The normal family, whose normal scores are the standardised residuals."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal.checks import Array, finite, positive
from quantrecal.distributions.mean_family import MeanFamily, MeanForm
from quantrecal.distributions.numerics.normal_scores import log_phi


class Normal(MeanFamily):
    """Normal distributions.

    >>> Normal(mean=[0, 10], sd=2).ppf(0.975).round(2)
    array([ 3.92, 13.92])
    """

    variance_power = 0
    mean_range = (-np.inf, np.inf)

    def __init__(self, *, mean: ArrayLike, sd: ArrayLike) -> None:
        super().__init__(mean=finite("mean", mean), sd=positive("sd", sd))

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        return cls(mean=given.mean, sd=np.sqrt(given.dispersion))

    def to_scores(self, y: Array) -> Array:
        return (y - self._par.mean) / self._par.sd

    def from_scores(self, z: Array) -> Array:
        return self._par.mean + self._par.sd * z

    def log_density(self, y: Array) -> Array:
        return log_phi(self.to_scores(y)) - np.log(self._par.sd)

    def moments(self) -> tuple[Array, Array]:
        return self._par.mean, self._par.sd**2
