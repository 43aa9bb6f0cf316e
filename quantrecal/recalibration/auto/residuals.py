"""Learn the distribution of a candidate's residuals: one for all rows, or each row's own."""

from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.neighbors.rule import KERNEL_POWERS
from quantrecal.recalibration.neighbor_count import LeftOut
from quantrecal.recalibration.pooling import global_knots
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.calibration import Sample
from quantrecal.sample.splits import Folds

_POWER = KERNEL_POWERS["epanechnikov"]
#: The points at which a local model's quantiles are kept. They are finer than any neighbourhood.
_GRID = np.linspace(0, 1, 65, dtype=np.float32)[:, None]


class Proposal(NamedTuple):
    """A candidate, ready to be judged."""

    #: As a `Part` holds them.
    residuals: Array | None
    #: What it gives each row when that is left out.
    knots: Array
    #: How many rows it looks at, if it is local.
    neighbours: int | None = None


def propose(
    candidate: Candidate, rows: ScoredSample, levels: Array, n_jobs: int | None, fewest: int = 0
) -> Proposal:
    """A local candidate's points are ranks, and it looks at `fewest` neighbours or more."""
    residuals = (rows.scores - candidate.location) / candidate.scale
    if candidate.points is None:
        found = _pooled(residuals, rows, levels)
    else:
        found = _local(residuals, candidate.points, rows, levels, n_jobs, fewest)
    return found._replace(knots=candidate.location + candidate.scale * found.knots)


def _pooled(residuals: Array, rows: Sample, levels: Array) -> Proposal:
    folds = Folds.deal(rows)

    def without(fold: int, _: Array) -> Array:
        train = folds.training(fold)
        return global_knots(residuals[train], rows.weights[train], levels)

    return Proposal(global_knots(residuals, rows.weights, levels), folds.predict(without))


def _local(
    residuals: Array, points: Array, rows: Sample, levels: Array, n_jobs: int | None, fewest: int
) -> Proposal:
    order = residuals.argsort(kind="stable")
    points, residuals, rows = points[order], residuals[order], rows[order]
    left_out = LeftOut(points, residuals, rows, _POWER, n_jobs)
    count = left_out.best_count(fewest)
    model = Neighbors(points, residuals, rows.weights, count, 0.0, _POWER)
    knots = left_out.knots(np.argsort(order), count, levels)
    return Proposal(model.knots(_GRID, levels), knots, count)
