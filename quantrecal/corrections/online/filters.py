"""The loop that forecasts rows and learns from their outcomes, in the order of time.

Everything is in normal scores. A row starts from the method's forecast. Filters keep discounted
means of the past errors and of their sizes, and two online ridge regressions turn those into a
shift and a scale. What is left gives two experts, which differ in shape. A third ignores the method
and follows the base's scores alone, which recovers soonest from a break. They are averaged by their
recent pinball loss, and shrunk towards the start while the record is short. Last, each level is
moved by its own record of coverage (MultiQT: Ding, Gibbs and Tibshirani, 2025).

The loop is one kernel, and so its parts share this file (see `compiled`).
"""

from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly, subroutine
from quantrecal.corrections.online.state import (
    ALARM,
    BINS,
    DRIFT,
    ERROR,
    EXPERTS,
    FAST,
    FILTERS,
    INTERCEPT,
    LAST,
    LOG_WIDTH,
    LOSSES,
    MISS,
    NEWCOMER_MISS,
    OUTCOME,
    PLAIN_MISS,
    POOL_SIZES,
    RANK,
    RESIDUAL,
    SCALE_PREDICTORS,
    SCALE_ROW,
    SCORE,
    SHIFT_ROW,
    SHIFT_SIZE,
    SIGNALS,
    SLOW,
    SLOWEST,
    STALE_MISS,
    TREND,
    USUAL_SIZE,
    WEIGHT,
    WIDTH_OVER_RECENT,
    WIDTH_OVER_USUAL,
    ZONES,
    Settings,
    Sums,
)

#: The mean absolute value of a standard normal.
_NORMAL_SIZE = (2 / np.pi) ** 0.5
#: Keeps a ratio finite where every error is zero.
_TINY = 1e-12
#: Relative to the knots' size, and just above rounding.
_LEAST_GAP = 1e-12
#: Series are counted up to here, beyond which their mean level is as good as known.
_MANY_SERIES = 200


class _Learned(NamedTuple):
    """What the sums say of every row at one cutoff."""

    shift_coefficients: Array
    scale_coefficients: Array
    #: As (experts, levels) and (zones, experts).
    shapes: Array
    expert_weights: Array
    #: The levels, as the tracker has moved them.
    tracked: Array
    #: How many series have had an outcome, up to `_MANY_SERIES`.
    series_seen: int


class _Adjustment(NamedTuple):
    """How one row's start is moved and stretched, and why."""

    centre: float
    width: float
    #: The rest is in widths. The filters' values are (signals, filters).
    pool: Array
    own: Array
    shift_predictors: Array
    shift: float
    scale_predictors: Array
    #: The regression's part of the log scale.
    log_factor: float
    scale: float
    #: The plain expert's, in normal scores.
    plain_scale: float
    #: Whether its series has had no outcome yet.
    is_newcomer: bool


@compiled_exactly
def run(
    settings: Settings,
    sums: Sums,
    series: Array,
    time: Array,
    lessons: Array,
    asked: Array,
    starts: Array,
    cutoff: Array,
    idle: Array,
    scores: Array,
) -> Array:
    """Add the `lessons` to `sums`, and give the knots of the rows `asked` on the way.

    The first rows of `series` have outcomes, a sorted `time` and a lesson. The last four arguments
    describe the rows at the positions `asked`: the method's knots, the latest time that each may
    use, and by how many steps the last outcome is overdue. Where such a row has an outcome, its
    lesson is written from its score, and held back until its time.
    """
    knots = np.empty(starts.shape)
    queue = np.argsort(cutoff, kind="mergesort")
    issued, taught = 0, 0
    while issued < len(queue):
        while taught < len(time) and time[taught] <= cutoff[queue[issued]]:
            taught = _learn_time(settings, sums, series, time, lessons, taught)
        learned = _solve(settings, sums)
        next_time = time[taught] if taught < len(time) else np.inf
        while issued < len(queue) and cutoff[queue[issued]] < next_time:
            i = queue[issued]
            row = asked[i]
            adjustment = _adjust(settings, sums, learned, starts[i], series[row], idle[i])
            proposals = _propose(settings, learned, starts[i], adjustment)
            mixed = _mix(settings, learned, proposals)
            _shrink(settings, sums, starts[i], adjustment, mixed)
            _temper_tails(settings, sums, mixed)
            _read_at_tracked(settings, learned, mixed, knots[i])
            if row < len(time):
                _measure(settings, starts[i], adjustment, scores[i], lessons[row])
                _judge(settings, adjustment, proposals, scores[i], lessons[row])
                lessons[row, WEIGHT] = _maturity(settings, sums, series[row])
                lessons[row, RANK] = np.sum(knots[i] < scores[i])
            issued += 1
    while taught < len(time):
        taught = _learn_time(settings, sums, series, time, lessons, taught)
    return knots


# From the sums to what all rows share.


@subroutine
def _solve(settings: Settings, sums: Sums) -> _Learned:
    return _Learned(
        _ridge(sums.shift_products, settings.penalty),
        _ridge(sums.scale_products, settings.penalty),
        _residual_quantiles(settings, sums),
        _expert_weights(settings, sums),
        _isotonic(settings.levels + sums.offsets),
        _series_seen(sums),
    )


@subroutine
def _series_seen(sums: Sums) -> int:
    seen = 0
    for clock in sums.clocks[1:]:
        seen += clock > 0
        if seen == _MANY_SERIES:
            break
    return seen


@subroutine
def _ridge(products: Array, penalty: float) -> Array:
    """The coefficients, by Cholesky's factor. Its extra last row is the forward substitution."""
    size = products.shape[1]
    factor = np.empty(products.shape)
    for j in range(size):
        for i in range(j, size + 1):
            rest = products[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(max(rest, 0) + penalty) if i == j else rest / factor[j, j]
    coefficients = factor[size]
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            coefficients[j] -= factor[k, j] * coefficients[k]
        coefficients[j] /= factor[j, j]
    return coefficients


@subroutine
def _residual_quantiles(settings: Settings, sums: Sums) -> Array:
    """As (experts, levels)."""
    levels, edges, outer = settings.levels, settings.edges, settings.outer
    shapes = np.empty((EXPERTS, len(levels)))
    middle, last = len(levels) // 2, len(levels) - 1
    for expert in range(EXPERTS):
        shape = shapes[expert]
        counts = sums.counts[expert] + settings.prior_counts
        total, below, place = counts.sum(), 0.0, 0
        for j in range(outer, len(levels) - outer):
            wanted = settings.probs[j] * total
            while below + counts[place] < wanted:
                below += counts[place]
                place += 1
            share = (wanted - below) / counts[place]
            shape[j] = edges[place] + share * (edges[place + 1] - edges[place])
        for i in range(outer):
            for j, end in ((i, outer), (last - i, last - outer)):
                shape[j] = shape[middle] + (shape[end] - shape[middle]) * levels[j] / levels[end]
    return shapes


@subroutine
def _expert_weights(settings: Settings, sums: Sums) -> Array:
    weights = np.empty((ZONES, EXPERTS))
    for zone in range(ZONES):
        best, total = sums.losses[zone].min(), 0.0
        for expert in range(EXPERTS):
            excess = (sums.losses[zone, expert] - best) / (best + _TINY)
            weights[zone, expert] = np.exp(-settings.sharpness * excess)
            total += weights[zone, expert]
        for expert in range(EXPERTS):
            weights[zone, expert] /= total
    return weights


@subroutine
def _isotonic(values: Array) -> Array:
    """The nearest sequence that never falls, by pooling adjacent violators."""
    means, ends, blocks = values.copy(), np.zeros(len(values) + 1, np.int64), 0
    for j, value in enumerate(values):
        means[blocks], ends[blocks + 1] = value, j + 1
        while blocks and means[blocks - 1] > means[blocks]:
            blocks -= 1
            means[blocks], ends[blocks + 1] = values[ends[blocks] : j + 1].mean(), j + 1
        blocks += 1
    result = np.empty(len(values))
    for block in range(blocks):
        result[ends[block] : ends[block + 1]] = means[block]
    return result


# One row's forecast.


@subroutine
def _adjust(
    settings: Settings, sums: Sums, learned: _Learned, start: Array, series: int, idle: float
) -> _Adjustment:
    centre, width = start[len(start) // 2], _width(settings, start)
    pool = _pool_filters(sums)
    own = pool.copy()
    if settings.is_panel:
        _own_filters(settings, sums, series, centre, width, own)
    if idle:
        _fade(settings, pool, idle)
        _fade(settings, own, idle)

    for_shift = _shift_predictors(settings, pool, own, centre, width)
    shift = _dot(learned.shift_coefficients, for_shift)
    for_scale = _scale_predictors(settings, pool, own, width, shift)
    log_factor = _clip(_dot(learned.scale_coefficients, for_scale), settings.wildest)
    scale = own[MISS, SLOWEST] * np.exp(_dot(settings.prior_scale, for_scale) + log_factor)
    plain_scale = own[PLAIN_MISS, FAST]
    is_newcomer = settings.is_panel and sums.clocks[1 + series] == 0
    if is_newcomer:
        # Those scales were learned on series whose own level was known.
        least = _newcomer_scale(pool, learned.series_seen)
        scale, plain_scale = max(scale, least), max(plain_scale, width * least)
    widening = _widening(settings, pool, own, idle) if idle else 1.0
    return _Adjustment(
        centre,
        width,
        pool,
        own,
        for_shift,
        shift,
        for_scale,
        log_factor,
        widening * scale,
        widening * plain_scale,
        is_newcomer,
    )


@subroutine
def _width(settings: Settings, knots: Array) -> float:
    """The sd of a normal that has the same central interval."""
    low, high = len(knots) // 2 - settings.width_places, len(knots) // 2 + settings.width_places
    return max((knots[high] - knots[low]) / (settings.levels[high] - settings.levels[low]), _TINY)


@subroutine
def _newcomer_scale(pool: Array, series_seen: int) -> float:
    """n levels vary about their own mean (n − 1) / (n + 1) times as much as the next will."""
    overall = pool[NEWCOMER_MISS, SLOW] ** 2
    between = max(overall - pool[STALE_MISS, SLOW] ** 2, 0)
    return np.sqrt(overall + 2 * between / max(series_seen - 1, 1))


@subroutine
def _pool_filters(sums: Sums) -> Array:
    pool = np.empty((SIGNALS, FILTERS))
    for signal in range(SIGNALS):
        for f in range(FILTERS):
            mean = sums.totals[0, signal, f] / max(sums.weights[0, signal, f], _TINY)
            pool[signal, f] = max(mean, _TINY) if signal >= MISS else mean
    return pool


@subroutine
def _own_filters(
    settings: Settings, sums: Sums, series: int, centre: float, width: float, values: Array
) -> None:
    """Turn the pool's `values` into a series' own means, which are drawn towards them."""
    totals, weights = sums.totals[1 + series], sums.weights[1 + series]
    age = sums.clocks[0] - sums.clocks[1 + series]
    # The size is drawn towards the pool's on a log scale, since series may differ a thousandfold.
    known = weights[MISS, SLOW]
    ratio = max(totals[MISS, SLOW] / max(known, _TINY) / values[MISS, SLOW], _TINY)
    size = ratio ** (known / (known + 1))
    for f in range(FILTERS):
        for signal in range(ERROR, SIGNALS):
            values[signal, f] *= size
        # Other series' scores are on other scales, so only their errors say anything of this one's.
        values[SCORE, f] = centre + width * values[ERROR, f]
        values[LOG_WIDTH, f] = np.log(width)
    for signal in range(SIGNALS):
        worth = settings.pool_worth[signal]
        for f in range(FILTERS):
            kept = _kept(settings.half_lives[signal, f], age)
            total = kept * totals[signal, f] + worth * values[signal, f]
            values[signal, f] = total / (kept * weights[signal, f] + worth)


@subroutine
def _fade(settings: Settings, values: Array, idle: float) -> None:
    """Without outcomes, each filter gives way to the next slower one."""
    for signal in range(SIGNALS):
        for f in range(SLOW, -1, -1):
            kept = _kept(settings.persistence * settings.half_lives[signal, f], idle)
            values[signal, f] = kept * values[signal, f] + (1 - kept) * values[signal, f + 1]


@subroutine
def _widening(settings: Settings, pool: Array, own: Array, idle: float) -> float:
    """The factor on the scale of a row that is `idle` steps further ahead than is usual."""
    # What the faster filters explained becomes noise, and the level goes on wandering.
    usual = own[MISS, SLOWEST]
    explained = max((own[STALE_MISS, SLOWEST] / usual) ** 2 - 1, 0)
    lost = 1 - _kept(settings.persistence * settings.half_lives[ERROR, LAST], idle)
    drift = (pool[DRIFT, SLOWEST] / pool[MISS, SLOWEST]) ** 2
    wandering = drift * np.log1p(idle / settings.drift_steps)
    # Nor does a calm spell last: the start's width is that of a longer record.
    calm = min(pool[STALE_MISS, SLOWEST], 1)
    ended = 1 - _kept(settings.half_lives[MISS, SLOWEST], idle)
    return np.sqrt(1 + lost * explained + wandering) / calm**ended


@subroutine
def _shift_predictors(
    settings: Settings, pool: Array, own: Array, centre: float, width: float
) -> Array:
    """Each is a shift that one filter suggests: by the start's errors, or by the base's."""
    predictors = np.empty((3 if settings.is_panel else 2, FILTERS))
    for f in range(FILTERS):
        predictors[0, f] = own[ERROR, f]
        predictors[1, f] = (own[SCORE, f] - centre) / width
        if settings.is_panel:
            predictors[2, f] = pool[ERROR, f] * own[MISS, SLOW] / pool[MISS, SLOW]
    return predictors.ravel()


@subroutine
def _scale_predictors(
    settings: Settings, pool: Array, own: Array, width: float, shift: float
) -> Array:
    """Most are log ratios to what is usual."""
    usual = own[MISS, SLOWEST]
    predictors = np.empty(SCALE_PREDICTORS)
    for f in range(SLOWEST):
        predictors[f] = np.log(own[MISS, f] / usual)
        predictors[POOL_SIZES + f] = np.log(pool[MISS, f] / pool[MISS, SLOWEST])
    predictors[INTERCEPT] = 1
    # These three learn how far the start's own width can be trusted.
    predictors[USUAL_SIZE] = np.log(usual)
    predictors[WIDTH_OVER_RECENT] = np.log(width) - own[LOG_WIDTH, FAST]
    predictors[WIDTH_OVER_USUAL] = np.log(width) - own[LOG_WIDTH, SLOWEST]
    # A large shift is an uncertain one, and errors may grow with the level or against it.
    predictors[SHIFT_SIZE] = np.log1p(abs(shift) / usual)
    predictors[TREND] = np.tanh((own[ERROR, FAST] - own[ERROR, SLOWEST]) / usual)
    # A rise beyond chance is news, however little the filter said before.
    predictors[ALARM] = max(predictors[FAST] - settings.alarm, 0.0)
    return predictors


@subroutine
def _propose(settings: Settings, learned: _Learned, start: Array, by: _Adjustment) -> Array:
    """Each expert's knots: with the start's own shape, with the residuals', and the plain one's."""
    proposals = np.empty((EXPERTS, len(start)))
    location = by.centre + by.width * by.shift
    for j in range(len(start)):
        within_start = _through(settings.levels, start, learned.shapes[0, j])
        proposals[0, j] = location + by.scale * (within_start - by.centre)
        proposals[1, j] = location + by.scale * by.width * learned.shapes[1, j]
        proposals[2, j] = by.own[SCORE, FAST] + by.plain_scale * learned.shapes[2, j]
    return proposals


@subroutine
def _mix(settings: Settings, learned: _Learned, proposals: Array) -> Array:
    """The experts' average."""
    mixed = np.zeros(proposals.shape[1])
    for j in range(len(mixed)):
        for expert in range(EXPERTS):
            mixed[j] += learned.expert_weights[settings.zones[j], expert] * proposals[expert, j]
    # The zones' weights differ, so their knots may cross.
    return _isotonic(mixed)


@subroutine
def _shrink(settings: Settings, sums: Sums, start: Array, by: _Adjustment, mixed: Array) -> None:
    """Draw `mixed` back to the start as far as a short record could have moved it by chance."""
    if by.is_newcomer:  # The start knows only the series that it has seen.
        return
    inner, squares = range(settings.outer, len(start) - settings.outer), 0.0
    for j in inner:
        squares += (mixed[j] - start[j]) ** 2
    move = squares / len(inner) / (by.width * _width(settings, mixed))
    chance = settings.chance_move / (1 + sums.clocks[0])
    for j in range(len(start)):
        mixed[j] += chance / (chance + move) * (start[j] - mixed[j])


@subroutine
def _temper_tails(settings: Settings, sums: Sums, mixed: Array) -> None:
    """Scores far beyond all those seen are guesses, which a t or a log-normal base makes vast."""
    # The 95% interval is always left as it is.
    end = np.searchsorted(settings.probs, 0.025)
    low, high = min(sums.extremes[0], mixed[end]), max(sums.extremes[1], mixed[-1 - end])
    free, unit = settings.free_reach * (high - low), settings.slow_reach * (high - low) + _TINY
    for j, knot in enumerate(mixed):
        within = min(max(knot, low - free), high + free)
        mixed[j] = within + np.sign(knot - within) * unit * np.log1p(abs(knot - within) / unit)


@subroutine
def _read_at_tracked(settings: Settings, learned: _Learned, mixed: Array, knots: Array) -> None:
    """Fill in one row's forecast."""
    for j in range(len(knots)):
        knots[j] = _through(settings.levels, mixed, learned.tracked[j])
    gap = _LEAST_GAP * (1 + max(abs(knots[0]), abs(knots[-1])))
    for j in range(1, len(knots)):
        knots[j] = max(knots[j], knots[j - 1] + gap)


# One row's lesson.


@subroutine
def _measure(
    settings: Settings, start: Array, by: _Adjustment, score: float, lesson: Array
) -> None:
    """Write an outcome's signals, residuals, bins and rows of the regressions."""
    miss = (score - by.centre) / by.width - by.shift
    residual = miss / by.scale
    within_start = _through(start, settings.levels, by.centre + by.width * residual)
    lesson[BINS] = np.searchsorted(settings.edges[1:-1], within_start)
    lesson[BINS + 1] = np.searchsorted(settings.edges[1:-1], residual)
    plain_miss = score - by.own[SCORE, FAST]
    lesson[BINS + 2] = np.searchsorted(settings.edges[1:-1], plain_miss / by.plain_scale)

    plain_miss = _clip(plain_miss, settings.wildest * max(by.plain_scale, by.width, 1))
    error = by.shift + _clip(miss, settings.wildest * max(by.scale, 1))
    lesson[SCORE] = by.own[SCORE, FAST] + plain_miss
    lesson[LOG_WIDTH] = np.log(by.width)
    lesson[ERROR] = error
    lesson[MISS] = abs(error - by.shift) / _NORMAL_SIZE
    lesson[STALE_MISS] = abs(error - by.own[ERROR, SLOWEST]) / _NORMAL_SIZE
    lesson[NEWCOMER_MISS] = abs(error - by.pool[ERROR, FAST]) / _NORMAL_SIZE
    lesson[DRIFT] = abs(by.pool[ERROR, SLOWEST])
    lesson[PLAIN_MISS] = abs(plain_miss) / _NORMAL_SIZE
    lesson[OUTCOME], lesson[RESIDUAL] = score, residual

    # Least squares, weighted by the forecast's precision.
    tamed = _clip(residual, settings.wildest)
    unit = max(by.scale, np.abs(by.shift_predictors).max() / settings.most_leverage)
    for j, value in enumerate(by.shift_predictors):
        lesson[SHIFT_ROW + j] = value / unit
    lesson[-1] = (by.shift + by.scale * tamed) / unit
    # The working response of a gamma regression with a log link, for one step of Fisher scoring.
    for j, value in enumerate(by.scale_predictors):
        lesson[SCALE_ROW + j] = value
    lesson[SHIFT_ROW - 1] = by.log_factor + abs(tamed) / _NORMAL_SIZE - 1


@subroutine
def _maturity(settings: Settings, sums: Sums, series: int) -> float:
    """A row's weight. A young series' errors are those of filters that know little of it yet."""
    if not settings.is_panel:
        return 1.0
    outcomes = 1 + sums.weights[1 + series, MISS, SLOWEST]
    return outcomes**3 / (outcomes**3 + settings.maturity**3)


@subroutine
def _judge(
    settings: Settings, by: _Adjustment, proposals: Array, score: float, lesson: Array
) -> None:
    """Write each expert's pinball loss in each zone. Large and small series count alike."""
    # Beyond every expert's knots the loss grows alike for all, and would only drown the rest.
    score = min(max(score, proposals[:, 0].min()), proposals[:, -1].max())
    unit = by.own[PLAIN_MISS, SLOW]
    for expert in range(EXPERTS):
        for j in range(settings.outer, len(settings.levels) - settings.outer):
            error = (score - proposals[expert, j]) / unit
            loss = error * (settings.probs[j] - (error < 0))
            lesson[LOSSES + EXPERTS * settings.zones[j] + expert] += min(loss, settings.wildest)


# From lessons to the sums.


@subroutine
def _learn_time(
    settings: Settings, sums: Sums, series: Array, time: Array, lessons: Array, first: int
) -> int:
    """Take in the rows that share the time of the row `first`, and give the next row."""
    stop = first + 1
    while stop < len(time) and time[stop] == time[first]:
        stop += 1
    # A time's rows are one outcome to the pool. They are dependent, so they tell the regressions
    # and the shapes more than one row would but less than their number.
    count = stop - first
    counted = min(count, settings.largest_time)
    share, worth = 1 / count, np.sqrt(counted)
    _discount(sums.shift_products, _kept(settings.regression_half_life, 1.0))
    _discount(sums.scale_products, _kept(settings.regression_half_life, 1.0))
    _discount(sums.counts, _kept(settings.count_half_life, worth))
    _discount(sums.losses, _kept(settings.loss_half_life, 1.0))
    now = sums.clocks[0] + 1
    for row in range(first, stop):
        lesson, maturity = lessons[row], float(lessons[row, WEIGHT])
        weight = maturity * (counted / count)
        sums.extremes[0] = min(sums.extremes[0], lesson[OUTCOME])
        sums.extremes[1] = max(sums.extremes[1], lesson[OUTCOME])
        _add_signals(settings, sums, 0, now, lesson, share)
        if settings.is_panel:
            _add_signals(settings, sums, 1 + series[row], now, lesson, 1.0)
        _add_products(sums.scale_products, lesson[SCALE_ROW:SHIFT_ROW], weight / worth)
        _add_products(sums.shift_products, lesson[SHIFT_ROW:], weight / worth)
        for expert in range(EXPERTS):
            sums.counts[expert, int(lesson[BINS + expert])] += weight
        for zone in range(ZONES):
            for expert in range(EXPERTS):
                sums.losses[zone, expert] += (
                    maturity * share * lesson[LOSSES + EXPERTS * zone + expert]
                )
        for j in range(len(sums.offsets)):
            shortfall = settings.probs[j] - (lesson[RANK] <= j)
            sums.offsets[j] += settings.tracking_rate * share * shortfall
    return stop


@subroutine
def _add_signals(
    settings: Settings, sums: Sums, place: int, now: float, lesson: Array, weight: float
) -> None:
    totals, weights = sums.totals[place], sums.weights[place]
    age = now - sums.clocks[place]
    sums.clocks[place] = now
    for signal in range(SIGNALS):
        for f in range(FILTERS):
            kept = _kept(settings.half_lives[signal, f], age)
            totals[signal, f] = kept * totals[signal, f] + weight * lesson[signal]
            weights[signal, f] = kept * weights[signal, f] + weight


@subroutine
def _add_products(products: Array, row: Array, weight: float) -> None:
    """Only the lower triangle, which is all that `_ridge` reads."""
    for i in range(len(row)):
        for j in range(min(i + 1, len(row) - 1)):
            products[i, j] += weight * row[i] * row[j]


@subroutine
def _discount(table: Array, kept: float) -> None:
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            table[i, j] *= kept


# Arithmetic.


@subroutine
def _kept(half_life: float, steps: float) -> float:
    return np.exp2(-steps / half_life) if steps else 1.0


@subroutine
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@subroutine
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@subroutine
def _through(given: Array, taken: Array, value: float) -> float:
    """Linear interpolation from increasing `given` to `taken`, with end pieces that run on."""
    piece = 0
    for j in range(1, len(given) - 1):
        piece += given[j] <= value
    slope = (taken[piece + 1] - taken[piece]) / max(given[piece + 1] - given[piece], _TINY)
    return taken[piece] + slope * (value - given[piece])
