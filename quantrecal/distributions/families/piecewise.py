"""A distribution that is known through a row of its quantiles."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Rows, Scored, count_chosen
from quantrecal.distributions.numerics.normal_scores import log_phi, with_atoms
from quantrecal.distributions.numerics.quadrature import legendre_rule

#: How far the two outer knots lie beyond the given ones, in normal scores.
_TAIL = 8.0
#: The tails' scale for a row with no spread of its own, as a share of its value (or of 1, at 0).
_FLAT_ROW_SCALE = 1e-3
#: Values that differ by less than this share of their size count as equal.
_ROUNDING = 1e-13
#: Where there are more kinks than this, each is so slight that integrals can ignore them.
_MOST_KINKS = 32
#: Gauss–Legendre nodes that integrate the normal density to rounding, even over a tail's piece.
_NODES_A_PIECE = 32


class Piecewise(Scored):
    """y is linear in the normal score between the knots, and so equal knots make an atom.

    `levels` holds the knots' scores, and `values` their y: (rows, levels), or (1, levels) for all.
    The first and last knot carry the tails, which run on for ever. Their slope comes from the
    row's whole spread, since its last gap is mostly noise.
    """

    def __init__(self, name: str, values: Array, levels: Array) -> None:
        self.levels = np.concatenate([levels[:1] - _TAIL, levels, levels[-1:] + _TAIL])
        self.values = np.empty((len(values), len(self.levels)))
        self._rows = len(values)
        self.kinks = tuple(levels.tolist()) if len(levels) <= _MOST_KINKS else ()
        given = self.values[:, 1:-1]
        for rows in row_blocks(*given.shape):
            given[rows] = checks.numbers(name, values[rows])
            given[rows].sort()
            self.has_atoms |= bool((given[rows, 1:] == given[rows, :-1]).any())
        # NaN sorts last, so a row is finite if its first and last values are.
        ends = given[:, [0, -1]]
        _, high = checks.require(name, ends, np.isfinite(ends), "finite").T
        scales = self.scales()
        fallback = _FLAT_ROW_SCALE * np.where(high == 0, 1, abs(high))
        self._set_tails(np.where(scales > 0, scales, fallback))

    def scales(self) -> Array:
        """Each row's rise in y for one normal score, over its given values. 0 if they are equal."""
        low, high = self.values[:, 1], self.values[:, -2]
        is_flat = high - low <= _ROUNDING * abs(high)
        return np.where(is_flat, 0, (high - low) / (self.levels[-2] - self.levels[1]))

    def middle(self) -> Array:
        """Each row's middle given value."""
        return self.values[:, len(self.levels) // 2]

    def spread_to(self, least_scale: float, keeps_values: bool) -> Self:
        """The same distributions, with each row's scale raised to at least `least_scale`.

        `keeps_values` widens only the tails, and so keeps atoms. Otherwise the values spread too.
        """
        scales = self.scales()
        if (scales >= least_scale).all():
            return self
        result = self._fresh_copy()
        result.values = self.values.copy()
        narrow = scales < least_scale
        if not keeps_values:
            result.values[narrow] += (least_scale - scales[narrow, None]) * self.levels
        result._set_tails(np.maximum(scales, least_scale))
        return result

    def _set_tails(self, scales: Array) -> None:
        self.values[:, 0] = self.values[:, 1] - _TAIL * scales
        self.values[:, -1] = self.values[:, -2] + _TAIL * scales

    def __len__(self) -> int:
        return self._rows

    def take(self, rows: Rows) -> Self:
        part = self._fresh_copy()
        part._rows = count_chosen(rows, self._rows)
        part.values = self.values if len(self.values) == 1 else self.values[rows]
        return part

    def to_scores(self, y: Array) -> Array:
        return self._locate(y, np.less_equal)[0]

    def to_scores_below(self, y: Array) -> Array:
        return self._locate(y, np.less)[0]

    def from_scores(self, z: Array) -> Array:
        piece = self.levels[1:-1].searchsorted(z, "right")
        # Interpolating from a given knot loses fewer digits than from the far end of the lower
        # tail.
        anchor, rows = np.maximum(piece, 1), np.arange(len(self.values))
        rise = self.values[rows, piece + 1] - self.values[rows, piece]
        share = (z - self.levels[anchor]) / np.diff(self.levels)[piece]
        return self.values[rows, anchor] + rise * share

    @np.errstate(over="ignore")
    def log_density(self, y: Array) -> Array:
        z, slope = self._locate(y, np.less_equal)
        density = log_phi(z) + np.log(slope)
        return with_atoms(density, self.to_scores_below(y), z) if self.has_atoms else density

    def moments(self) -> tuple[Array, Array]:
        """Exact: each piece contributes through its mass and its first two partial moments."""
        nodes, weights = legendre_rule(_NODES_A_PIECE)
        share, gaps = (nodes + 1) / 2, np.diff(self.levels)[:, None]
        masses = np.exp(log_phi(self.levels[:-1, None] + gaps * share)) * gaps * weights
        mass, first, second = (masses @ share**power / masses.sum() for power in range(3))
        mean, variance = np.empty((2, len(self.values)))
        for rows in row_blocks(*self.values.shape):
            start, rise = self.values[rows, :-1], np.diff(self.values[rows])
            mean[rows] = start @ mass + rise @ first
            start = start - mean[rows, None]
            variance[rows] = start**2 @ mass + (start * rise) @ (2 * first) + rise**2 @ second
        return mean, variance

    def _locate(self, y: Array, passed: np.ufunc) -> tuple[Array, Array]:
        """The score and its slope at y, by a binary search of all the rows at once."""
        rows, pieces = np.arange(len(self.values)), len(self.levels) - 1
        piece = np.zeros(np.broadcast_shapes(np.shape(y), rows.shape), dtype=np.intp)
        while half := pieces // 2:
            piece += half * passed(self.values[rows, piece + half], y)
            pieces -= half
        start, end = self.values[rows, piece], self.values[rows, piece + 1]
        slope = np.diff(self.levels)[piece] / (end - start)
        return self.levels[piece] + slope * (y - start), slope


def as_table(name: str, values: ArrayLike, columns: str) -> Array:
    """`values` as (rows, columns), unconverted. A flat sequence is one row."""
    try:
        table = np.atleast_2d(values)
    except ValueError:
        raise ValueError(f"{name} must have the same number of {columns} in every row.") from None
    if table.ndim > 2 or table.shape[1] < 2:
        raise ValueError(
            f"{name} must have the shape (rows, {columns}), with two or more {columns}, "
            f"but its shape is {np.shape(values)}."
        )
    return table
