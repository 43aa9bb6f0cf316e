"""Sum a Gaussian process's kernel over its anchors, without a matrix of its values.

Every row is summed in the same order, so its batch cannot change its answer.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly, multiply_add

#: The anchors are a multiple of this, so that the loops over them vectorise without a tail.
LANES = 32


@compiled_exactly
def kernel_sums(points: Array, anchors: Array, weights: Array) -> Array:
    """Σⱼ weightsⱼ / √(1 + |point − anchorⱼ|²) for each point. `anchors` is (columns, anchors)."""
    width, count = anchors.shape
    sums, terms = np.zeros(len(points)), np.empty_like(weights)
    for row in range(len(points)):
        for i in range(count):
            terms[i] = 1
        # Four columns a pass spare three of four loads and stores.
        for j in range(width // 4):
            a, b, c, d = 4 * j, 4 * j + 1, 4 * j + 2, 4 * j + 3
            p, q, r, s = points[row, a], points[row, b], points[row, c], points[row, d]
            for i in range(count):
                square = _plus_square(_plus_square(terms[i], anchors[a, i] - p), anchors[b, i] - q)
                terms[i] = _plus_square(_plus_square(square, anchors[c, i] - r), anchors[d, i] - s)
        for j in range(width - width % 4, width):
            p = points[row, j]
            for i in range(count):
                terms[i] = _plus_square(terms[i], anchors[j, i] - p)
        for i in range(count):
            terms[i] = weights[i] / np.sqrt(terms[i])
        sums[row] = _total(terms)
    return sums


@compiled_exactly
def _plus_square(total: float, gap: float) -> float:
    return multiply_add(gap, gap, total)


@compiled_exactly
def _total(terms: Array) -> float:
    """Eight running sums, which a vector holds."""
    a = b = c = d = e = f = g = h = terms.dtype.type(0)
    for block in range(len(terms) // 8):
        i = 8 * block
        a, b, c, d = a + terms[i], b + terms[i + 1], c + terms[i + 2], d + terms[i + 3]
        e, f, g, h = e + terms[i + 4], f + terms[i + 5], g + terms[i + 6], h + terms[i + 7]
    return ((a + b) + (c + d)) + ((e + f) + (g + h))
