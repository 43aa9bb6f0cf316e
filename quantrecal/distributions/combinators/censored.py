"""A distribution whose probability beyond a bound lands on that bound."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Rows, Scored
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.normal_scores import with_atoms


class Censored(Scored):
    """The distribution of `clip(X, low, high)`, where X follows `dist`.

    Each bound is a scalar, one value a row, or None for an open end.

    >>> from quantrecal.distributions.families.normal import Normal
    >>> rain = Censored(Normal(mean=0, sd=1), low=0)
    >>> rain.cdf(0), rain.mean().round(4)
    (array([0.5]), array([0.3989]))
    """

    has_atoms = True

    def __init__(self, dist: Any, low: ArrayLike | None = None, high: ArrayLike | None = None):
        dist = as_distribution(dist)
        self.low = checks.column("low", -np.inf if low is None else low)
        self.high = checks.column("high", np.inf if high is None else high)
        rows = checks.broadcast_length(dist=len(dist), low=len(self.low), high=len(self.high))
        checks.require("high", self.high, self.high > -np.inf, "a number or None")
        checks.require("low", self.low, self.low < self.high, "below high")
        self.dist = dist.broadcast(rows)
        self.kinks = dist.kinks
        self.is_count = dist.is_count and all(
            (bound == np.floor(bound)).all() for bound in (self.low, self.high)
        )

    def __len__(self) -> int:
        return len(self.dist)

    def take(self, rows: Rows) -> Self:
        low, high = (bound if len(bound) == 1 else bound[rows] for bound in (self.low, self.high))
        return type(self)(self.dist[rows], low, high)

    def support(self) -> Support:
        least, greatest = self.dist.support()
        return self._clip(least), self._clip(greatest)

    def to_scores(self, y: Array) -> Array:
        return np.select([y < self.low, y >= self.high], [-np.inf, np.inf], self.dist.to_scores(y))

    def to_scores_below(self, y: Array) -> Array:
        inside = self.dist.to_scores_below(y)
        return np.select([y <= self.low, y > self.high], [-np.inf, np.inf], inside)

    def from_scores(self, z: Array) -> Array:
        return self._clip(self.dist.from_scores(z))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._clip(self.dist.draw(size, rng).T).T

    def log_density(self, y: Array) -> Array:
        density = np.where(y == self._clip(y), self.dist.log_density(y), -np.inf)
        return with_atoms(density, self.to_scores_below(y), self.to_scores(y))

    def _clip(self, y: Array) -> Array:
        return np.clip(y, self.low, self.high)
