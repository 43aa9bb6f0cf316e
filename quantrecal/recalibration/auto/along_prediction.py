"""Learn the local method along the base's own prediction, which cannot memorise a unit."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from quantrecal.checks import Array
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.neighbors.rule import KERNEL_POWERS
from quantrecal.recalibration.neighbor_count import LeftOut, pinball_loss
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.labels import Labels
from quantrecal.sample.splits import FEWEST_CLUSTERS

_POWER = KERNEL_POWERS["epanechnikov"]
#: The ranks at which its knots are kept. They are finer than any neighbourhood.
_GRID = np.linspace(0, 1, 65, dtype=np.float32)[:, None]
#: A neighbourhood holds this share of the rows, or at least this many. Choosing its size by
#: cross-validation is too noisy where the units are few.
_SHARE, _FEWEST = 0.2, 30
#: Cells of near rows stand in for groups that nobody declared.
_CELLS = 40


class AlongPrediction(NamedTuple):
    #: The knots at evenly spaced ranks from 0 to 1, as (levels, ranks).
    table: Array
    #: Each row's knots when its cell is left out.
    knots: Array


def learn_along_prediction(
    ranks: Array, rows: ScoredSample, points: Array, levels: Array, n_jobs: int | None
) -> AlongPrediction:
    """`ranks` are the predictions', and near `points` may be twins. A better base is kept."""
    order = rows.scores.argsort(kind="stable")
    cells, ranks = _in_cells(rows, points)[order], ranks[order, None].astype(np.float32)
    count = min(max(int(_SHARE * len(rows)), _FEWEST), len(rows))
    left_out = LeftOut(ranks, cells.scores, cells, _POWER, n_jobs)
    knots, base = left_out.knots(order.argsort(), count, levels), levels[:, None]
    gains = pinball_loss(rows.scores, levels, base) - pinball_loss(rows.scores, levels, knots)
    if gains @ rows.weights <= 0:
        return AlongPrediction(base.repeat(2, axis=1), base)
    model = Neighbors(ranks, cells.scores, cells.weights, count, 0.0, _POWER)
    return AlongPrediction(model.knots(_GRID, levels), knots)


def _in_cells(rows: ScoredSample, points: Array) -> ScoredSample:
    """The rows in groups by the nearest of a few of them, as in spatial cross-validation."""
    distinct = np.unique(points, axis=0)
    if rows.clusters is not None or len(distinct) < FEWEST_CLUSTERS:
        return rows
    centres = np.random.default_rng(0).permutation(distinct)[:_CELLS]
    return rows.relabelled(groups=Labels(cKDTree(centres).query(points)[1], ()))
