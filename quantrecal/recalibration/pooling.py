"""The quantiles of all the rows together."""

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
    """`global_knots`, widened for what dependent rows leave unknown about a new one."""
    if rows.clusters is None:
        return global_knots(values, rows.weights, levels)
    sizes = rows.dependence.with_scores(values).sizes()
    return _widened(values, rows.weights, sizes, levels)


def widening_factor(rows: ScoredSample, some: Array) -> float:
    """How much wider than their own 95% interval that for a new row is, given `some` rows."""
    picked = np.zeros(len(rows))
    picked[some] = rows.weights[some]
    scores, weights = rows.scores[some], rows.weights[some]
    own = np.ptp(global_knots(scores, weights, _INTERVAL))
    wider = np.ptp(_widened(scores, weights, rows.dependence.sizes(picked), _INTERVAL))
    return float(wider / own) if own > 0 else 1.0


def learn_global_map(rows: ScoredSample) -> GlobalMap:
    levels = resolving_levels(rows.ecdf, rows.effective_size)
    return GlobalMap(levels, predictive_quantiles(rows.scores, rows, levels))


def _widened(values: Array, weights: Array, sizes: Sizes, levels: Array) -> Array:
    """The quantiles of the values plus normal noise, whose variance is Student's allowance.

    Noise also gives tails to a few tight clusters, which show none. Where the base's own quantile
    lies further out still, and so few rows cannot rule it out, it is kept.
    """
    low, median, high = global_knots(values, weights, _INTERVAL)[:, 0]
    variance = float(np.cov(values.clip(low, high), aweights=weights, ddof=0))
    rows = effective_size(weights)
    deviations = global_knots(values, weights, levels)[:, 0] - median

    def quantiles(score: float, fewest: float) -> Array:
        def allowance(centre: float, spread: float) -> float:
            centre, spread = max(centre, fewest), max(spread, fewest)
            return student_ratio(spread, score) ** 2 * (centre + 1) / (centre - 1)

        noise = variance * max(allowance(*sizes) / allowance(rows, rows) - 1, 0)
        return median + np.sign(levels) * np.sqrt(deviations**2 + noise * levels**2)

    needed, plausible = quantiles(_INTERVAL[-1], _FEWEST_ROWS), quantiles(TYPICAL_CRITICAL, 2)
    return np.median([needed, levels, plausible], axis=0)[:, None]
