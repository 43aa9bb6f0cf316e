"""Split conformal prediction on the PIT: intervals with a finite-sample coverage guarantee."""

from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored
from quantrecal.distributions.numerics.batch import Support

#: A relative error that is far above a float's, and far below any that matters.
_ROUNDING = 1e-12


class Guaranteed(Scored):
    """`forecast`, with its intervals read from the ranks of held-out scores.

    `scores` are sorted, and are those that `ranked` gave to rows which played no part in it.
    """

    def __init__(self, forecast: Distribution, ranked: Distribution, scores: Array) -> None:
        self.forecast, self.ranked, self.scores = forecast, ranked, scores
        self.has_atoms, self.is_count = forecast.has_atoms, forecast.is_count
        self.has_gaps, self.kinks = forecast.has_gaps, forecast.kinks
        self.is_weighted = forecast.is_weighted

    def limits(self, below: float, above: float) -> tuple[Array, Array]:
        """Ends that an exchangeable row's y passes with at most these probabilities.

        For a probability α, an end is the r-th score from its side, with r = ⌊(n + 1)α⌋.
        With r = 0 it is the end of the support.
        """
        from_bottom, from_top = self._rank(below), self._rank(above)
        ends = self.scores[[from_bottom - 1, -from_top]]
        # A y that ties with an end stays inside, whatever the round trip does to its last digits.
        ends = ends + np.array([-_ROUNDING, _ROUNDING]) * (1 + abs(ends))
        lower, upper = self.ranked.from_scores(ends[:, None])
        least, greatest = self.support()
        lower = lower if from_bottom else least
        upper = upper if from_top else greatest
        return self._per_row(lower), self._per_row(upper)

    def _rank(self, tail: float) -> int:
        # 1 − 0.9 falls just short of 0.1, which must not cost a rank.
        rank = int((len(self.scores) + 1) * tail * (1 + _ROUNDING))
        return min(rank, len(self.scores))

    def __len__(self) -> int:
        return len(self.forecast)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.forecast[rows], self.ranked[rows], self.scores)

    def support(self) -> Support:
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
