"""Choose the number of neighbours by the loss on rows that are left out."""

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.neighbors.rule import Rule, knot_levels
from quantrecal.sample.calibration import Sample
from quantrecal.sample.precision import standard_error
from quantrecal.sample.splits import Folds, evenly_spaced

#: Fewer neighbours give no usable tails, and more give no better ones.
_FEWEST, _MOST = 25, 16_000
#: Enough left-out rows to compare corrections on, however many there are in all.
VALIDATION_ROWS = 2000


def pinball_loss(scores: Array, levels: Array, knots: Array) -> Array:
    """Each row's pinball loss at the inner `levels`, in normal scores.

    The levels are evenly spaced in normal scores, so the tails weigh more than in the CRPS.
    """
    errors = scores - knots[1:-1]
    linear = np.einsum("l,lr->r", ndtr(levels[1:-1]), errors)
    return (linear - errors.clip(max=0, out=errors).sum(axis=0)) / len(errors)


class LeftOut:
    """Neighbourhoods of calibration rows that lack the row itself, and all that depend on it.

    The rows come in order of `scores`.
    """

    def __init__(
        self, points: Array, scores: Array, rows: Sample, power: int, n_jobs: int | None
    ) -> None:
        from quantrecal.neighbors.engine import Engine

        self.points, self.scores, self.rows = points, scores, rows
        self.power, self.n_jobs = power, n_jobs
        self.folds = None if rows.clusters is None else Folds.deal(rows)
        known: list[slice] | list[Array] = [slice(None)]
        if self.folds is not None:
            known = [self.folds.training(fold) for fold in range(len(self.folds))]
        self.engines = [Engine(points[each], scores[each], rows.weights[each]) for each in known]

    def knots(self, chosen: Array, count: int, levels: Array) -> Array:
        """For the rows at the positions `chosen`, as (levels, chosen)."""
        if self.folds is None:
            rule = Rule(count, 0.0, self.power)
            return self.engines[0].knots(self.points[chosen], rule, levels, self.n_jobs, chosen)
        knots = np.empty((len(levels), len(chosen)))
        for fold, engine in enumerate(self.engines):
            own = self.folds.labels[chosen] == fold
            # The same share of fewer rows reaches as far.
            rule = Rule(max(1, count * len(engine.scores) // len(self.scores)), 0.0, self.power)
            knots[:, own] = engine.knots(self.points[chosen[own]], rule, levels, self.n_jobs)
        return knots

    def best_count(self) -> int:
        """The largest count whose loss is within half a standard error of the least."""
        rows = self.rows
        if len(rows) < 2 * _FEWEST:
            return len(rows)
        most = min(len(rows), _MOST)
        counts = np.geomspace(_FEWEST, most, 1 + round(np.log2(most / _FEWEST))).round().astype(int)
        chosen, levels = evenly_spaced(len(rows), VALIDATION_ROWS), knot_levels(_FEWEST)
        losses = np.empty((len(counts), len(chosen)))
        for i, count in enumerate(counts.tolist()):
            losses[i] = pinball_loss(self.scores[chosen], levels, self.knots(chosen, count, levels))
        weights = rows.weights[chosen]
        excess = losses - losses[(losses @ weights).argmin()]
        error = standard_error(
            excess, weights, None if rows.clusters is None else rows.clusters[chosen]
        )
        return int(counts[excess @ weights / weights.sum() <= 0.5 * error].max())
