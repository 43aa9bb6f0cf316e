"""The kernels that turn one new row's distances into a bandwidth, weights and quantiles.

Calibration rows are always in order of their normal score, so a row's weighted quantiles need
no sort: its weights are summed in blocks, and only the blocks that hold a knot are entered.
The weights are integers. Their sums are therefore exact, and a row's knots do not depend on
which other rows came with it or on how many far rows stood among its candidates.

Every buffer is padded to whole blocks with `FAR`, so that the loops vectorise without a tail.
The kernels call each other, and so share this file (see `compiled`).
"""

import math

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled, compiled_exactly, recast
from quantrecal.neighbors.rule import Rule

BLOCK = 64
#: The weight of a row at distance zero.
UNIT = 2.0**20
#: The squared distance of padding, and of a row that is left out.
FAR = 1e37
#: New rows share one list of candidates until there are this few of them.
_TILE = 24


@compiled
def padded(rows: int) -> int:
    return (rows + BLOCK - 1) // BLOCK * BLOCK


@compiled
def _distances(columns: Array, rows: int, query: Array, dist2: Array) -> None:
    """Squared distances from `query` to the first `rows` points, which are stored by column."""
    lead = len(query) % 3
    if lead == 0:
        dist2[:] = 0
    elif lead == 1:
        a, qa = columns[0], query[0]
        for i in range(dist2.size):
            dist2[i] = (a[i] - qa) ** 2
    else:
        a, b, qa, qb = columns[0], columns[1], query[0], query[1]
        for i in range(dist2.size):
            dist2[i] = (a[i] - qa) ** 2 + (b[i] - qb) ** 2
    for j in range(lead, len(query), 3):
        a, b, c = columns[j], columns[j + 1], columns[j + 2]
        qa, qb, qc = query[j], query[j + 1], query[j + 2]
        for i in range(dist2.size):
            dist2[i] += (a[i] - qa) ** 2 + (b[i] - qb) ** 2 + (c[i] - qc) ** 2
    dist2[rows:] = FAR


@compiled
def _count_below(dist2: Array, threshold: float) -> tuple[int, float, float]:
    """How many values are below `threshold`, the largest of them, and the smallest other."""
    real = dist2.dtype.type
    zero, far, cut = recast(real(0)), recast(real(FAR)), recast(real(threshold))
    count, below, above = np.int32(0), zero, far
    for i in range(dist2.size):
        bits = recast(dist2[i])
        count = np.int32(count + np.int32(bits < cut))
        below = max(below, bits if bits < cut else zero)
        above = min(above, far if bits < cut else bits)
    return int(count), np.float64(recast(below)), np.float64(recast(above))


@compiled
def _select(dist2: Array, k: int, memory: Array) -> float:
    """The (k + 1)-th smallest value, found by counting the values below trial thresholds.

    `memory` carries the last answer and the exponent by which answers grow with k. Each count
    moves one end of the bracket onto a value, so ties cannot stall the search.
    """
    step_up = 1 + 2 * np.finfo(dist2.dtype).eps
    low, high, under_low, under_high = 0.0, FAR, 0, -1
    threshold = start = max(memory[0], 1e-30)
    first_ratio, passes = 1.0, 0
    while True:
        count, below, above = _count_below(dist2, threshold)
        if count <= k:
            low, under_low = above, count
            high = low if count == k else high
        else:
            high, under_high = below, count
            low = high if count == k + 1 else low
        if low >= high:
            break
        ratio = (k + 0.5) / max(count, 0.5)
        first_ratio = ratio if passes == 0 else first_ratio
        passes += 1
        if under_high < 0:
            threshold = low * ratio ** (memory[1] * passes)
        elif low == 0 and passes < 8:
            threshold = high * ratio ** (memory[1] * passes)
        elif passes > 5 and passes % 2:
            threshold = math.sqrt(low * high)
        else:
            threshold = low + (high - low) * (k + 0.5 - under_low) / (under_high - under_low)
        threshold = min(high, max(threshold, low * step_up, 1e-37))
        if high < 2e-37:
            break
    if 1.02 < max(first_ratio, 1 / first_ratio) < 8 and low > 0:
        exponent = math.log(low / start) / math.log(first_ratio)
        memory[1] = 0.75 * memory[1] + 0.25 * min(2.0, max(0.01, exponent))
    memory[0] = low
    return low


@compiled
def _bandwidth(dist2: Array, rows: int, rule: Rule, memory: Array) -> float:
    """The squared bandwidth among `rows` real candidates."""
    radius2 = min(rule.radius**2, FAR / 2)
    if rule.k >= rows:
        return max(radius2, _count_below(dist2, FAR)[1] * (1 + 1 / rows) ** 2)
    if radius2 > 0 and _count_below(dist2, radius2)[0] > rule.k:
        return radius2
    return _select(dist2, rule.k, memory)


@compiled
def _weigh(dist2: Array, width2: float, power: int, importance: Array, weights: Array) -> None:
    """Kernel weights on the scale of `UNIT`, times `importance` unless that is empty.

    A negative `power` gives the same weight to every row up to and including the boundary.
    """
    real = dist2.dtype.type
    # Distances that differ only by rounding are tied.
    tie = 64 * np.finfo(dist2.dtype).eps
    cut = real(width2 * (1 + tie) + 1e-37 if power < 0 else width2 * (1 - tie))
    zero, unit = real(0), real(UNIT)
    fall = real(1 / width2 if power > 0 and width2 > 1e-37 else 0)
    if power == 1:
        for i in range(dist2.size):
            weights[i] = unit - unit * np.sqrt(dist2[i] * fall) if dist2[i] < cut else zero
    else:
        for i in range(dist2.size):
            weights[i] = unit - unit * (dist2[i] * fall) if dist2[i] < cut else zero
    if importance.size:
        _times_importance(dist2, cut, importance, weights)


@compiled_exactly
def _times_importance(dist2: Array, cut: float, importance: Array, weights: Array) -> None:
    """Multiply `weights` by `importance`, as a share of the largest within `cut`."""
    real = dist2.dtype.type
    zero = real(0)
    largest = recast(zero)
    for i in range(dist2.size):
        inside = importance[i]
        largest = max(largest, recast(inside if dist2[i] < cut else zero))
    scale = real(1) / max(recast(largest), real(1e-30))
    for i in range(dist2.size):
        weights[i] = real(weights[i]) * (importance[i] * scale)


@compiled
def _sum_blocks(weights: Array, sums: Array) -> tuple[float, float]:
    """Fill `sums` by block. Returns the total weight and the effective number of rows."""
    blocks = weights.reshape(len(sums), -1)
    total, squares = 0, 0
    for b in range(len(sums)):
        part, part_squares = np.int32(0), np.int32(0)
        for i in range(blocks.shape[1]):
            # Without their last 8 bits, a block's squares fit in 32.
            coarse = np.int32(blocks[b, i] + 255) >> np.int32(8)
            part = np.int32(part + blocks[b, i])
            part_squares = np.int32(part_squares + np.int32(coarse) * np.int32(coarse))
        sums[b] = part
        total += int(part)
        squares += int(part_squares)
    return float(total), (total / 256) ** 2 / max(squares, 1)


@compiled
def _next(weights: Array, sums: Array, i: int, step: int) -> int:
    """The nearest row with weight after i (`step` 1) or before it (−1). There must be one."""
    i += step
    while weights[i] == 0:
        if sums[i // BLOCK] == 0:
            i = i | (BLOCK - 1) if step > 0 else i & -BLOCK
        i += step
    return i


@compiled
def _outermost(weights: Array, sums: Array, step: int, skip: bool) -> tuple[int, int, float]:
    """At one end: the extreme row, the outermost row in use, and the weight up to its middle."""
    i = _next(weights, sums, -1 if step > 0 else weights.size, step)
    if not skip:
        return i, i, weights[i] / 2
    second = _next(weights, sums, i, step)
    return i, second, weights[i] + weights[second] / 2


@compiled
def _upper_score(tail: float) -> float:
    """Φ⁻¹(1 − tail) to within 5e-4 (Abramowitz and Stegun, 26.2.23)."""
    t = math.sqrt(-2 * math.log(tail))
    above = 2.515517 + t * (0.802853 + t * 0.010328)
    return max(0.0, t - above / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))))


@compiled
def _knots(
    weights: Array,
    sums: Array,
    total: float,
    effective: float,
    ranks: Array,
    scores: Array,
    grid: Array,
    knots: Array,
) -> None:
    """Weighted quantiles of `scores[ranks]`. `grid` holds the levels and their probabilities.

    Row i stands at probability (Wᵢ − wᵢ/2 + w̄/2) / (W + w̄), with Wᵢ the weight up to and
    including it and w̄ = Σw²/Σw. For equal weights that is i / (n + 1).
    """
    typical = total / effective
    # The most extreme row at each end may be an outlier, so no knot is interpolated from it.
    least, lowest, low = _outermost(weights, sums, 1, effective >= 10)
    greatest, highest, high = _outermost(weights, sums, -1, effective >= 10)
    first = last = centre = len(knots) // 2
    block, passed = 0, 0
    for j in range(1, len(knots) - 1):
        target = total / 2 if j == centre else grid[1, j] * (total + typical) - typical / 2
        if target < low or target > total - high:
            continue
        first, last = min(first, j), max(last, j)
        whole = int(target)
        while passed + sums[block] <= whole:
            passed += sums[block]
            block += 1
        i, before = np.uint64(block * BLOCK), passed
        while before + weights[i] <= whole:
            before += weights[i]
            i += np.uint64(1)
        past_middle = target - before - weights[i] / 2
        knots[j] = scores[ranks[i]]
        if past_middle != 0:
            other = _next(weights, sums, np.int64(i), 1 if past_middle > 0 else -1)
            share = 2 * abs(past_middle) / (weights[i] + weights[other])
            knots[j] += share * (scores[ranks[other]] - knots[j])

    # Each tail starts from the outer knot, or from the outermost row in use if that is further in.
    levels = grid[0]
    left, right = (levels[last], knots[first]), (levels[last], knots[last])
    if first > 1:
        left = _upper_score((low + typical / 2) / (total + typical)), scores[ranks[lowest]]
    else:
        left = -levels[first], knots[first]
    if last < len(knots) - 2:
        right = _upper_score((high + typical / 2) / (total + typical)), scores[ranks[highest]]
    extremes = scores[ranks[least]], scores[ranks[greatest]]
    _add_tails(levels, first, last, left, right, extremes, effective, knots)


@compiled
def _add_tails(
    levels: Array,
    first: int,
    last: int,
    left: tuple[float, float],
    right: tuple[float, float],
    extremes: tuple[float, float],
    effective: float,
    knots: Array,
) -> None:
    """Fill the knots outside first..last from each tail's start, a (distance, value) pair.

    A tail's slope is measured over a wide span on its own side, so that skewed errors keep their
    sd. With few rows it is shrunk towards the slope across both sides, and is inflated as Student's
    t inflates a normal quantile.
    """
    centre = len(knots) // 2
    span = left[0] + right[0]
    both_sides = (right[1] - left[1]) / span if span > 0.01 else 1.0
    own_weight = effective / (effective + 20)
    steepen = 1 + 2 / effective + 21 / effective**2
    tails = (-1, left, first, extremes[0]), (1, right, last, extremes[1])
    for side, (reach, value), known, extreme in tails:
        anchor = max(0, int((reach - 1.2) / levels[centre + 1]))
        run = reach - levels[centre + anchor]
        own = side * (value - knots[centre + side * anchor]) / run if run > 0.2 else both_sides
        slope = steepen * (own_weight * own + (1 - own_weight) * both_sides)
        beyond = _upper_score(1 / (effective + 1)) - reach
        if reach < 1.95 and beyond > 0.1 and slope > 0:
            # The 95% interval ends in this tail, so the most extreme row may steepen it. That row's
            # influence is bounded, and redescends where it is far enough out to be an outlier.
            needed = max(1.0, side * (extreme - value) / (beyond * slope))
            slope *= max(1.0, min(needed, 2.5, 20 / needed))
        for j in range(known + side, centre + side * (centre + 1), side):
            knots[j] = value + slope * (levels[j] - side * reach)
    least_gap = 1e-10 * (abs(knots[0]) + abs(knots[-1])) + 1e-14
    # Tied knots are moved apart, outward, so that an interval still holds their common score.
    for j in range(1, centre + 1):
        knots[centre + j] = max(knots[centre + j], knots[centre + j - 1] + least_gap)
        knots[centre - j] = min(knots[centre - j], knots[centre - j + 1] - least_gap)


@compiled
def _row_knots(
    dist2: Array,
    rows: int,
    ranks: Array,
    importance: Array,
    scores: Array,
    rule: Rule,
    grid: Array,
    work: tuple[Array, Array, Array],
    knots: Array,
) -> None:
    """One new row's knots, from its squared distances to `rows` candidates."""
    weights, sums, memory = work[0][: dist2.size], work[1][: dist2.size // BLOCK], work[2]
    width2 = _bandwidth(dist2, rows, rule, memory)
    _weigh(dist2, width2, rule.power, importance, weights)
    total, effective = _sum_blocks(weights, sums)
    # Ties at the boundary can leave no weight, or too few rows for a distribution.
    if effective <= min(5, rule.k // 4):
        _weigh(dist2, width2, -1, importance, weights)
        total, effective = _sum_blocks(weights, sums)
    _knots(weights, sums, total, effective, ranks, scores, grid, knots)


@compiled
def _workspace(size: int) -> tuple[Array, Array, Array]:
    return np.empty(size, np.int32), np.empty(size // BLOCK, np.int32), np.array([0.1, 1.0])


@compiled
def pooled_knots(scores: Array, importance: Array, grid: Array) -> Array:
    """The knots of all rows together. The largest `importance` is 1."""
    weights, sums, _ = _workspace(padded(len(scores)))
    weights[len(scores) :] = 0
    for i in range(len(scores)):
        weights[i] = round(importance[i] * UNIT)
    total, effective = _sum_blocks(weights, sums)
    knots = np.empty(grid.shape[1])
    _knots(
        weights, sums, total, effective, np.arange(len(scores), dtype=np.int32), scores, grid, knots
    )
    return knots


@compiled
def _narrow(
    columns: Array, ranks: Array, tile: Array, k: int, radius: float, dist2: Array, memory: Array
) -> tuple[Array, Array]:
    """The candidates that can be a neighbour of some row of `tile`, still in order.

    They lie within the centre's own bandwidth plus twice the tile's radius.
    """
    centre = np.empty_like(tile[0])
    for j in range(len(centre)):
        centre[j] = (tile[:, j].min() + tile[:, j].max()) / 2
    spread2 = 0.0
    for row in tile:
        gap2 = 0.0
        for j in range(len(centre)):
            gap2 += (row[j] - centre[j]) ** 2
        spread2 = max(spread2, gap2)
    spread = math.sqrt(spread2)
    _distances(columns, len(ranks), centre, dist2)
    reach = max(radius + spread, math.sqrt(_select(dist2, k, memory)) + 2 * spread)
    limit = dist2.dtype.type(min(1.001 * reach**2 + 1e-30, FAR / 2))
    count = _count_below(dist2, limit)[0]
    if count > 0.9 * len(ranks):
        return columns, ranks
    kept, found = np.zeros(padded(count) + 1, np.uint32), np.uint64(0)
    for i in range(len(ranks)):
        kept[found] = i
        found += np.uint64(dist2[i] < limit)
    near_columns = np.empty((len(centre), padded(count)), columns.dtype)
    near_ranks = np.empty(count, np.int32)
    for j in range(len(centre)):
        _gather(columns[j], kept, near_columns[j])
    _gather(ranks, kept, near_ranks)
    return near_columns, near_ranks


@compiled
def _gather(values: Array, positions: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = values[positions[i]]


@compiled
def _importance_of(importance: Array, ranks: Array, size: int) -> Array:
    """`importance[ranks]` padded to `size`, or an empty array where all rows count alike."""
    chosen = np.zeros(size if importance.size else 0, importance.dtype)
    _gather(importance, ranks, chosen[: len(ranks)])
    return chosen


@compiled
def knots_by_tiles(
    columns: Array,
    importance: Array,
    scores: Array,
    queries: Array,
    own: Array,
    rule: Rule,
    grid: Array,
) -> Array:
    """Knots for `queries`, which come in spatial order, with no list of neighbours at all.

    The queries are split again and again, and each part keeps only the candidates near it.
    `own` is the calibration row that each query must leave out, or −1.
    """
    knots = np.empty((len(queries), grid.shape[1]))
    buffer = np.empty(columns.shape[1], columns.dtype)
    work, centres = _workspace(len(buffer)), np.array([0.1, 1.0])
    pending = [(0, len(queries), columns, np.arange(len(scores), dtype=np.int32))]
    while pending:
        start, stop, near, ranks = pending.pop()
        if stop - start >= 6 and len(ranks) > 1.2 * rule.k + BLOCK:
            tile, dist2 = queries[start:stop], buffer[: near.shape[1]]
            near, ranks = _narrow(near, ranks, tile, rule.k + 1, rule.radius, dist2, centres)
            # A tile is split while that saves more distances than it costs to narrow the
            # candidates.
            if (stop - start) * (1 - rule.k / len(ranks)) > _TILE:
                middle = (start + stop) // 2
                pending.append((middle, stop, near, ranks))
                pending.append((start, middle, near, ranks))
                continue
        dist2 = buffer[: near.shape[1]]
        weighty = _importance_of(importance, ranks, dist2.size)
        for row in range(start, stop):
            _distances(near, len(ranks), queries[row], dist2)
            rows = len(ranks) - _leave_out(dist2, ranks, own[row])
            _row_knots(dist2, rows, ranks, weighty, scores, rule, grid, work, knots[row])
    return knots


@compiled
def _leave_out(dist2: Array, ranks: Array, own: int) -> int:
    """Give the row `own` an infinite distance, and return how many rows that removed."""
    if own < 0:
        return 0
    i = np.searchsorted(ranks, own)
    if i == len(ranks) or ranks[i] != own:
        return 0
    dist2[i] = FAR
    return 1


@compiled
def knots_from_lists(
    ranks: Array,
    dist2: Array,
    counts: Array,
    importance: Array,
    scores: Array,
    own: Array,
    rule: Rule,
    grid: Array,
) -> Array:
    """Knots from each row's own sorted list of candidates."""
    knots, work = np.empty((len(counts), grid.shape[1])), _workspace(dist2.shape[1])
    for row in range(len(counts)):
        near, distances = ranks[row, : counts[row]], dist2[row, : padded(counts[row])]
        rows = len(near) - _leave_out(distances, near, own[row])
        weighty = _importance_of(importance, near, distances.size)
        _row_knots(distances, rows, near, weighty, scores, rule, grid, work, knots[row])
    return knots


@compiled
def weights_from_lists(
    ranks: Array, dist2: Array, counts: Array, importance: Array, rule: Rule
) -> None:
    """Algorithm 1 to the letter: cut each sorted list down to its rows with weight, in place.

    `dist2` then holds the weights, and zeros after them.
    """
    weights, memory = np.empty(dist2.shape[1]), np.array([0.1, 1.0])
    for row in range(len(counts)):
        near, distances = ranks[row, : counts[row]], dist2[row, : padded(counts[row])]
        weighty = _importance_of(importance, near, distances.size)
        width2 = _bandwidth(distances, len(near), rule, memory)
        _weigh(distances, width2, rule.power, weighty, weights)
        if not weights[: len(near)].any():
            _weigh(distances, width2, -1, weighty, weights)
        dist2[row], counts[row] = 0, 0
        for i in range(len(near)):
            if weights[i] > 0:
                ranks[row, counts[row]], dist2[row, counts[row]] = near[i], weights[i]
                counts[row] += 1
