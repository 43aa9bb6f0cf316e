"""Scores of intervals and densities. The outcome comes first, and lower is better."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.blocks import BLOCK_VALUES
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.family import Family
from quantrecal.distributions.foreign.convert import DistributionLike
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.pit import by_blocks, paired, paired_outcome, score_span
from quantrecal.scores.ranges import log_likelihood, pooled_estimate, score_ranges

#: The central intervals of the COVID-19 and influenza forecast hubs: 23 quantiles with the median.
HUB_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def interval_score(y: ArrayLike, dist: DistributionLike, level: float = 0.95) -> Array:
    """(u − l) + (2/α)(l − y)₊ + (2/α)(y − u)₊ for each row's interval (l, u), α = 1 − `level`.

    >>> from quantrecal import Normal
    >>> interval_score([0, 3], Normal(mean=0, sd=1)).round(2)
    array([ 3.92, 45.52])
    """
    y, dist = paired(y, dist)
    lower, upper = dist.interval(level)
    return upper - lower + 2 / checks.miss_rate(level) * abs(y - y.clip(lower, upper))


def weighted_interval_score(
    y: ArrayLike, dist: DistributionLike, levels: ArrayLike = HUB_LEVELS
) -> Array:
    """(½|y − median| + Σₖ (αₖ/2) `interval_score`ₖ) / (K + ½) for each row, over K `levels`.

    This is twice the mean pinball loss of the 2K + 1 quantiles, and is close to the CRPS
    (Bracher, Ray, Gneiting and Reich, 2021).

    >>> from quantrecal import Normal
    >>> weighted_interval_score([0, 3], Normal(mean=0, sd=1)).round(2)
    array([0.21, 2.25])
    """
    y, dist = paired(y, dist)
    levels = checks.column("levels", levels)
    checks.require("levels", levels, (levels > 0) & (levels < 1), "between 0 and 1, such as 0.95")
    tails = (1 - levels) / 2
    probs = np.concatenate([tails, [0.5], 1 - tails])

    def score(y: Array, part: Distribution) -> Array:
        errors = y[:, None] - part.quantiles(probs)
        return 2 * (errors * (probs - (errors < 0))).mean(axis=1)

    return by_blocks(score, y, dist, n_jobs=1)


def smis(
    y: ArrayLike, dist: DistributionLike, level: float = 0.95, scale: float | None = None
) -> float:
    """The scaled mean interval score: the mean `interval_score` over `scale`, or the mean |y|."""
    y, dist = paired(y, dist)
    score = _average(interval_score(y, dist, level))
    if scale is None and not y.any():
        raise ValueError("scale is needed, since its default, the mean of |y|, is zero.")
    scale = abs(y).mean() if scale is None else checks.number("scale", scale)
    return float(score / checks.positive("scale", scale)[0])


def coverage(
    y: ArrayLike | Outcome,
    dist: DistributionLike,
    level: float = 0.95,
    *,
    event: ArrayLike | None = None,
    entry: ArrayLike | None = None,
) -> float:
    """The share of outcomes inside their intervals, which is `level` for a right forecast.

    An outcome at an atom counts in part: see `covered`. With censored outcomes or late entry, it
    comes from the Kaplan–Meier estimate of the PITs. Where follow-up reaches no row's upper limit,
    that takes the forecast's word for the hazard beyond.
    """
    outcome, dist = paired_outcome(y, dist, event, entry)
    if outcome.is_exact:
        return _average(covered(outcome.upper, dist, level))
    estimate = pooled_estimate(score_ranges(outcome.unrounded(), dist), np.ones(len(outcome)))
    end = -ndtri(checks.miss_rate(level) / 2)
    return float(np.ptp(ndtr(estimate.forward(np.array([-end, end])))))


def covered(y: ArrayLike, dist: DistributionLike, level: float = 0.95) -> Array:
    """1 for each y inside its interval, and 0 for each outside.

    An interval that ends on an atom holds more than `level`: a right Poisson(0.5) would cover
    98.6% for 95%. So a y at an atom gets the chance that its randomised PIT is in the middle
    `level` of (0, 1). A guaranteed interval is not made of quantiles, and is taken as it stands.
    """
    y, dist = paired(y, dist)
    lower, upper = dist.interval(level)
    inside = ((lower <= y) & (y <= upper)).astype(np.float64)
    if dist.is_guaranteed or not dist.has_atoms:
        return inside
    tail = checks.miss_rate(level) / 2
    below, at = map(ndtr, score_span(y, dist))
    share, mass = at.clip(tail, 1 - tail) - below.clip(tail, 1 - tail), at - below
    if dist.is_count:
        inside[y != np.floor(y)] = 0
    return np.divide(share, mass, out=inside, where=mass > 0)


def log_score(
    y: ArrayLike | Outcome,
    dist: DistributionLike,
    n_jobs: int | None = -1,
    *,
    event: ArrayLike | None = None,
    entry: ArrayLike | None = None,
) -> Array:
    """Minus the log density at y, or the log mass at an atom. It is infinite off the support.

    For a censored outcome it is minus the log probability of its range. With `entry`, both are
    given survival until then. `n_jobs` threads share a long batch; -1 is every core.
    """
    outcome, dist = paired_outcome(y, dist, event, entry)
    if not outcome.is_exact:
        return censored_log_score(outcome, dist)
    y = outcome.upper
    if isinstance(dist, Family) and not dist.has_atoms and len(y) <= BLOCK_VALUES:
        return -dist.log_density(y)  # One short formula is done before threads could start.
    return by_blocks(lambda y, part: -part.log_density(y), y, dist, n_jobs)


def censored_log_score(outcome: Outcome, dist: Distribution) -> Array:
    return -log_likelihood(score_ranges(outcome, dist), dist.log_density(outcome.values))


def _average(values: Array) -> float:
    if len(values) == 0:
        raise ValueError("y is empty: an average needs at least one row.")
    return float(values.mean())
