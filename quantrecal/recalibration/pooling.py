"""The quantiles of all the rows together."""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from quantrecal.checks import Array
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.dependence.model import TYPICAL_CRITICAL, Sizes, student_ratio
from quantrecal.recalibration.ecdf import in_order
from quantrecal.recalibration.resolution import resolving_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size

#: The ends and the middle of the 95% interval, as normal scores.
_INTERVAL = ndtri([0.025, 0.5, 0.975])
#: Student's allowance for fewer rows than this explodes on a log scale. Only the base can add more.
_FEWEST_ROWS = 6


def global_knots(values: Array, weights: Array, levels: Array) -> Array:
    """Knots of shape (levels, 1), for `values` in any order."""
    from quantrecal.neighbors.engine import pooled_knots

    return pooled_knots(*in_order(values, weights), levels)


def predictive_quantiles(values: Array, rows: ScoredSample, levels: Array) -> Array:
    """`global_knots`, widened for what dependent rows leave unknown about a new one.

    They become those of the values plus normal noise, whose variance is Student's allowance. That
    also gives tails to a few tight clusters, which show none. Where the base's own quantile lies
    further out still, and so few rows cannot rule it out, it is kept.
    """
    knots = global_knots(values, rows.weights, levels)
    if rows.clusters is None:
        return knots
    dependence, count = rows.dependence.with_scores(values), effective_size(rows.weights)
    median, variance = _median_and_variance(values, rows.weights)
    levels = levels[:, None]

    def with_noise(allowance: float) -> Array:
        squares = np.square(knots - median) + allowance * variance * levels**2
        return median + np.sign(levels) * np.sqrt(squares)

    needed = with_noise(_allowance(dependence.sizes(), count, _INTERVAL[-1], _FEWEST_ROWS))
    plausible = with_noise(_allowance(dependence.sizes(cautious=True), count, TYPICAL_CRITICAL))
    return np.median([needed, levels, plausible], axis=0)


def widening_factor(rows: ScoredSample, neighbourhoods: Iterable[Array]) -> float:
    """By how much such noise widens the 95% interval of a typical one of the `neighbourhoods`."""
    variance = _median_and_variance(rows.scores, rows.weights)[1]
    factors = []
    for near in neighbourhoods:
        weights = rows.weights[near]
        sizes = rows.dependence.sizes(np.bincount(near, weights, len(rows)), cautious=True)
        noise = variance * _allowance(sizes, effective_size(weights), _INTERVAL[-1])
        own_sd = np.ptp(global_knots(rows.scores[near], weights, _INTERVAL)) / np.ptp(_INTERVAL)
        factors.append(np.sqrt(1 + noise / own_sd**2) if own_sd > 0 else 1)
    return float(np.median(factors))


def learn_global_map(rows: ScoredSample) -> GlobalMap:
    levels = resolving_levels(rows.ecdf, rows.effective_size)
    return GlobalMap(levels, predictive_quantiles(rows.scores, rows, levels))


def _median_and_variance(values: Array, weights: Array) -> tuple[float, float]:
    low, median, high = global_knots(values, weights, _INTERVAL)[:, 0]
    return median, float(np.cov(values.clip(low, high), aweights=weights, ddof=0))


def _allowance(sizes: Sizes, rows: float, score: float, fewest: float = 2) -> float:
    """The share of variance that Student's prediction interval adds for the rows' dependence.

    It is that of the interval out to a normal `score`. No size counts as less than `fewest`.
    """

    def squared_width(centre: float, spread: float) -> float:
        centre, spread = max(centre, fewest), max(spread, fewest)
        return student_ratio(spread, score) ** 2 * (centre + 1) / (centre - 1)

    return max(squared_width(*sizes) / squared_width(rows, rows) - 1, 0)
