"""Split conformal prediction on the PIT: intervals with a finite-sample coverage guarantee."""

import zlib
from typing import Any, Self

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored
from quantrecal.recalibration.scoring import canonical_order

#: With one row fewer than a multiple of this, a 95% interval falls exactly on two ranks.
_RANKS = 40
#: The fewest rows that are split: half of them give a finite 95% interval.
FEWEST_TO_SPLIT = 2 * _RANKS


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


def set_aside(y: Array, features: Array, ties: list[Array], random_state: Any) -> Array:
    """A mask of about a third of the rows, drawn at random whatever their order.

    `ties` orders the rows that are alike in y and features.
    """
    count = _RANKS * min(250, round(len(y) / 3 / _RANKS)) - 1
    order = canonical_order(y, *features.T, *ties)
    # The split is drawn twice, before and after a dispersion is estimated, and must come out
    # the same even where `random_state` is None or a generator.
    seed = random_state if isinstance(random_state, int) else 0
    # A seed alone would set aside the same ranks of y in every sample, and such rows are not
    # exchangeable with a new one.
    rng = np.random.default_rng([seed, _fingerprint(y[order], features[order])])
    aside = np.empty(len(y), dtype=bool)
    aside[order] = rng.permutation(len(y)) < count
    return aside


def _fingerprint(y: Array, features: Array) -> int:
    """A number that differs between sorted samples, but not between their units."""
    distinct = np.unique(y)
    low, high = distinct[[len(distinct) // 4, 3 * len(distinct) // 4]]
    # Coarse values survive rounding errors, and π keeps a grid of y off the points where they tip.
    coarse = (np.pi * (y - low) / (high - low or 1)).clip(-1e4, 1e4).astype(np.float16)
    return zlib.crc32(coarse.tobytes() + (features[1:] > features[:-1]).tobytes())
