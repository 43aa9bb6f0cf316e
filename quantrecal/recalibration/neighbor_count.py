"""Choose the number of neighbours by leave-one-out loss."""

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.neighbors.rule import Rule, knot_levels
from quantrecal.sample.calibration import Sample
from quantrecal.sample.precision import standard_error
from quantrecal.sample.splits import evenly_spaced

#: Fewer neighbours give no usable tails, and more give no better ones.
_FEWEST, _MOST = 25, 16_000
#: Enough left-out rows to rank the counts, however many there are in all.
_JUDGES = 2000


def pinball_loss(scores: Array, levels: Array, knots: Array) -> Array:
    """Each row's pinball loss at the inner `levels`, in normal scores.

    The levels are evenly spaced in normal scores, so the tails weigh more than in the CRPS.
    """
    errors = scores - knots[1:-1]
    return (errors * (ndtr(levels[1:-1, None]) - (errors < 0))).mean(axis=0)


def choose_count(points: Array, scores: Array, rows: Sample, power: int, n_jobs: int | None) -> int:
    """The largest count whose loss is within half a standard error of the least.

    The rows come in order of `scores`.
    """
    from quantrecal.neighbors.engine import Engine

    if len(rows) < 2 * _FEWEST:
        return len(rows)
    most = min(len(rows), _MOST)
    counts = np.geomspace(_FEWEST, most, 1 + round(np.log2(most / _FEWEST))).round().astype(int)
    engine, levels = Engine(points, scores, rows.weights), knot_levels(_FEWEST)
    judges = evenly_spaced(len(rows), _JUDGES)
    losses = np.empty((len(counts), len(judges)))
    for i, count in enumerate(counts.tolist()):
        knots = engine.knots(points[judges], Rule(count, 0.0, power), levels, n_jobs, judges)
        losses[i] = pinball_loss(scores[judges], levels, knots)
    weights = rows.weights[judges]
    excess = losses - losses[(losses @ weights).argmin()]
    close = excess @ weights / weights.sum() <= 0.5 * standard_error(excess, weights)
    return int(counts[close].max())
