"""Split conformal prediction on the PIT: intervals with a finite-sample coverage guarantee."""

from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.wrapper import Wrapper

#: A relative error that is far above a float's, and far below any that matters.
_ROUNDING = 1e-12


class Guaranteed(Wrapper):
    """`forecast`, with its intervals read from the ranks of held-out scores.

    `scores` are sorted, and are those that `ranked` gave to rows which played no part in it.
    """

    def __init__(self, forecast: Distribution, ranked: Distribution, scores: Array) -> None:
        super().__init__(forecast)
        self.is_guaranteed = True
        self.ranked = ranked
        self.scores = scores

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

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part.ranked = part.base if self.ranked is self.base else self.ranked[rows]
        return part

    def to_scores(self, y: Array) -> Array:
        return self.base.to_scores(y)

    def to_scores_below(self, y: Array) -> Array:
        return self.base.to_scores_below(y)

    def from_scores(self, z: Array) -> Array:
        return self.base.from_scores(z)

    def log_density(self, y: Array) -> Array:
        return self.base.log_density(y)

    def moments(self) -> tuple[Array, Array]:
        return self.base.moments()

    def weighted_samples(self) -> tuple[Array, Array]:
        return self.base.weighted_samples()
