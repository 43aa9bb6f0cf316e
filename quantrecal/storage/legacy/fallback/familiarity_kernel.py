"""Find the nearest known value of each feature, and the nearest known point."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, compiled_exactly, recast


@compiled_exactly
def nearest_known(
    values: Array, spans: Array, counts: Array, saw_missing: Array
) -> tuple[Array, Array]:
    """The nearest known number to each of `values`, or 0 for NaN, and the gap to it.

    `values` is (features, rows). `spans` lists each feature's sorted ranges, and `counts` them.
    """
    nearest, gaps, first = np.zeros(values.shape), np.zeros(values.shape), 0
    for j in range(len(values)):
        lows, highs = spans[first : first + counts[j]].T
        first += counts[j]
        for row, value in enumerate(values[j]):
            if np.isnan(value):
                gaps[j, row] = 0 if saw_missing[j] else np.inf
                continue
            span, count = 0, len(highs)
            while count > 1:  # The first span that ends at or after the value, or else the last.
                half = count // 2
                span += half * (highs[span + half - 1] < value)
                count -= half
            here, before = min(max(value, lows[span]), highs[span]), highs[max(span - 1, 0)]
            nearest[j, row] = before if abs(value - before) < abs(value - here) else here
            gaps[j, row] = abs(value - nearest[j, row])
    return nearest, gaps


@compiled
def nearest_points(queries: Array, blocks: Array, lows: Array, highs: Array) -> tuple[Array, Array]:
    """Each query's distance to the nearest point, and that point's place in all the blocks.

    `blocks` is (blocks, 8 dimensions, points). `lows` and `highs` bound each, as (8, blocks).
    """
    distances, places = np.empty(len(queries)), np.empty(len(queries), np.intp)
    bounds, squares = np.empty(len(blocks), np.float32), np.empty(blocks.shape[2], np.float32)
    for row, query in enumerate(queries):
        best_block = _bound_blocks(query, lows, highs, bounds)
        least = _least_square(query, blocks[best_block], squares)
        for block in range(len(blocks)):
            if bounds[block] < least:
                found = _least_square(query, blocks[block], squares)
                best_block, least = (block, found) if found < least else (best_block, least)
        _least_square(query, blocks[best_block], squares)
        distances[row], places[row] = np.sqrt(least), best_block * len(squares) + squares.argmin()
    return distances, places


@compiled
def _bound_blocks(query: Array, lows: Array, highs: Array, bounds: Array) -> int:
    """Fill in the least squared distance that each block could hold, and name the nearest."""
    bounds[:] = 0
    for j in range(len(query)):
        low, high, at = lows[j], highs[j], query[j]
        for block in range(len(bounds)):
            gap = max(low[block] - at, np.float32(0)) + max(at - high[block], np.float32(0))
            bounds[block] += gap * gap
    return int(bounds.argmin())


@compiled
def _least_square(query: Array, block: Array, squares: Array) -> float:
    least = recast(np.float32(1e38))
    for i in range(len(squares)):
        square = np.float32(0)
        for j in range(8):
            square += (block[j, i] - query[j]) ** 2
        squares[i] = square
        least = min(least, recast(square))
    return recast(least)
