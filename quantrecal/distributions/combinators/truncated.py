"""A distribution whose probability beyond a bound is spread over the rest."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.normal_scores import log_normal_mass
from quantrecal.distributions.wrapper import Wrapper

#: A y just inside a bound may round to the bound's score. It gets this relative distance.
_LEAST_GAP = 1e-13
#: Stands in for the infinite score of a bound that has all of a row's probability beyond it.
_FARTHEST_SCORE = 40.0


class Truncated(Wrapper):
    """The distribution of X given that low < X < high, where X follows `base`.

    >>> from quantrecal import Normal
    >>> Truncated(Normal(mean=0, sd=1), 0, np.inf).quantiles([0, 0.95]).round(2)
    array([[0.  , 1.96]])
    """

    def __init__(self, base: Distribution, low: float, high: float) -> None:
        super().__init__(base)
        self.low, self.high = low, high
        # The probabilities change, so the base's intervals, weights and kinks no longer hold.
        self.is_guaranteed = self.is_weighted = False
        self.has_gaps = base.has_gaps or bool(base.kinks)
        self.kinks = ()

    def take(self, rows: Rows) -> Self:
        return type(self)(self.base[rows], self.low, self.high)

    def support(self) -> Support:
        least, greatest = self.base.support()
        return np.clip(least, self.low, self.high), np.clip(greatest, self.low, self.high)

    @np.errstate(invalid="ignore")
    def to_scores(self, y: Array) -> Array:
        first, last, _ = self._kept
        z = self.base.to_scores(y)
        gap = np.where(np.isfinite(z), _LEAST_GAP * (1 + abs(z)), 0)
        below = log_normal_mass(first, np.maximum(z, first + gap))
        above = log_normal_mass(np.minimum(z, last - gap), last)
        smaller = np.minimum(below, above) - np.logaddexp(below, above)
        scores = np.where(below < above, 1, -1) * ndtri_exp(smaller)
        return np.select([y <= self.low, y >= self.high], [-np.inf, np.inf], scores)

    def from_scores(self, z: Array) -> Array:
        first, last, _ = self._kept
        # Φ(inner) = Φ(−z) Φ(first) + Φ(z) Φ(last), and likewise for the upper tails.
        to_first, to_last = log_ndtr(-z), log_ndtr(z)
        below = np.logaddexp(to_first + log_ndtr(first), to_last + log_ndtr(last))
        above = np.logaddexp(to_first + log_ndtr(-first), to_last + log_ndtr(-last))
        inner = np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
        inside = np.nextafter([self.low, self.high], [self.high, self.low])
        y = self.base.from_scores(inner).clip(*inside)
        return np.select([z == -np.inf, z == np.inf], list(self.support()), y)

    def log_density(self, y: Array) -> Array:
        *_, log_mass = self._kept
        inside = (self.low < y) & (y < self.high)
        return np.where(inside, self.base.log_density(y) - log_mass, -np.inf)

    @cached_property
    def _kept(self) -> tuple[Array, Array, Array]:
        """The base's scores at the two bounds, and the log probability between them."""
        first, last = self.base.to_scores(np.array([[self.low], [self.high]]))
        first = np.where(first == np.inf, _FARTHEST_SCORE, first)
        last = np.where(last == -np.inf, -_FARTHEST_SCORE, last)
        return first, last, log_normal_mass(first, last)
