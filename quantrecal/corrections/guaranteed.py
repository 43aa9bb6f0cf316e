"""Split conformal prediction on the PIT: intervals with a finite-sample coverage guarantee."""

from typing import Any, Self

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored


class Guaranteed(Scored):
    """`forecast`, with its intervals read from the ranks of held-out scores.

    `scores` are sorted, and are those that `ranked` gave to rows which played no part in it.
    """

    def __init__(self, forecast: Distribution, ranked: Distribution, scores: Array) -> None:
        self.forecast, self.ranked, self.scores = forecast, ranked, scores
        self.has_atoms, self.is_count = forecast.has_atoms, forecast.is_count
        self.has_gaps, self.kinks = forecast.has_gaps, forecast.kinks
        self.is_weighted = forecast.is_weighted

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """An interval that holds an exchangeable row's y with probability `level` or more.

        Its ends are at ranks r = ⌊(n + 1)α/2⌋ and n + 1 − r. With r = 0 it is the whole support.
        """
        # 1 − 0.9 falls just short of 0.1, which must not cost a rank.
        rank = int((len(self.scores) + 1) * checks.miss_rate(level) / 2 * (1 + 1e-12))
        ends = self.scores[[rank - 1, -rank]] if rank else np.array([-np.inf, np.inf])
        # A y that ties with an end stays inside, whatever the round trip does to its last digits.
        ends = ends + np.array([-1e-12, 1e-12]) * (1 + abs(ends))
        lower, upper = self.ranked.from_scores(ends[:, None])
        return self._per_row(lower), self._per_row(upper)

    def __len__(self) -> int:
        return len(self.forecast)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.forecast[rows], self.ranked[rows], self.scores)

    def support(self) -> tuple[Any, Any]:
        return self.forecast.support()

    def to_scores(self, y: Array) -> Array:
        return self.forecast.to_scores(y)

    def to_scores_below(self, y: Array) -> Array:
        return self.forecast.to_scores_below(y)

    def from_scores(self, z: Array) -> Array:
        return self.forecast.from_scores(z)

    def log_density(self, y: Array) -> Array:
        return self.forecast.log_density(y)

    def moments(self) -> tuple[Array, Array]:
        return self.forecast.moments()

    def weighted_samples(self) -> tuple[Array, Array]:
        return self.forecast.weighted_samples()
