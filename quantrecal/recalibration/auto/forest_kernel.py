"""Grow one extremely randomised tree (Geurts, Ernst and Wehenkel, 2006), a level at a time.

Unlike scikit-learn's, a threshold lies between two of the node's rows, and even splits are
favoured. So few levels are enough, and a prediction is quick. The sums are of whole numbers,
so no rounding can change which split is best.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly, subroutine

#: A node gives up after drawing this many splits for each one that it wants to compare.
_DRAWS_A_TRIAL = 3


@compiled_exactly
def grow_splits(
    by_column: Array, amounts: Array, depth: int, trials: int, least_leaf: int, seed: int
) -> Array:
    """The node, the column and the threshold of each split, as (splits, 3).

    `by_column` is (columns, rows). `amounts` holds each row's weight, then its weight times each
    target, as (1 + targets, rows). Each split is the best of `trials` random ones.
    """
    np.random.seed(seed)  # noqa: NPY002 (This is Numba's own generator, and each thread has one.)
    # Each node's rows lie together in `rows`, and `amounts` keeps the same order.
    rows, amounts = np.arange(by_column.shape[1]).astype(np.uint32), amounts.copy()
    spans = np.zeros((2 ** (depth + 1), 2), np.uint32)
    spans[1, 1] = len(rows)
    splits, count = np.empty((len(rows), 3), np.int32), 0
    goes_right, totals = np.empty(len(rows), np.int32), np.empty(len(amounts))
    for node in range(1, 2**depth):
        start, stop = spans[node, 0], spans[node, 1]
        if stop - start < 2 * least_leaf:
            continue
        goes_right[start:stop] = 1
        for k in range(len(amounts)):
            totals[k] = _sum_on_right(amounts, k, goes_right, start, stop)
        best, tried = -1.0, 0
        for _ in range(_DRAWS_A_TRIAL * trials):
            column = _below(len(by_column))
            low, high = _two_values(by_column, column, rows, start, stop)
            if low == high:
                continue
            threshold = low + _below(high - low)
            on_right = _mark_right(by_column, column, threshold, rows, start, stop, goes_right)
            if min(on_right, stop - start - on_right) < least_leaf:
                continue
            gain = _gain(amounts, totals, goes_right, start, stop)
            if gain > best:
                best = gain
                splits[count, 0], splits[count, 1], splits[count, 2] = node, column, threshold
            tried += 1
            if tried == trials:
                break
        if tried:
            middle = _partition(
                by_column[splits[count, 1]], splits[count, 2], rows, amounts, start, stop
            )
            spans[2 * node, 0], spans[2 * node, 1] = start, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop
            count += 1
    return splits[:count]


@subroutine
def _below(limit: int) -> int:
    """A random whole number from 0 up to, and without, `limit`."""
    return int(np.random.random() * limit)  # noqa: NPY002


@subroutine
def _two_values(
    by_column: Array, column: int, rows: Array, start: int, stop: int
) -> tuple[int, int]:
    """Those of two random rows, in order. A third row stands in for a second that ties."""
    first = by_column[column, rows[start + _below(stop - start)]]
    second = by_column[column, rows[start + _below(stop - start)]]
    if first == second:
        second = by_column[column, rows[start + _below(stop - start)]]
    return int(min(first, second)), int(max(first, second))


@subroutine
def _mark_right(
    by_column: Array, column: int, threshold: int, rows: Array, start: int, stop: int, marks: Array
) -> int:
    """Mark the rows that exceed the threshold, and count them."""
    count = 0
    for i in range(start, stop):
        marks[i] = by_column[column, rows[i]] > threshold
        count += marks[i]
    return count


@subroutine
def _sum_on_right(amounts: Array, k: int, goes_right: Array, start: int, stop: int) -> float:
    total = 0
    for i in range(start, stop):
        total += amounts[k, i] * goes_right[i]
    return float(total)


@subroutine
def _gain(amounts: Array, totals: Array, goes_right: Array, start: int, stop: int) -> float:
    """The fall in the squared error, times the geometric mean of the two sides' weights."""
    weight, squares = _sum_on_right(amounts, 0, goes_right, start, stop), 0.0
    for k in range(1, len(amounts)):
        found = _sum_on_right(amounts, k, goes_right, start, stop)
        squares += (found - totals[k] * weight / totals[0]) ** 2
    return squares / np.sqrt(weight * (totals[0] - weight))


@subroutine
def _partition(
    values: Array, threshold: int, rows: Array, amounts: Array, start: int, stop: int
) -> int:
    """Move the rows that go left to the front, and say where the others begin."""
    middle = int(start)
    for i in range(start, stop):
        if values[rows[i]] <= threshold:
            rows[i], rows[middle] = rows[middle], rows[i]
            for k in range(len(amounts)):
                amounts[k, i], amounts[k, middle] = amounts[k, middle], amounts[k, i]
            middle += 1
    return middle
