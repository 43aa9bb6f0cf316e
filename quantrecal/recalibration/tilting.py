"""Exponential tilting: the least change of probabilities that gives a wanted mean.

It shifts a normal, reweighs two humps, and for a skewed amount changes little but the far tail.
One tilt of the normal scores serves all rows, so it moves the knots' levels and not the knots.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.neighbors.rule import END_OF_95

#: In normal scores: the cells on which a tilt is worked out. The 95% interval ends at two edges.
_EDGES = END_OF_95 / 20 * np.arange(-60, 61)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_MASSES = np.diff(ndtr(_EDGES))
#: No cell's log probability falls further than this, so the levels stay finite and distinct.
_DEEPEST_FALL = 30.0
#: In the forecast's own sds. A normal that is moved this far still covers 92% for 95%.
_FURTHEST_MOVE = 0.5
#: Stands in for a quantile that overflows.
_LARGEST = 1e150


class Tilt(NamedTuple):
    #: A label for each cell. The cells of one label keep their total probability.
    parts: Array
    #: The limit of its strength, which is about the sd by which it would move a normal.
    strongest: float


#: Keeps the ends of the 95% interval. Beyond a slight change that would distort the rest.
WITHIN_PARTS = Tilt(np.digitize(_MIDDLES, [-END_OF_95, END_OF_95]), strongest=0.15)
FREE = Tilt(np.zeros(len(_MIDDLES), np.intp), strongest=3.0)


def tilted_levels(forecast: Warped, weights: Array, gain: float, size: float, tilt: Tilt) -> Array:
    """New levels for the knots of `forecast`, which raise its average mean by up to `gain`.

    `size` is the effective number of calibration rows. A forecast that is too narrow to hold the
    wanted mean keeps its levels. That is so where y is nearly always one value: the total rests on
    outcomes that the knots do not show, and a tilt would only move the forecast off that value.
    """
    profile = _average_quantiles(forecast, weights)
    seen = -ndtri(0.5 / (size + 1))
    capped = np.interp(_MIDDLES.clip(-seen, seen), _MIDDLES, profile)
    if np.ptp(capped) == 0 or abs(gain) > _FURTHEST_MOVE * _sd(profile):
        return forecast.levels
    # Beyond what the rows could have shown, a tail that gains keeps its shape. One that loses is
    # tempered from its far end, which is where an exploding mean comes from.
    statistic = np.minimum(profile, capped) if gain > 0 else np.maximum(profile, capped)
    statistic = (statistic - _MASSES @ capped) / _sd(capped)

    def average(strength: float) -> float:
        levels = _tilt(forecast.levels, strength * statistic, tilt.parts)
        scores = _MIDDLES.clip(-forecast.reach, forecast.reach)
        scores += np.interp(scores, levels, forecast.levels - levels)
        return float(_MASSES @ np.interp(scores, _MIDDLES, profile))

    wanted, strength = average(0) + gain, np.sign(gain) * tilt.strongest
    if (average(strength) - wanted) * gain > 0:
        strength = brentq(lambda trial: average(trial) - wanted, 0, strength)
    return _tilt(forecast.levels, strength * statistic, tilt.parts)


def _sd(quantiles: Array) -> float:
    """That of a distribution with these `quantiles` at the cells' middles."""
    return float(np.sqrt(_MASSES @ (quantiles - _MASSES @ quantiles) ** 2))


@np.errstate(over="ignore")
def _average_quantiles(forecast: Warped, weights: Array) -> Array:
    total = np.zeros(len(_MIDDLES))
    for rows in row_blocks(len(forecast), len(_MIDDLES)):
        quantiles = forecast.block(rows).from_scores(_MIDDLES[:, None])
        total += (quantiles * weights[rows]).sum(axis=1)
    return (total / weights.sum()).clip(-_LARGEST, _LARGEST)


def _tilt(levels: Array, exponents: Array, parts: Array) -> Array:
    """Where `levels` go when each cell's probability is multiplied by exp(exponent)."""
    masses = _MASSES * np.exp(np.maximum(exponents - exponents.max(), -_DEEPEST_FALL))
    masses *= (np.bincount(parts, _MASSES) / np.bincount(parts, masses))[parts]
    below, above = masses.cumsum()[:-1], masses[::-1].cumsum()[-2::-1]
    moved = np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))
    return levels + np.interp(levels, _EDGES[1:-1], moved - _EDGES[1:-1])
