"""Choose how closely the knots lie, from how sharply the pooled scores bend."""

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.ecdf import Ecdf

#: A piece bends sharply if a straight line misplaces this share of its rows, by this many
#: standard errors.
_SHARP_SHARE, _SHARP_ERRORS = 0.15, 3.5
#: Knots come at most this many times closer, and keep this many rows to a central piece.
_FINEST, _FEWEST_IN_A_PIECE = 4, 10
_PEAK_DENSITY = (2 * np.pi) ** -0.5


def resolving_levels(pooled: Ecdf, rows: float) -> Array:
    """`knot_levels(rows)`, set closer where lines between them cannot follow the pooled values.

    That is so beside an atom, or between two humps.
    """
    levels, fineness = knot_levels(rows), 1
    central_rows = rows * _PEAK_DENSITY * (levels[1] - levels[0])
    finest = min(_FINEST, central_rows / _FEWEST_IN_A_PIECE)
    while 2 * fineness <= finest and _bends_sharply(pooled, levels[1:-1]):
        fineness *= 2
        levels = knot_levels(rows, fineness)
    return levels


def _bends_sharply(pooled: Ecdf, levels: Array) -> bool:
    probs = ndtr(levels)
    knots, masses = pooled.quantiles(probs), probs[1:] - probs[:-1]
    misplaced = pooled.cdf((knots[1:] + knots[:-1]) / 2) - ndtr((levels[1:] + levels[:-1]) / 2)
    noise = np.sqrt(masses / (4 * pooled.size))
    return bool((abs(misplaced) > np.maximum(_SHARP_SHARE * masses, _SHARP_ERRORS * noise)).any())
