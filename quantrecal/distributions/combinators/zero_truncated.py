"""Counts that cannot be zero, as in the positive part of a hurdle model."""

from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.numerics.batch import Support


class ZeroTruncated(Truncated):
    """The distribution of X given that X > 0, where X follows a `base` of counts.

    >>> from quantrecal import Poisson
    >>> ZeroTruncated(Poisson(mean=1)).cdf([0, 1]).round(3)
    array([0.   , 0.582])
    """

    def __init__(self, base: Distribution) -> None:
        super().__init__(base, 0, np.inf)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.base[rows])

    def support(self) -> Support:
        return 1.0, np.inf

    def to_scores(self, y: Array) -> Array:
        return super().to_scores(np.floor(y))

    def to_scores_below(self, y: Array) -> Array:
        return super().to_scores(np.ceil(y) - 1)

    def from_scores(self, z: Array) -> Array:
        return np.maximum(super().from_scores(z), 1)

    def moments(self) -> tuple[Array, Array]:
        *_, log_mass = self._kept
        mean, variance = self.base.mean(), self.base.var()
        first, second = np.array([mean, variance + mean**2]) * np.exp(-log_mass)
        return first, np.maximum(second - first**2, 0)
