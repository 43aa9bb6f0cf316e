"""A count divided by its exposure, such as claims a year."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.wrapper import Mapped, Wrapper

#: Rates are often stored with a few digits. One that is this close to a whole number of events,
#: once multiplied by its exposure, stands for that number.
_ROUNDING = 0.01


def events(rate: Array, exposure: Array) -> Array:
    """The number of events behind each rate, without the error of rounding.

    >>> events(np.array([0.3333, 0.5]), np.array([3.0, 3.0]))
    array([1. , 1.5])
    """
    exact = rate * exposure
    whole = np.round(exact)
    return np.where(np.isclose(exact, whole, rtol=0, atol=_ROUNDING), whole, exact)


class Rate(Mapped):
    """The distribution of X / exposure, where X follows a `base` of counts.

    >>> from quantrecal import Poisson
    >>> Rate(Poisson(mean=[10, 1000]), [10, 1000]).quantiles([0.05, 0.95])
    array([[0.5  , 1.5  ],
           [0.948, 1.052]])
    """

    def __init__(self, base: Distribution, exposure: ArrayLike) -> None:
        super().__init__(base)
        self.exposure = np.broadcast_to(checks.positive("exposure", exposure), len(base))
        self.is_count = False

    def take(self, rows: Rows) -> Self:
        return type(self)(self.base[rows], self.exposure[rows])

    def around(self, base: Distribution) -> Self:
        return type(self)(base, self.exposure)

    def apply(self, x: Array) -> Array:
        return x / self.exposure

    def recover(self, y: Array) -> tuple[Array, Array]:
        x = events(y, self.exposure)
        return x, np.isfinite(x)

    def to_scores(self, y: Array) -> Array:
        return self.base.to_scores(events(y, self.exposure))

    def to_scores_below(self, y: Array) -> Array:
        return self.base.to_scores_below(events(y, self.exposure))

    def from_scores(self, z: Array) -> Array:
        return self.apply(self.base.from_scores(z))

    def log_density(self, y: Array) -> Array:
        return self.base.log_density(events(y, self.exposure))

    def moments(self) -> tuple[Array, Array]:
        return self.base.mean() / self.exposure, self.base.var() / self.exposure**2


class Events(Wrapper):
    """The counts behind a distribution of rates, which may have been recalibrated since."""

    def __init__(self, rates: Distribution, exposure: Array) -> None:
        super().__init__(rates)
        self.exposure = exposure
        self.is_count = True

    @classmethod
    def behind(cls, dist: Distribution) -> Self | None:
        """None unless `dist` is a `Rate`, or gives other probabilities to the values of one."""
        inner = dist
        while isinstance(inner, Wrapper) and not isinstance(inner, Mapped):
            inner = inner.base
        return cls(dist, inner.exposure) if isinstance(inner, Rate) else None

    def take(self, rows: Rows) -> Self:
        return type(self)(self.base[rows], self.exposure[rows])

    def support(self) -> Support:
        low, high = self.base.support()
        return np.round(low * self.exposure), np.round(high * self.exposure)

    def to_scores(self, y: Array) -> Array:
        return self.base.to_scores(y / self.exposure)

    def from_scores(self, z: Array) -> Array:
        return np.round(self.base.from_scores(z) * self.exposure)
