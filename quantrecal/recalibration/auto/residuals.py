"""Learn the distribution of a candidate's residuals: one for all rows, or each row's own."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.neighbors.rule import KERNEL_POWERS
from quantrecal.recalibration.neighbor_count import LeftOut
from quantrecal.recalibration.pooling import pooled_quantiles
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.calibration import Sample
from quantrecal.sample.splits import Folds

_POWER = KERNEL_POWERS["epanechnikov"]


def learn_residuals(
    candidate: Candidate, rows: ScoredSample, levels: Array, n_jobs: int | None, fewest: int
) -> tuple[Array | Neighbors, Array]:
    """A model of the residuals, and the knots that the candidate gives each row when left out.

    A local model looks at `fewest` neighbours or more.
    """
    residuals = (rows.scores - candidate.location) / candidate.scale
    model: Array | Neighbors
    if candidate.points is None:
        model, knots = _pooled(residuals, rows, levels)
    else:
        model, knots = _local(residuals, candidate.points, rows, levels, n_jobs, fewest)
    return model, candidate.location + candidate.scale * knots


def _pooled(residuals: Array, rows: Sample, levels: Array) -> tuple[Array, Array]:
    folds = Folds.deal(rows)

    def without(fold: int, _: Array) -> Array:
        train = folds.training(fold)
        return pooled_quantiles(residuals[train], rows.weights[train], levels)

    return pooled_quantiles(residuals, rows.weights, levels), folds.predict(without)


def _local(
    residuals: Array, points: Array, rows: Sample, levels: Array, n_jobs: int | None, fewest: int
) -> tuple[Neighbors, Array]:
    order = residuals.argsort(kind="stable")
    points, residuals, rows = points[order], residuals[order], rows[order]
    left_out = LeftOut(points, residuals, rows, _POWER, n_jobs)
    count = left_out.best_count(fewest)
    model = Neighbors(points, residuals, rows.weights, count, 0.0, _POWER)
    return model, left_out.knots(np.argsort(order), count, levels)
