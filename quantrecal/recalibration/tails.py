"""Estimate how much heavier than a normal's each tail of the scores is.

In the model, a quantile's slope in the normal score grows as p^(−index), where p is the probability
beyond it. So index 0 is a normal tail, and any other is a Pareto tail of that extreme value index.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.refined import Refined
from quantrecal.corrections.warped import USUAL_REACH, Warped
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.recalibration.scoring import ScoredSample

#: A tail is measured at this many ranks, in geometric progression.
_RANKS = 6
#: The most extreme row may be an outlier, so it is not used.
_FIRST_RANK = 2
#: The last rank is the lesser of this share of n and this multiple of √n.
_MOST_SHARE, _MOST_ROOTS = 0.3, 4
#: Fewer effective rows say nothing of a tail's shape.
_FEWEST_ROWS = 50
#: An index within this many standard errors of 0 is taken as 0, and a larger one is shrunk.
_LEAST_ERRORS = 1.3
#: At index 1 there is no mean, and close to it the mean is all extrapolation.
_HEAVIEST = 0.6
#: A gap between tied values counts as this share of the innermost gap, so its log is finite.
_LEAST_GAP = 0.05

#: In normal scores: about the span over which the knots measure the slope of their linear tails.
_SLOPE_SPAN = 1.5
#: In normal scores: the longest step between the knots of a heavy tail.
_STEP = 0.5
#: A row's own scale in each tail runs from its median to this normal score.
_SCALE_SCORE = 1.3
#: With a heavy tail, moments reach at least as far as where this many rows would lie beyond.
_ROWS_BEYOND_REACH = 0.05


class Tails(NamedTuple):
    """The index of each tail."""

    lower: float = 0.0
    upper: float = 0.0


def learn_tails(correction: Correction, rows: ScoredSample, forecast: Warped) -> Refined | None:
    """`correction` with heavy tails, if the `rows` show any about their `forecast`."""
    residuals = rows.ecdf
    if forecast.knots.shape[1] > 1:
        # Pooled scores also look heavy-tailed where their scale differs from row to row.
        standard = _standardised(rows.scores, forecast)
        residuals = Ecdf.of(standard, rows.weights, rows.effective_size)
    tails = _measure_tails(residuals)
    if not any(tails):
        return None
    reach = max(USUAL_REACH, -float(ndtri(_ROWS_BEYOND_REACH / rows.effective_size)))
    levels, linear_levels = _with_tails(forecast.levels, tails, reach)
    return Refined(correction, linear_levels, levels, reach)


def _standardised(scores: Array, forecast: Warped) -> Array:
    """`scores`, free of each row's location and scale, so that their tails can be pooled."""
    low, median, high = forecast.unwarp(np.array([[-_SCALE_SCORE], [0], [_SCALE_SCORE]]))
    return (scores - median) / np.where(scores > median, high - median, median - low)


def _measure_tails(pooled: Ecdf) -> Tails:
    """Regress the log gaps between order statistics on −log p, and shrink towards the normal."""
    if pooled.size < _FEWEST_ROWS:
        return Tails()
    design = _design(round(pooled.size))
    quantiles = pooled.quantiles(design.probs)
    gaps = abs(quantiles[:, 1:] - quantiles[:, :-1])
    gaps = np.maximum(gaps, _LEAST_GAP * gaps[:, -1:] + 1e-300)
    lower, upper = ((np.log(gaps) - design.normal_logs) @ design.contrast).tolist()
    # Two tails that agree are twice the evidence.
    both = _shrunk((lower + upper) / 2, design.variance / 2)
    return Tails(*(max(_shrunk(own, design.variance), both) for own in (lower, upper)))


class _Design(NamedTuple):
    #: Where to read the quantiles, from each end inwards, as (2, ranks).
    probs: Array
    #: The log gaps that a normal sample is expected to have.
    normal_logs: Array
    #: Turns the excess of the log gaps into the index, which then has this variance.
    contrast: Array
    variance: float


@lru_cache(maxsize=64)
def _design(size: int) -> _Design:
    last_rank = min(_MOST_SHARE * size, _MOST_ROOTS * size**0.5)
    ranks = _FIRST_RANK * (last_rank / _FIRST_RANK) ** (np.arange(_RANKS) / (_RANKS - 1))
    beyond = (ranks - 0.5) / size
    # A gap over k rows is about Gamma(k): its log has variance 1/k, and is too low by 1/2k.
    counts = np.diff(ranks)
    normal_logs = np.log(np.diff(ndtri(beyond))) - 0.5 / counts
    depth = -np.log(beyond[1:] * beyond[:-1]) / 2
    depth -= counts @ depth / counts.sum()
    variance = float(1 / (counts @ depth**2))
    return _Design(np.array([beyond, 1 - beyond]), normal_logs, variance * counts * depth, variance)


def _shrunk(index: float, variance: float) -> float:
    """The positive-part James–Stein rule."""
    if index <= _LEAST_ERRORS * variance**0.5:
        return 0.0
    return min(index - _LEAST_ERRORS**2 * variance / index, _HEAVIEST)


def _with_tails(levels: Array, tails: Tails, extent: float) -> tuple[Array, Array]:
    """`levels`, carried on to ±`extent` in each heavy tail, after which it is linear again.

    The second array has the levels at which linear tails reach those same quantiles.
    """
    lower = _tail(-levels[1], levels[1] - levels[0], tails.lower, extent)
    upper = _tail(levels[-2], levels[-1] - levels[-2], tails.upper, extent)
    heavy, linear = np.hstack([-lower[:, ::-1], np.tile(levels[1:-1], (2, 1)), upper])
    return heavy, linear


def _tail(last_knot: float, last_gap: float, index: float, extent: float) -> Array:
    """One side of `_with_tails`, as (2, levels)."""
    if index == 0:
        return np.full((2, 1), last_knot + last_gap)
    levels = _steps(last_knot, extent)
    heavy = np.array([levels, _linear_levels(last_knot, levels, index)])
    return np.hstack([heavy, heavy[:, -1:] + last_gap])


def _steps(start: float, stop: float) -> Array:
    """Even steps after `start` that end at `stop`, or at least one step further."""
    length = max(stop - start, _STEP)
    count = np.ceil(length / _STEP)
    return start + length * np.arange(1, count + 1) / count


def _linear_levels(start: float, steps: Array, index: float) -> Array:
    """Where a tail that is linear from `start` on has a heavy tail's quantiles at `steps`."""
    measured = start - _SLOPE_SPAN * (np.arange(_RANKS) + 0.5) / _RANKS
    step = steps[0] - start
    slopes = ndtr(step / 2 - steps) ** -index / np.mean(ndtr(-measured) ** -index)
    return start + step * slopes.cumsum()
