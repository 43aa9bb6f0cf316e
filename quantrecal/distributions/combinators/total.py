"""The distribution of sums of rows or of responses, from joint draws of them."""

from typing import Self

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.numerics.normal_scores import log_normal_mass
from quantrecal.distributions.wrapper import Wrapper

#: Keeps rounding error from making `ppf(cdf(k))` exceed k.
_ROUNDING = 1e-6


class Total(Wrapper):
    """Sums, from `draws` of each as (sums, draws), and what is known of them without draws."""

    def __init__(
        self,
        draws: Array,
        mean: Array,
        variance: Array,
        support: Array,
        is_count: bool,
        index: pd.Index,
    ) -> None:
        base: Distribution = Empirical(draws)
        low, high = support
        if np.isfinite([low, high]).any():
            base = Censored(base, low, np.maximum(high, np.nextafter(low, np.inf)))
        super().__init__(base)
        #: Each total's label.
        self.index = index
        self.is_count = is_count
        self.has_atoms |= is_count
        self.bounds = np.array([low, high])
        self.known_moments = np.array([mean, variance])

    @classmethod
    def of_rows(cls, parts: Distribution, labels: Array, draws: Array, index: pd.Index) -> Self:
        """One sum for each of the `labels` of `parts`, with the sum of their means and supports."""

        def summed(values: Array | float) -> Array:
            return np.bincount(labels, np.broadcast_to(values, len(parts)))

        support = np.array([summed(end) for end in parts.support()])
        return cls(draws, summed(parts.mean()), draws.var(axis=1), support, parts.is_count, index)

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part.index = self.index[rows]
        part.bounds = self.bounds[:, rows]
        part.known_moments = self.known_moments[:, rows]
        return part

    def support(self) -> tuple[Array, Array]:
        return self.bounds[0], self.bounds[1]

    def to_scores(self, y: Array) -> Array:
        return self.base.to_scores(np.floor(y) + 0.5 if self.is_count else y)

    def to_scores_below(self, y: Array) -> Array:
        return super().to_scores_below(y) if self.is_count else self.base.to_scores_below(y)

    def from_scores(self, z: Array) -> Array:
        y = self.base.from_scores(z)
        return np.ceil(y - 0.5 - _ROUNDING) + 0.0 if self.is_count else y

    def log_density(self, y: Array) -> Array:
        if self.is_count:
            return log_normal_mass(self.to_scores_below(y), self.to_scores(y))
        return self.base.log_density(y)

    def moments(self) -> tuple[Array, Array]:
        return self.known_moments[0], self.known_moments[1]
