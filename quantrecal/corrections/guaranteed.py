"""Split conformal prediction on the PIT: intervals with a finite-sample coverage guarantee."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.wrapper import Wrapper
from quantrecal.records import Record

#: A relative error that is far above a float's, and far below any that matters.
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Ranking(Record):
    """Sorted held-out scores, in which each group counts once (Lee, Barber and Willett, 2023)."""

    kind = "ranking/1"

    scores: Array
    #: Each score's share of its group, or None where each row is a group.
    shares: Array | None
    #: How many groups' outcomes the forecast ruled out, below and above. Each takes a rank.
    ruled_out: tuple[float, float] = (0.0, 0.0)

    def ends(self, below: float, above: float) -> tuple[float, float]:
        """Scores that a random row of a new group passes with at most these probabilities.

        With n rows that are each a group, the end for a probability α is the r-th score from its
        side, where r = ⌊(n + 1)α⌋. With r = 0 it is infinite.
        """
        shares_from_top = None if self.shares is None else self.shares[::-1]
        lower = _end(self.scores, self.shares, below, self.ruled_out[0], outward=-1)
        upper = _end(self.scores[::-1], shares_from_top, above, self.ruled_out[1], outward=1)
        return lower, upper


def _end(scores: Array, shares: Array | None, tail: float, ruled_out: float, outward: int) -> float:
    """`scores` and `shares` run inward from the end's own side."""
    groups = len(scores) if shares is None else round(shares.sum())
    # The new group may lie wholly beyond the end, and so takes one group's share of the tail.
    # 1 − 0.9 falls just short of 0.1, which must not cost a rank.
    allowed = (groups + 1) * tail * (1 + _ROUNDING) - 1 - ruled_out
    if allowed < 0:
        return outward * np.inf
    beyond = int(allowed) if shares is None else shares.cumsum().searchsorted(allowed, "right")
    end = float(scores[min(beyond, len(scores) - 1)])
    # A y that ties with an end stays inside, whatever the round trip does to its last digits.
    return end + outward * _ROUNDING * (1 + abs(end))


class Guaranteed(Wrapper):
    """`forecast`, with its intervals read from the ranks of held-out scores.

    Those are scores that `ranked` gave to rows which played no part in it. `strata` picks one of
    the `rankings` for each row or for all, and −1 picks none: the interval is the whole support.
    An end of `known_support` that is not None stands for the forecast's, which was inferred.
    """

    def __init__(
        self,
        forecast: Distribution,
        ranked: Distribution,
        rankings: Sequence[Ranking],
        strata: Array,
        known_support: tuple[float | None, float | None] = (None, None),
    ) -> None:
        super().__init__(forecast)
        self.is_guaranteed = True
        self.ranked = ranked
        self.rankings = rankings
        self.strata = strata
        self.known_support = known_support

    def limits(self, below: float, above: float) -> tuple[Array, Array]:
        """Ends that an exchangeable row's y passes with at most these probabilities."""
        each = [ranking.ends(below, above) for ranking in self.rankings]
        ends = np.array([*each, (-np.inf, np.inf)])[self.strata].T
        is_finite = np.isfinite(ends)
        lower, upper = self.ranked.from_scores(np.where(is_finite, ends, 0))
        if is_finite.all():
            return self._per_row(lower), self._per_row(upper)
        least, greatest = (
            own if known is None else known
            for own, known in zip(self.support(), self.known_support, strict=True)
        )
        lower = np.where(is_finite[0], lower, least)
        upper = np.where(is_finite[1], upper, greatest)
        return self._per_row(lower), self._per_row(upper)

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part.ranked = part.base if self.ranked is self.base else self.ranked[rows]
        part.strata = self.strata if len(self.strata) == 1 else self.strata[rows]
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
