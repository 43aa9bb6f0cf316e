"""A smooth function that is costly to evaluate, read from a table."""

from collections.abc import Callable

import numpy as np

from quantrecal.checks import Array

#: A cell whose middle is further off than this, relative to 1 + |value|, is left out.
_TOLERANCE = 2e-12
#: A table has between this many cells and twice as many, so that it stays in the cache.
_FEWEST_CELLS = 768
#: From the rise over a cell, and the slope and curvature at both its ends, to a quintic's
#: coefficients, highest power first and without the constant.
_HERMITE = np.array(
    [
        [6, -3, -3, -0.5, 0.5],
        [-15, 8, 7, 1.5, -1],
        [10, -6, -4, -1.5, 0.5],
        [0, 0, 0, 0.5, 0],
        [0, 1, 0, 0, 0],
    ]
)


class Spline:
    """`exact`, with quintic pieces in its place from `low` to `high` wherever they agree with it.

    `derivatives` gives the slope and the curvature from x and `exact(x)`.
    """

    def __init__(
        self,
        exact: Callable[[Array], Array],
        derivatives: Callable[[Array, Array], tuple[Array, Array]],
        low: float,
        high: float,
    ) -> None:
        self.exact = exact
        # A power of two divides without rounding, and puts a node on zero.
        self.width = 2 ** np.floor(np.log2((high - low) / _FEWEST_CELLS))
        self.first, self.last = int(low // self.width), int(high // self.width)
        x = self.width * np.arange(self.first, self.last + 1)
        values = exact(x)
        slope, curvature = derivatives(x, values)
        slope, curvature = slope * self.width, curvature * self.width**2
        ends = [np.diff(values), slope[:-1], slope[1:], curvature[:-1], curvature[1:]]
        quintics = np.vstack([_HERMITE @ ends, values[:-1]])
        middle = exact(x[:-1] + self.width / 2)
        agrees = abs(np.polyval(quintics, 0.5) - middle) < _TOLERANCE * (1 + abs(middle))
        # NaN marks what the table does not cover: those cells, and all beyond either end.
        quintics[:, ~agrees] = np.nan
        self.coefficients = np.pad(quintics, ((0, 0), (1, 1)), constant_values=np.nan)

    def __call__(self, x: Array) -> Array:
        x = np.atleast_1d(x)
        place = (x / self.width).clip(self.first - 1, self.last)
        start = np.floor(place)
        place -= start
        cell = (start - (self.first - 1)).astype(np.intp)
        values = self.coefficients[0].take(cell, mode="clip")
        for coefficients in self.coefficients[1:]:
            values *= place
            values += coefficients.take(cell, mode="clip")
        if (uncovered := np.isnan(values)).any():
            values[uncovered] = self.exact(x[uncovered])
        return values
