"""Read a `Surface` from its polynomial patches."""

import math

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly, multiply_add

#: The coefficients of a patch in each direction. It is even, and fixed so that loops unroll.
TERMS = 12
#: Patches lie where x and y are within this of zero.
REACH = 24
#: The side of one cell of the index, and so of the smallest patch.
CELL = 1 / 8


@compiled_exactly
def read_patches(index: Array, squares: Array, coefficients: Array, x: Array, y: Array) -> Array:
    """The values at one x a row, and y as (rows, points). They are NaN where there is no patch.

    `index` gives each cell's patch, counted from 1, and `squares` each patch's centre and scale.
    """
    result = np.empty(y.shape)
    # A row's points share x, so each patch that they meet is reduced to a polynomial in y once.
    lines, row_of_line = np.empty((len(squares), TERMS)), np.full(len(squares), -1)
    for row in range(len(x)):
        for point in range(y.shape[1]):
            height, patch = y[row, point], -1
            if abs(x[row]) < REACH and abs(height) < REACH:
                patch = index[_cell(x[row]), _cell(height)] - 1
            if patch < 0:
                result[row, point] = height if math.isinf(height) else np.nan
                continue
            scale = squares[patch, 2]
            if row_of_line[patch] != row:
                row_of_line[patch] = row
                across = (x[row] - squares[patch, 0]) * scale
                for j in range(TERMS):
                    term = 0.0
                    for i in range(TERMS - 1, -1, -1):
                        term = multiply_add(term, across, coefficients[patch, i, j])
                    lines[patch, j] = term
            # Horner's rule for the even and the odd powers, which the CPU runs side by side.
            up = (height - squares[patch, 1]) * scale
            even = odd = 0.0
            for j in range(TERMS - 2, -1, -2):
                even = multiply_add(even, up * up, lines[patch, j])
                odd = multiply_add(odd, up * up, lines[patch, j + 1])
            result[row, point] = even + up * odd
    return result


@compiled_exactly
def _cell(value: float) -> int:
    return math.floor(value / CELL) + int(REACH / CELL)
