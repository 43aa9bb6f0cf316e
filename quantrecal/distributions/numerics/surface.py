"""A smooth function of two variables that is costly to evaluate, read from polynomial patches."""

from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.polynomial.polynomial import polyvander

from quantrecal.checks import Array
from quantrecal.distributions.numerics.surface_kernel import CELL, REACH, TERMS, read_patches

_NODES = chebpts1(TERMS)
_CHEBYSHEV = chebvander(_NODES, TERMS - 1)
_TO_CHEBYSHEV = np.linalg.inv(_CHEBYSHEV)
#: The matrix from Chebyshev coefficients to those of monomials. Its entries are whole numbers.
_TO_POWERS = np.linalg.solve(polyvander(_NODES, TERMS - 1), _CHEBYSHEV).round()
#: The side of the largest patch, in cells. A square that is too bumpy is quartered.
_WIDEST = 32
#: Cells from zero to the edge of the index.
_MIDDLE = int(REACH / CELL)


class _Patches(NamedTuple):
    """The first arguments of `read_patches`. Threads share them, so they are never altered."""

    #: Each cell's patch, counted from 1. A cell without one holds minus the side of the next square
    #: to try, or 0 if every size has failed.
    cells: Array
    squares: Array
    coefficients: Array


class Surface:
    """A smooth f(x, y) that rises with y, and is ±∞ where y is.

    Patches are fitted to `exact` on first use, and it serves in their place where none fits.
    A patch fits if its last Chebyshev coefficients are within `tolerance` × (1 + |its mean|).
    Patches lie on a fixed grid, so that an answer depends on nothing that was asked before.
    """

    def __init__(self, exact: Callable[[Array, Array], Array], tolerance: float) -> None:
        self._exact = exact
        self._tolerance = tolerance
        self._lock = Lock()
        index = np.full((2 * _MIDDLE, 2 * _MIDDLE), -_WIDEST, dtype=np.int32)
        self._patches = _Patches(index, np.empty((0, 3)), np.empty((0, TERMS, TERMS)))

    def __call__(self, x: Array, y: Array) -> Array:
        """For one x a row, and a grid y whose last axis is the rows. Either may have one row."""
        shape = np.broadcast_shapes(x.shape, y.shape)
        x = np.full(shape[-1], x)
        y = np.array(np.broadcast_to(y, shape).reshape(-1, len(x)).T, np.float64, order="C")
        result = read_patches(*self._patches, x, y)
        if (missing := np.isnan(result)).any():
            result[missing] = self._uncovered(x[missing.nonzero()[0]], y[missing])
        return result.T.reshape(shape)

    def _uncovered(self, x: Array, y: Array) -> Array:
        points = np.column_stack([x, y])
        cells = np.floor(points[(abs(points) < REACH).all(axis=1)] / CELL).astype(np.intp)
        self._cover(cells + _MIDDLE)
        result = read_patches(*self._patches, x, y.reshape(-1, 1))[:, 0]
        if (bumpy := np.isnan(result)).any():
            result[bumpy] = self._exact(x[bumpy], y[bumpy])
        return result

    def _cover(self, cells: Array) -> None:
        """Fit ever smaller squares around these cells, until each has a patch or none fits."""
        with self._lock:
            while len(cells := cells[self._patches.cells[*cells.T] < 0]):
                sides = -self._patches.cells[*cells.T]
                side = int(sides.max())
                due = cells[sides == side]
                chosen = np.zeros(self._patches.cells.shape, dtype=bool)
                chosen[*(due // side * side).T] = True
                self._patches = self._with_squares(np.argwhere(chosen), side)

    def _with_squares(self, corners: Array, side: int) -> _Patches:
        """The patches, and those that fit on these squares. Corners and side are in cells."""
        centres, half = (corners - _MIDDLE + side / 2) * CELL, side * CELL / 2
        x, y = np.broadcast_arrays(
            centres[:, 0, None, None] + half * _NODES[:, None],
            centres[:, 1, None, None] + half * _NODES,
        )
        with np.errstate(all="ignore"):
            values = self._exact(x.ravel(), y.ravel()).reshape(x.shape)
            series = _TO_CHEBYSHEV @ values @ _TO_CHEBYSHEV.T
        errors = abs(np.hstack([series[:, -1], series[:, :, -1]])).max(axis=1)
        fits = errors < self._tolerance * (1 + abs(series[:, 0, 0]))

        index, squares, coefficients = self._patches
        index = index.copy()
        entries = np.where(fits, len(squares) + fits.cumsum(), -(side // 2))
        for (left, bottom), entry in zip(corners, entries, strict=True):
            index[left : left + side, bottom : bottom + side] = entry
        new_squares = np.column_stack([centres[fits], np.full(fits.sum(), 1 / half)])
        return _Patches(
            index,
            np.vstack([squares, new_squares]),
            np.vstack([coefficients, _TO_POWERS @ series[fits] @ _TO_POWERS.T]),
        )
