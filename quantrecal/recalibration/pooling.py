"""The quantiles of all the rows together."""

from quantrecal.checks import Array
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size


def pooled_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Knots of shape (levels, 1), for `values` in any order."""
    from quantrecal.neighbors.engine import pooled_knots

    order = values.argsort(kind="stable")
    return pooled_knots(values[order], weights[order], levels)


def learn_global_map(rows: ScoredSample) -> GlobalMap:
    levels = knot_levels(effective_size(rows.weights))
    return GlobalMap(levels, pooled_quantiles(rows.scores, rows.weights, levels))
