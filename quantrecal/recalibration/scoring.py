"""The calibration rows: checked, scored, and in an order that does not depend on the input's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.recalibration.censored_scores import redraw_scores

#: The largest normal score that a CDF in double precision can tell from 1.
_LAST_SCORE = 8.2
#: Knots resolve the middle scores only while the tails reach at most this many times further.
_WIDEST_RANGE = 1e10


@dataclass(frozen=True)
class CalibrationRows:
    """Held-out rows with positive weight, sorted by their normal score."""

    dist: Distribution
    y: Array
    #: Φ⁻¹ of each row's PIT, randomised at atoms.
    scores: Array
    weights: Array
    #: The encoded features in the user's order, with no columns where there are none.
    table: Array
    #: Each row's place in `table`. A wide table is costly to copy.
    order: Array

    @classmethod
    def score(
        cls,
        dist: Distribution,
        y: Array,
        features: Array,
        weights: Array,
        random_state: Any,
        plain: bool = True,
    ) -> CalibrationRows:
        """`plain` draws each PIT uniformly within its atom, so that no row affects another's."""
        upper = dist.to_scores(y)
        lower = dist.to_scores_below(y) if dist.has_atoms else upper
        _check_support(dist, y, (weights == 0) | (lower < upper) | np.isfinite(upper))
        order = canonical_order(upper, y, lower, weights, *features.T)
        order = order[weights[order] > 0]
        scores = upper[order]
        if dist.has_atoms:
            draws = np.random.default_rng(random_state).random(len(order))
            if plain:
                scores = score_between(lower[order], scores, draws)
            else:
                kept = weights[order]
                scores = redraw_scores(lower[order], scores, draws, kept, effective_size(kept))
            again = scores.argsort(kind="stable")
            order, scores = order[again], scores[again]
        scores = _finite(scores, dist)
        if not plain:
            _check_resolved(scores)
        return cls(dist[order], y[order], scores, weights[order], features, order)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> CalibrationRows:
        """A mask keeps the rows sorted. Positions give them in any order."""
        parts = (self.dist[rows], self.y[rows], self.scores[rows], self.weights[rows])
        return CalibrationRows(*parts, self.table, self.order[rows])

    @cached_property
    def features(self) -> Array:
        return self.table[self.order]


def effective_size(weights: Array) -> float:
    """The number of equally weighted rows that would be as informative (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def canonical_order(first: Array, *others: Array) -> Array:
    """The order that sorts rows by `first`, with ties settled by each of `others` in turn."""
    order = first.argsort()
    ranked = first[order]
    same = ranked[1:] == ranked[:-1]
    if same.any():
        tied = np.append(same, False) | np.append(False, same)
        rows = order[tied]
        order[tied] = rows[np.lexsort([key[rows] for key in (first, *others)][::-1])]
    return order


def _check_support(dist: Distribution, y: Array, plainly_possible: Array) -> None:
    if plainly_possible.all() and not dist.is_count:
        return
    low, high = dist.support()
    name = type(dist).__name__
    if dist.is_count:
        advice = 'For a continuous response use a family such as "normal", "gamma" or "tweedie".'
        checks.require("y", y, y == np.floor(y), f"a whole number under {name}", advice)
    advice = (
        "Normal allows any y, Tweedie allows zeros beside positive amounts, and Poisson and "
        "NegativeBinomial allow any count."
    )
    inside = plainly_possible | ((low < y) & (y < high))
    checks.require("y", y, inside, f"inside the support of the base, {name}", advice)


def _finite(scores: Array, dist: Distribution) -> Array:
    """Put the odd row whose CDF rounded to 0 or 1 beyond all the others."""
    lost = ~np.isfinite(scores)
    if not lost.any():
        return scores
    if np.isnan(scores).any():
        raise ValueError(f"The cdf of dist is NaN at y on {np.isnan(scores).sum()} rows.")
    if lost.all() or lost.sum() > max(1, 0.01 * len(scores)):
        if dist.is_weighted:
            raise ValueError(
                f"dist is weighted samples, which have no tails, and y lies beyond them on "
                f"{lost.sum()} of {len(scores)} rows. Recalibrate with smooth=True the first time."
            )
        raise ValueError(
            f"The cdf of dist rounds to 0 or 1 at y on {lost.sum()} of {len(scores)} rows, so "
            "their ranks are lost. Widen the distribution, define its to_scores method, or use "
            "a built-in family: those stay accurate far into the tails."
        )
    reach = max(_LAST_SCORE, float(abs(scores[~lost]).max()))
    return scores.clip(-reach, reach)


def _check_resolved(scores: Array) -> None:
    """Refuse sorted `scores` that explode, as those of a far too narrow Weibull or Gumbel do."""
    wild = 1 + len(scores) // 20
    if len(scores) <= 4 * wild:
        return
    low, high = scores[[wild, -1 - wild]]
    quarter = np.diff(scores[np.arange(1, 4) * len(scores) // 4]).min()
    if high - low > _WIDEST_RANGE * max(1, quarter):
        raise ValueError(
            f"y is so far into a tail of dist that its normal scores run from {low:.3g} to "
            f"{high:.3g}, which no smooth correction can follow. Widen the distribution, or use "
            "a family with heavier tails."
        )
