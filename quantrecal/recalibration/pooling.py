"""The quantiles of all the rows together."""

from quantrecal.checks import Array
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.warped import widened
from quantrecal.recalibration.ecdf import in_order
from quantrecal.recalibration.resolution import resolving_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.calibration import Sample
from quantrecal.sample.precision import Likeness


def global_knots(values: Array, weights: Array, levels: Array) -> Array:
    """Knots of shape (levels, 1), for `values` in any order."""
    from quantrecal.neighbors.engine import pooled_knots

    return pooled_knots(*in_order(values, weights), levels)


def predictive_quantiles(values: Array, rows: Sample, levels: Array) -> Array:
    """`global_knots`, widened for what dependent rows leave unknown about a new one."""
    knots = global_knots(values, rows.weights, levels)
    if rows.clusters is None:
        return knots
    likeness = Likeness.measure(values, rows.clusters)
    widening = likeness.widening(values, rows.weights, rows.clusters)
    return widened(knots, widening * likeness.taper(levels, rows.weights, rows.clusters)[:, None])


def learn_global_map(rows: ScoredSample) -> GlobalMap:
    levels = resolving_levels(rows.ecdf, rows.effective_size)
    return GlobalMap(levels, predictive_quantiles(rows.scores, rows, levels))
