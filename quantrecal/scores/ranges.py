"""A censored outcome as a range of normal scores, and what such ranges say about a forecast."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import log_normal_mass, score_between
from quantrecal.sample.outcome import Outcome

#: The weight of the forecast itself in the product-limit estimate, in rows.
_PRIOR_ROWS = 1
#: The estimate is also tabulated at these scores, and at these distances beyond the rows' ends.
_GRID = np.linspace(-8, 8, 65)
#: Rounds of the EM algorithm, which only ranges with a finite upper end need.
_ROUNDS = 30
_GOLDEN = (5**0.5 - 1) / 2


class ScoreMap(NamedTuple):
    """A corrected forecast, as a monotone map from the base's scores to its own, and back."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]


def score_ranges(outcome: Outcome, dist: Distribution) -> Outcome:
    """The outcomes as normal scores. An exact one at an atom of `dist` is a range too."""
    upper = dist.to_scores(outcome.upper)
    below = dist.to_scores_below(outcome.upper) if dist.has_atoms else upper
    if outcome.is_exact:
        return Outcome.unchecked(below, upper)
    lower = np.where(outcome.is_censored, dist.to_scores(outcome.lower), below)
    upper = np.where(outcome.upper == np.inf, np.inf, upper)

    # Times are recorded in whole units, so an event at time zero came before the first of them.
    is_at_zero = (outcome.upper == 0) & (upper == -np.inf)
    if is_at_zero.any() and (outcome.values > 0).any():
        first = outcome.values[outcome.values > 0].min()
        upper = np.where(is_at_zero, dist.to_scores(np.full(len(outcome), first)), upper)
    entry = None if outcome.entry is None else np.minimum(dist.to_scores(outcome.entry), lower)
    return Outcome.unchecked(lower, upper, entry)


@np.errstate(invalid="ignore")
def given_entry(ranges: Outcome) -> Outcome:
    """The same ranges, as scores under each row's forecast given its survival to entry."""
    if ranges.entry is None:
        return ranges
    log_ratios = log_ndtr(-np.array([ranges.lower, ranges.upper])) - log_ndtr(-ranges.entry)
    lower, upper = -ndtri_exp(np.where(np.isnan(log_ratios), -np.inf, log_ratios))
    return Outcome.unchecked(lower, upper)


def even_shares(count: int, start: float = 0.5) -> Array:
    """Numbers in (0, 1) of which any run is evenly spread, so they add little noise to a mean."""
    return (start + _GOLDEN * np.arange(count)) % 1


@np.errstate(divide="ignore", invalid="ignore")
def draw_scores(ranges: Outcome, forecast: ScoreMap, shares: Array) -> Array:
    """A score for each row, `shares` of the way through what `forecast` leaves open of it.

    A row that entered late says nothing of the scores before its entry. So with the forecast's
    probability of those, it stands for a row that never entered, and gets one of them.
    """
    missed = 0.0 if ranges.entry is None else ndtr(forecast.forward(ranges.entry))
    within = np.where(shares > missed, (shares - missed) / (1 - missed), 0.5)
    between = score_between(forecast.forward(ranges.lower), forecast.forward(ranges.upper), within)
    drawn = forecast.backward(between).clip(ranges.lower, ranges.upper)
    if ranges.entry is None:
        return drawn
    return np.where(shares > missed, drawn, forecast.backward(ndtri(shares)))


def pooled_estimate(ranges: Outcome, weights: Array) -> ScoreMap:
    """The one distribution of all the rows' scores.

    It is Kaplan and Meier's for right-censored rows and late entry. Ranges with an upper end are
    drawn under the estimate and then count as exact, in turn: Turnbull's self-consistency.
    """
    is_event = ranges.upper < np.inf
    entry = np.full(len(ranges), -np.inf) if ranges.entry is None else ranges.entry
    closed = np.flatnonzero(ranges.is_censored & is_event)
    closed = closed[np.lexsort([ranges.lower[closed], ranges.upper[closed]])]
    brackets = Outcome.unchecked(ranges.lower[closed], ranges.upper[closed])
    estimate, scores = ScoreMap(np.asarray, np.asarray), ranges.lower.copy()
    for _ in range(_ROUNDS if len(closed) else 1):
        scores[closed] = draw_scores(brackets, estimate, even_shares(len(closed)))
        estimate = _product_limit(scores, is_event, entry, weights)
    return estimate


@np.errstate(divide="ignore")
def _product_limit(scores: Array, is_event: Array, entry: Array, weights: Array) -> ScoreMap:
    """With a Dirichlet prior on the standard normal (Susarla and Van Ryzin, 1976).

    Wherever no row is at risk, the estimate therefore has the base's own hazard.
    """
    points = np.concatenate([scores, entry, [0]])
    points = points[np.isfinite(points)]
    grid = np.unique(np.concatenate([points, _GRID, points.min() + _GRID, points.max() + _GRID]))

    def weight_from(values: Array, chosen: Array) -> Array:
        """The weight of the rows whose value is at least each point of the grid."""
        totals = np.bincount(grid.searchsorted(values, "right"), chosen, len(grid) + 1)
        return totals[::-1].cumsum()[::-1][1:]

    # An event at the very moment of entry counts as at risk.
    entry = np.where(is_event & (entry == scores), -np.inf, entry)
    at_risk = (weight_from(scores, weights) - weight_from(entry, weights)).clip(0)
    events = -np.diff(weight_from(scores, weights * is_event), append=0)
    prior = np.log(_PRIOR_ROWS * (weights @ weights) / weights.sum())
    prior = prior + log_ndtr(-np.append(-np.inf, grid))
    before = np.logaddexp(prior[:-1], np.log(at_risk))
    after = np.logaddexp(prior[1:], np.log((at_risk - events).clip(0)))
    # Rounding must not leave a step without hazard, whose score at the start would be infinite.
    log_survival = np.minimum(after - before, -np.finfo(float).tiny).cumsum()
    corrected = -ndtri_exp(log_survival)
    return ScoreMap(
        lambda z: np.interp(z, grid, corrected, -np.inf, np.inf),
        lambda z: np.interp(z, corrected, grid),
    )


@np.errstate(invalid="ignore")
def log_likelihood(ranges: Outcome, log_density: Array) -> Array:
    """Each row's, from the forecast's own scores of its range and its density at an exact y."""
    found = np.where(ranges.is_censored, log_normal_mass(ranges.lower, ranges.upper), log_density)
    if ranges.entry is None:
        return found
    return np.where(found > -np.inf, found - log_ndtr(-ranges.entry), found)
