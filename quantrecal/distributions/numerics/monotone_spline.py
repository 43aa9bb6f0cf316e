"""Increasing curves through each row's own knots, with an inverse in closed form."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array

#: Tied knots are moved apart by this share of their size, so that every piece rises.
_LEAST_STEP = 1e-12


class _Piece(NamedTuple):
    """The part of a curve between two knots, scaled to run from (0, 0) to (1, 1)."""

    x: Array
    y: Array
    width: Array
    height: Array
    first_slope: Array
    last_slope: Array

    def denominator(self, share: Array) -> Array:
        return 1 + (self.first_slope + self.last_slope - 2) * share * (1 - share)


class MonotoneSpline:
    """Rational quadratic splines (Gregory and Delbourgo, 1982), continued by straight lines.

    `x` and `y` are (knots, curves), and neither decreases down a column. In every method,
    `curves` gives the column for each position on the last axis of the values.
    """

    def __init__(self, x: Array, y: Array) -> None:
        self.x, self.y = _without_ties(x), _without_ties(y)
        widths = np.diff(self.x, axis=0)
        log_secants = np.log(np.diff(self.y, axis=0) / widths)
        # A knot's slope is a geometric mean of the two secants, with more weight on the shorter.
        weight = widths[1:] / (widths[1:] + widths[:-1])
        inner = weight * log_secants[:-1] + (1 - weight) * log_secants[1:]
        self.slopes = np.exp(np.concatenate([log_secants[:1], inner, log_secants[-1:]]))

    def __call__(self, x: Array, curves: Array) -> Array:
        piece = self._piece(self.x, x, curves)
        position = (x - piece.x) / piece.width
        share = position.clip(0, 1)
        rise = share * (share + piece.first_slope * (1 - share)) / piece.denominator(share)
        return piece.y + piece.height * (rise + position - share)

    def inverse(self, y: Array, curves: Array) -> Array:
        piece = self._piece(self.y, y, curves)
        position = (y - piece.y) / piece.height
        rise = position.clip(0, 1)
        # The share solves a quadratic equation, in the form that does not cancel.
        linear = piece.first_slope * (1 - rise) + rise * (2 - piece.last_slope)
        discriminant = linear**2 + 4 * (1 - linear) * rise
        share = 2 * rise / (linear + np.sqrt(discriminant.clip(0)))
        return piece.x + piece.width * (share + position - rise)

    def slope(self, x: Array, curves: Array) -> Array:
        piece = self._piece(self.x, x, curves)
        share = ((x - piece.x) / piece.width).clip(0, 1)
        rest = 1 - share
        numerator = piece.last_slope * share**2 + 2 * share * rest + piece.first_slope * rest**2
        return piece.height / piece.width * numerator / piece.denominator(share) ** 2

    def _piece(self, knots: Array, values: Array, curves: Array) -> _Piece:
        """The piece that holds each value, by bisection. The outer pieces hold all beyond them."""
        last, columns = len(knots) - 2, knots.shape[1]
        index = np.zeros(np.broadcast_shapes(np.shape(values), curves.shape), np.intp)
        for power in reversed(range(last.bit_length())):
            further = np.minimum(index + 2**power, last)
            index = np.where(knots.take(further * columns + curves) <= values, further, index)
        start = index * columns + curves
        end = start + columns
        x, y = self.x.take(start), self.y.take(start)
        width, height = self.x.take(end) - x, self.y.take(end) - y
        secant = height / width
        slopes = self.slopes.take(start) / secant, self.slopes.take(end) / secant
        return _Piece(x, y, width, height, *slopes)


def _without_ties(knots: Array) -> Array:
    knots = np.array(knots, dtype=np.float64, order="C")
    for before, current in pairwise(knots):
        step = _LEAST_STEP * np.where(before == 0, _LEAST_STEP, abs(before))
        np.maximum(current, before + step, out=current)
    return knots
