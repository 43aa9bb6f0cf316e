"""Choose how closely the knots lie, from how sharply the pooled scores bend."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.records import read_only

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
    size, fineness = pooled.size, 1
    pieces = _pieces(rows, size, fineness)
    while fineness < _FINEST and pieces.can_be_halved and _bends_sharply(pooled, pieces):
        fineness *= 2
        pieces = _pieces(rows, size, fineness)
    return pieces.levels


class _Pieces(NamedTuple):
    levels: Array
    can_be_halved: bool
    #: The probabilities at the pieces' ends and middles, and by how much a middle's may be off.
    ends: Array
    middles: Array
    allowed: Array


@lru_cache(maxsize=64)
def _pieces(rows: float, size: float, fineness: int) -> _Pieces:
    levels = read_only(knot_levels(rows, fineness))
    central_rows = rows * _PEAK_DENSITY * (levels[1] - levels[0])
    ends, middles = ndtr(levels[1:-1]), ndtr((levels[1:-2] + levels[2:-1]) / 2)
    masses = np.diff(ends)
    allowed = np.maximum(_SHARP_SHARE * masses, _SHARP_ERRORS * np.sqrt(masses / (4 * size)))
    return _Pieces(levels, central_rows >= 2 * _FEWEST_IN_A_PIECE, ends, middles, allowed)


def _bends_sharply(pooled: Ecdf, pieces: _Pieces) -> bool:
    knots = pooled.quantiles(pieces.ends)
    misplaced = pooled.cdf((knots[1:] + knots[:-1]) / 2) - pieces.middles
    return bool((abs(misplaced) > pieces.allowed).any())
