"""Give each calibration row its normal score, in an order that does not depend on the input's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.dependence.model import Dependence
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.errors import InputError
from quantrecal.recalibration.censored_scores import redraw_scores
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.sample.calibration import Sample
from quantrecal.sample.order import canonical_order
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.precision import design_effect, effective_size
from quantrecal.sample.serial import capped_sizes
from quantrecal.sample.splits import Seed
from quantrecal.scores.ranges import (
    ScoreMap,
    draw_scores,
    even_shares,
    pooled_estimate,
    score_ranges,
)

#: The largest normal score that a CDF in double precision can tell from 1.
LAST_SCORE = 8.2
#: Knots resolve the middle scores only while the tails reach at most this many times further.
_WIDEST_RANGE = 1e10
#: Learners and streams hold scores in single precision, which ends near 1e38 and 1e-38.
_WIDEST_SCALE = 1e30
#: The shares of a range's probability over which its expected score is averaged.
_MIDPOINTS = (np.arange(8) + 0.5) / 8


@dataclass(frozen=True, kw_only=True)
class ScoredSample(Sample):
    """Rows with positive weight. They come sorted by score, and a mask keeps them so."""

    dist: Distribution
    #: Φ⁻¹ of each row's PIT, randomised at atoms.
    scores: Array
    #: With censored outcomes, the y at each row's expected score.
    filled: Array | None = None

    @cached_property
    def ranges(self) -> Outcome:
        """What was observed of the scores."""
        return score_ranges(self.outcome, self.dist)

    @cached_property
    def expected(self) -> tuple[Array, Array]:
        """The scores and y for a learner of their centre, which a draw's noise would only blur.

        For censored outcomes these are Buckley and James's conditional expectations.
        """
        if self.filled is None:
            return self.scores, self.y
        scores = self.dist.to_scores(self.filled)
        return np.where(np.isfinite(scores), scores, self.scores), self.filled

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence.estimate(self.scores, self.weights, self.groups, self.time)

    @property
    def effective_size(self) -> float:
        return self.dependence.effective_size

    @cached_property
    def ecdf(self) -> Ecdf:
        return Ecdf.of(self.scores, self.weights, self.effective_size)


def score(sample: Sample, dist: Distribution, seed: Seed, literal: bool) -> ScoredSample:
    """With `literal`, each PIT is uniform within its atom, so that no row affects another's."""
    y, weights = sample.y, sample.weights
    ranges = score_ranges(sample.outcome, dist)
    lower, upper = ranges.lower, ranges.upper
    _check_support(dist, y, (weights == 0) | (lower < upper) | np.isfinite(upper))
    order = canonical_order(upper, y, lower, weights, *sample.features.T)
    order = order[weights[order] > 0]
    scores, filled = upper[order], None
    if not sample.outcome.is_exact:
        pooled, rng = pooled_estimate(ranges[order], weights[order]), np.random.default_rng(seed)
        scores, filled = fill_ranges(ranges[order], dist[order], pooled, rng)
        again = scores.argsort(kind="stable")
        order, scores, filled = order[again], scores[again], filled[again]
    elif lower is not upper:
        draws = np.random.default_rng(seed).random(len(order))
        if literal:
            scores = score_between(lower[order], scores, draws)
        else:
            kept = weights[order]
            scores = redraw_scores(lower[order], scores, draws, kept, effective_size(kept))
        again = scores.argsort(kind="stable")
        order, scores = order[again], scores[again]
    scores = _finite(scores, dist)
    if not literal:
        _check_resolved(scores)
        _check_scale(scores)
    known = sample.take(order)
    known.update(dist=dist[order], scores=scores, filled=filled)
    rows = ScoredSample(**known)
    return rows if literal or rows.time is not None else _weigh_groups(rows)


def fill_ranges(
    ranges: Outcome, dist: Distribution, forecast: ScoreMap, rng: np.random.Generator
) -> tuple[Array, Array]:
    """A score drawn in each range under the `forecast`, and the y at each expected score."""
    shares = np.empty(len(ranges))
    entry = ranges.lower if ranges.entry is None else ranges.entry
    order = np.lexsort([entry, ranges.values, ranges.is_censored])
    shares[order] = even_shares(len(ranges), rng.random())
    scores = _finite(draw_scores(ranges, forecast, shares), dist)
    typical = [draw_scores(ranges, forecast, np.full(len(ranges), share)) for share in _MIDPOINTS]
    filled = np.broadcast_to(dist.from_scores(np.mean(typical, axis=0)), len(ranges))
    finite = filled[np.isfinite(filled)]
    return scores, filled.clip(finite.min(), finite.max())


def _weigh_groups(rows: ScoredSample) -> ScoredSample:
    """Generalised least squares: a large group says little more of new ones than a small one."""
    if rows.clusters is None:
        return rows
    sizes = np.bincount(rows.clusters)[rows.clusters]
    weights = rows.weights / design_effect(sizes, rows.dependence.correlation)
    return replace(rows, weights=weights / weights.max())


def weigh_huge_clusters(rows: ScoredSample) -> ScoredSample:
    """`_weigh_groups` for a stream, whose clusters are of about one size unless a few are huge.

    Rows that nearly all share one time would otherwise be worth about one row, however many other
    times there are.
    """
    if rows.clusters is None:
        return rows
    sizes = np.bincount(rows.clusters)
    capped = capped_sizes(sizes)
    if (capped == sizes).all():
        return rows
    weights = rows.weights * (capped / sizes)[rows.clusters]
    return replace(rows, weights=weights / weights.max())


def check_outcomes(dist: Distribution, y: Array) -> None:
    """Refuse outcomes that the base rules out."""
    upper = dist.to_scores(y)
    _check_support(dist, y, (dist.to_scores_below(y) < upper) | np.isfinite(upper))


def _check_support(dist: Distribution, y: Array, has_finite_score: Array) -> None:
    if has_finite_score.all() and not dist.is_count:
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
    inside = has_finite_score | ((low < y) & (y < high))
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
    reach = max(LAST_SCORE, float(abs(scores[~lost]).max()))
    return scores.clip(-reach, reach)


def _check_resolved(scores: Array) -> None:
    """Refuse sorted `scores` that explode, as those of a far too narrow Weibull or Gumbel do."""
    outliers = 1 + len(scores) // 20
    if len(scores) <= 4 * outliers:
        return
    low, high = scores[outliers], scores[-1 - outliers]
    first, second, third = (scores[quartile * len(scores) // 4] for quartile in (1, 2, 3))
    quarter = min(second - first, third - second)
    if high - low > _WIDEST_RANGE * max(1, quarter):
        raise ValueError(
            f"y is so far into a tail of dist that its normal scores run from {low:.3g} to "
            f"{high:.3g}, which no smooth correction can follow. Widen the distribution, or use "
            "a family with heavier tails."
        )


def _check_scale(scores: Array) -> None:
    """Refuse a base that is absurdly narrow or wide. A few outliers do no harm."""
    usual, largest = np.quantile(abs(scores), [0.95, 1], method="lower")
    if usual > _WIDEST_SCALE or 0 < largest < 1 / _WIDEST_SCALE:
        fault, size = ("narrow", usual) if usual > 1 else ("wide", largest)
        raise InputError(
            f"dist is far too {fault} for y, whose normal scores are about {size:.0e} in size "
            "where 1 is right. Check that its spread is in the units of y.",
            argument="dist",
        )
