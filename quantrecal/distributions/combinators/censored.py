"""A distribution whose probability beyond a bound lands on that bound."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.distributions.numerics.normal_scores import with_atoms
from quantrecal.distributions.wrapper import Mapped


class Censored(Mapped):
    """The distribution of `clip(X, low, high)`, where X follows `dist`.

    Each bound is a scalar, one value a row, or None for an open end.

    >>> from quantrecal.distributions.families.normal import Normal
    >>> rain = Censored(Normal(mean=0, sd=1), low=0)
    >>> rain.cdf(0), rain.mean().round(4)
    (array([0.5]), array([0.3989]))
    """

    def __init__(
        self, dist: DistributionLike, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        base = as_distribution(dist)
        self.low = checks.column("low", -np.inf if low is None else low)
        self.high = checks.column("high", np.inf if high is None else high)
        rows = checks.broadcast_length(dist=len(base), low=len(self.low), high=len(self.high))
        checks.require("high", self.high, self.high > -np.inf, "a number or None")
        checks.require("low", self.low, self.low < self.high, "below high")
        super().__init__(base.broadcast(rows))
        self.has_atoms = True
        self.is_count = base.is_count and _is_whole(self.low) and _is_whole(self.high)

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part.low = self.low if len(self.low) == 1 else self.low[rows]
        part.high = self.high if len(self.high) == 1 else self.high[rows]
        return part

    def apply(self, x: Array) -> Array:
        return np.clip(x, self.low, self.high)

    def recover(self, y: Array) -> tuple[Array, Array]:
        return y, (self.low < y) & (y < self.high)

    def to_scores(self, y: Array) -> Array:
        return np.select([y < self.low, y >= self.high], [-np.inf, np.inf], self.base.to_scores(y))

    def to_scores_below(self, y: Array) -> Array:
        inside = self.base.to_scores_below(y)
        return np.select([y <= self.low, y > self.high], [-np.inf, np.inf], inside)

    def from_scores(self, z: Array) -> Array:
        return self.apply(self.base.from_scores(z))

    def log_density(self, y: Array) -> Array:
        density = np.where(y == self.apply(y), self.base.log_density(y), -np.inf)
        return with_atoms(density, self.to_scores_below(y), self.to_scores(y))

    def around(self, base: Distribution) -> Mapped:
        return Censored(base, self.low, self.high)


def _is_whole(bound: Array) -> bool:
    return bool((bound == np.floor(bound)).all())
