"""Exponential tilting: the least change of probabilities that gives a wanted mean.

It shifts a normal, reweighs two humps, and for a skewed amount changes little but the far tail.
It is worked out once, for the typical shape of the forecasts, and each row picks its strength.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.records import read_only
from quantrecal.sample.splits import evenly_spaced

#: Each is about the number of sds by which the tilt would move a normal.
STRENGTHS = read_only(np.sinh(np.linspace(-4, 4, 25)) / 10)
#: In normal scores: the cells whose probabilities are reweighed.
_EDGES = np.linspace(-7, 7, 57)
_MIDDLES = (_EDGES[1:] + _EDGES[:-1]) / 2
_MASSES = abs(np.diff(ndtr(-abs(_EDGES))))
#: No cell's log probability falls further than this, so the scores stay finite and distinct.
_DEEPEST_FALL = 30.0
#: Enough forecasts to show their typical shape.
PROBES = 50


def tilted_scores(forecast: Warped, size: float) -> Array:
    """Which normal score each tilt moves to each of the levels, as (levels, `STRENGTHS`).

    `size` is the effective number of calibration rows.
    """
    shape, capped = _typical_shape(forecast[evenly_spaced(len(forecast), PROBES)], size)
    # Beyond what the rows could have shown, a tail that gains keeps its shape. One that loses is
    # tempered from its far end, which is where an exploding mean comes from.
    strengths = STRENGTHS[:, None]
    exponents = np.minimum(strengths * shape, strengths * capped)
    exponents -= exponents.max(axis=1, keepdims=True)
    masses = _MASSES * np.exp(exponents.clip(min=-_DEEPEST_FALL))
    masses /= masses.sum(axis=1, keepdims=True)
    below, above = masses.cumsum(axis=1)[:, :-1], masses[:, ::-1].cumsum(axis=1)[:, -2::-1]
    moved = np.where(below < above, 1, -1) * ndtri(np.minimum(below, above))
    levels, edges = forecast.levels, _EDGES[1:-1]
    return np.column_stack([levels + np.interp(levels, new, edges - new) for new in moved])


def _typical_shape(forecast: Warped, size: float) -> Array:
    """The mean of the standardised quantiles in each cell, and the same without the far tails."""
    seen = -ndtri(0.5 / (size + 1))
    scores = np.array([_MIDDLES.clip(-forecast.reach, forecast.reach), _MIDDLES.clip(-seen, seen)])
    quantiles = forecast.from_scores(scores[..., None])
    quantiles = quantiles - _MASSES @ quantiles[1]
    sds = np.sqrt(_MASSES @ np.square(quantiles[1]))
    varies = (sds > 0) & np.isfinite(quantiles).all(axis=(0, 1))
    return (quantiles[..., varies] / sds[varies]).mean(axis=2) if varies.any() else scores
