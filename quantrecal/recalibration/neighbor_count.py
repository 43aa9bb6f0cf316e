"""Choose the number of neighbours by leave-one-out loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.neighbors.rule import Rule, knot_levels

if TYPE_CHECKING:
    from quantrecal.neighbors.engine import Engine

_FEWEST, _MOST = 25, 16_000
#: Enough left-out rows to rank the counts, however many there are in all.
_JUDGES = 2000


def pinball_loss(scores: Array, levels: Array, knots: Array) -> Array:
    """Each row's pinball loss at the inner `levels`, in normal scores.

    The levels are evenly spaced in normal scores, so the tails weigh more than in the CRPS.
    """
    errors = scores - knots[1:-1]
    return (errors * (ndtr(levels[1:-1, None]) - (errors < 0))).mean(axis=0)


def choose_neighbors(engine: Engine, weights: Array, power: int, n_jobs: Any) -> int:
    """The largest count whose loss is within half a standard error of the least."""
    rows = len(engine.scores)
    if rows < 2 * _FEWEST:
        return rows
    most = min(rows, _MOST)
    counts = np.geomspace(_FEWEST, most, 1 + round(np.log2(most / _FEWEST))).round().astype(int)
    # The rows are in order of score, so evenly spaced ones are a stratified sample.
    judges = ((np.arange(min(rows, _JUDGES)) + 0.5) * max(1, rows / _JUDGES)).astype(np.intp)
    levels, share = knot_levels(_FEWEST), weights[judges] / weights[judges].sum()
    losses = np.empty((len(counts), len(judges)))
    for i, count in enumerate(counts.tolist()):
        knots = engine.knots(engine.points[judges], Rule(count, 0.0, power), levels, n_jobs, judges)
        losses[i] = pinball_loss(engine.scores[judges], levels, knots)
    excess = losses - losses[(losses @ share).argmin()]
    mean = excess @ share
    error = np.sqrt(np.square(excess - mean[:, None]) @ np.square(share))
    return int(counts[mean <= 0.5 * error].max())
