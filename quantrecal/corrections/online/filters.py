"""The loop that forecasts rows and learns from their outcomes, in the order of time.

Everything is in the base's normal scores. A forecast has four steps.

1. Four experts each give a centre. One keeps the base's, and one adds its recent mean error. The
   others move it by a ridge regression on the method's shift and on discounted means of errors.
2. Each gives a scale. Its log is linear in the logs of the horizon and of the base's level and
   spread, plus a shrunk effect for the series, plus a regression on recent changes in size.
3. An expert joins the average as far as its forward log score has beaten those before it, beyond
   the standard error. The shape is the histogram of the average's standardised errors.
4. Each level is moved by its horizon's record of coverage (MultiQT: Ding, Gibbs and Tibshirani,
   2025).

The loop is one kernel, and so its parts share this file (see `compiled`).
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly, subroutine
from quantrecal.corrections.online.state import (
    BANDS,
    BASE,
    EXPERTS,
    FAST,
    FILTERS,
    INTERCEPT,
    LASTING,
    LATEST,
    LOG_HORIZON,
    LOG_LEVEL,
    LOG_SPREAD,
    LOG_WIDTH,
    RECENT,
    SLOW,
    SLOWEST,
    TERMS,
    YOUTH,
    Settings,
)

#: One element of an array whose layout is in `state`.
Entry: TypeAlias = Any

#: The mean absolute value of a standard normal, and the mean log of that value.
_NORMAL_SIZE = math.sqrt(2 / math.pi)
_NORMAL_LOG_SIZE = -(np.euler_gamma + math.log(2)) / 2
#: An error below this many of the base's sd counts as none.
_TINY = 1e-9
#: Knots rise by at least this share of their size, which is just above rounding.
_LEAST_GAP = 1e-12
#: A base whose mean has a smaller normal score is as good as symmetric.
_LEAST_PIVOT = 1e-3
#: In a gap, the squared log scale that may be a passing calm grows as this times the log steps.
_CALM = 0.1


class _Estimates(NamedTuple):
    """What the sums say of every row at one cutoff."""

    #: The coefficients of each expert's three regressions.
    shift: Array
    size: Array
    change: Array
    #: Each expert's weight against the average of those before it.
    weights: Array
    #: The quantiles of a standardised error.
    shape: Array


@compiled_exactly
def run(
    settings: Settings,
    shared_sums: Array,
    sums: Array,
    rows: Array,
    steps: Array,
    forecasts: Array,
    known: int,
    queue: Array,
) -> Array:
    """Learn from the first `known` rows, and forecast the rows in `queue` on the way.

    The known rows are sorted by time and cutoff, and `queue` by cutoff. Known rows outside it have
    their `forecasts` already. `steps` holds each row's time and horizon, in steps. `sums` holds the
    pool's sums and then each series'. They are changed in place, as are `shared_sums` and
    `forecasts`. The result is the knots of the rows after the known ones.
    """
    shared = shared_sums[0]
    knots = np.empty((len(rows) - known, len(settings.levels)))
    own_knots, counts = np.empty(len(settings.levels)), np.zeros(len(sums))
    issued, learned = np.int64(0), np.int64(0)
    while issued < len(queue) or learned < known:
        next_time = rows[learned].time if learned < known else np.inf
        if issued == len(queue) or next_time <= rows[queue[issued]].cutoff:
            stop = learned + 1
            while stop < known and rows[stop].time == next_time:
                stop += 1
            _learn(settings, shared, sums, rows[learned:stop], forecasts[learned:stop], counts)
            shared.last_step = steps[learned, 0]
            learned = stop
            continue
        estimates = _estimate(settings, shared)
        while issued < len(queue) and rows[queue[issued]].cutoff < next_time:
            i = queue[issued]
            row, forecast, horizon = rows[i], forecasts[i], steps[i, 1]
            own = sums[1 + row.series]
            _set_terms(settings, own, row, horizon, forecast)
            overdue = max(np.rint(steps[i, 0] - shared.last_step) - horizon, 0)
            _set_scales(settings, shared, sums[0], own, estimates, overdue, forecast)
            _set_shifts(settings, sums[0], own, estimates, row, horizon, forecast)
            _average(settings, shared, own, estimates, overdue, forecast)
            result = own_knots if i < known else knots[i - known]
            forecast.band = _band(settings, horizon)
            tracked = _tracked_levels(settings, shared.offsets[forecast.band])
            _set_knots(settings, estimates.shape, tracked, row, forecast, result)
            _score(settings, row, result, forecast)
            issued += 1
    return knots


@compiled_exactly
def usual_sizes(settings: Settings, shared_sums: Array, sums: Array) -> tuple[Array, Array]:
    """The model of the size of the base's errors: the terms' coefficients and series' effects."""
    shared, pool, effects = shared_sums[0], sums[0], np.empty(len(sums))
    coefficients, base = _size_coefficients(settings, shared)[BASE], np.int64(BASE)
    typical = coefficients[INTERCEPT] + _typical_effect(settings, shared, pool, base)
    # The pool's place gets the effect of a series without outcomes.
    effects[0], coefficients[INTERCEPT] = pool.prior_size + typical, 0
    for place in range(1, len(sums)):
        effects[place] = sums[place].prior_size + _series_effect(
            settings, sums[place], base, typical
        )
    return coefficients, effects


# From the sums to what all rows share.


@subroutine
def _estimate(settings: Settings, shared: Entry) -> _Estimates:
    penalty = settings.penalty
    shift = np.zeros((EXPERTS, shared.shift_products.shape[1]))
    # The lasting expert has two predictors: the method's shift, and the slowest mean of its errors.
    _ridge(shared.shift_products[:], penalty, penalty, shift[LASTING, :2])
    _ridge(shared.shift_products[:], penalty, penalty, shift[RECENT])
    change, weights = np.empty((EXPERTS, len(settings.prior_change))), np.zeros(EXPERTS)
    for expert in range(EXPERTS):
        _ridge(shared.change_products[expert], penalty, penalty, change[expert])
        count, total, squares = shared.gains[expert]
        if count > 0:
            error = math.sqrt(max(squares - total**2 / count, 0) + settings.prior_squares)
            weights[expert] = math.erfc((settings.needed_gain - total / error) / math.sqrt(2)) / 2
    size, shape = _size_coefficients(settings, shared), _shape(settings, shared)
    return _Estimates(shift, size, change, weights, shape)


@subroutine
def _size_coefficients(settings: Settings, shared: Entry) -> Array:
    size = np.empty((EXPERTS, TERMS))
    for expert in range(EXPERTS):
        products = shared.size_products[expert]
        _ridge(products, settings.intercept_penalty, settings.penalty, size[expert])
        for term in range(TERMS):
            size[expert, term] += shared.prior_terms[term]
    return size


@subroutine
def _ridge(products: Array, first_penalty: float, penalty: float, result: Array) -> None:
    """Regress on as many of the first predictors as `result` has room for, by Cholesky's factor."""
    size = len(result)
    factor = np.empty((size, size))
    for j in range(size):
        for i in range(j, size):
            rest = products[i, j] - _dot(factor[i, :j], factor[j, :j])
            if i == j:
                factor[j, j] = math.sqrt(max(rest, 0) + (penalty if j else first_penalty))
            else:
                factor[i, j] = rest / factor[j, j]
        result[j] = (products[-1, j] - _dot(factor[j, :j], result[:j])) / factor[j, j]
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            result[j] -= factor[k, j] * result[k]
        result[j] /= factor[j, j]


@subroutine
def _shape(settings: Settings, shared: Entry) -> Array:
    """The histogram's quantiles, at a normal's mean size: the size is the scale's job."""
    levels, edges = settings.levels, settings.edges
    cumulative, size = np.zeros(len(edges)), 0.0
    for j in range(len(edges) - 1):
        count = shared.counts[j] + settings.prior_counts[j]
        cumulative[j + 1] = cumulative[j] + count
        size += count * min(abs(edges[j] + edges[j + 1]) / 2, settings.outlier)
    total, shape = cumulative[-1], np.empty(len(levels))
    # An estimated scale makes the tails heavier, as it does for Student's t (Fisher's expansion).
    variance = settings.scale_variance / (1 + shared.evidence)
    for j in range(1, len(levels) - 1):
        shape[j] = _interpolate(cumulative, edges, settings.probs[j] * total)
        shape[j] *= _NORMAL_SIZE * total / size * (1 + variance * (1 + levels[j] ** 2) / 2)
    # Too few errors fall beyond the outermost levels to place them.
    middle = shape[len(levels) // 2]
    shape[0] = middle + (shape[1] - middle) * levels[0] / levels[1]
    shape[-1] = middle + (shape[-2] - middle) * levels[-1] / levels[-2]
    return shape


@subroutine
def _tracked_levels(settings: Settings, offsets: Array) -> Array:
    """The nearest rising sequence to the moved levels, by pooling adjacent violators."""
    size = len(settings.levels)
    means, ends, blocks = np.empty(size), np.zeros(size + 1, np.int64), 0
    for j in range(size):
        means[blocks], ends[blocks + 1] = settings.levels[j] + offsets[j], j + 1
        while blocks and means[blocks - 1] > means[blocks]:
            share = (j + 1 - ends[blocks]) / (j + 1 - ends[blocks - 1])
            means[blocks - 1] += share * (means[blocks] - means[blocks - 1])
            ends[blocks] = j + 1
            blocks -= 1
        blocks += 1
    for block in range(blocks - 1, -1, -1):
        means[ends[block] : ends[block + 1]] = means[block]
    return means


# One row's forecast.


@subroutine
def _set_terms(settings: Settings, own: Entry, row: Entry, horizon: float, forecast: Entry) -> None:
    terms = forecast.terms
    terms[INTERCEPT] = 1
    terms[LOG_HORIZON] = math.log(horizon)
    terms[LOG_LEVEL] = math.log(abs(row.centre)) if row.centre else -np.inf
    terms[LOG_SPREAD] = row.log_spread
    terms[LOG_WIDTH] = row.log_width
    # A shift that is estimated from a short series is less exact.
    terms[YOUTH] = 1 / (1 + own.error_weights[SLOWEST])
    for term in range(TERMS):
        mean, low, high = settings.term_ranges[:, term]
        terms[term] = min(max(terms[term], low), high) - mean


@subroutine
def _set_scales(
    settings: Settings,
    shared: Entry,
    pool: Entry,
    own: Entry,
    estimates: _Estimates,
    overdue: float,
    forecast: Entry,
) -> None:
    """The last known outcome is `overdue` steps older than is usual."""
    for expert in range(EXPERTS):
        terms = _terms_of(forecast, expert)
        intercept = estimates.size[expert, INTERCEPT]
        typical = intercept + _typical_effect(settings, shared, pool, expert)
        effect = _series_effect(settings, own, expert, typical)
        usual = _dot(estimates.size[expert, 1:], terms[1:]) + own.prior_size + effect
        predictors = forecast.scale_predictors[expert]
        usual_in_pool = _mean_size(settings, pool, expert, np.int64(SLOWEST), 1.0)
        for f in range(SLOW, FILTERS):
            kept = _kept(settings.persistence * settings.size_half_lives[f], overdue)
            size = _mean_size(settings, own, expert, f, math.exp(effect))
            predictors[f - 1] = kept * math.log(size)
            size = _mean_size(settings, pool, expert, f, 1.0)
            predictors[FILTERS + f - 2] = kept * math.log(size / usual_in_pool)
        # A rise beyond chance counts at once, however little the filters have foretold before.
        predictors[-1] = max(predictors[FAST - 1] - settings.alarm, 0)
        change = _clip(_dot(estimates.change[expert], predictors), settings.outlier)
        log_scale = usual + change + _dot(settings.prior_change, predictors)
        # The scale leaves the prior's only as far as chance cannot explain (James and Stein).
        prior = _dot(shared.prior_terms[:], terms) + own.prior_size
        move, chance = log_scale - prior, settings.chance_scale / (1 + shared.evidence)
        if move < 0:
            # A calm spell may have ended since the last outcome.
            chance += _CALM * math.log1p(overdue / settings.drift_steps)
        forecast.scale[expert] = max(math.exp(prior + move**3 / (move**2 + chance)), _TINY)
        forecast.usual[expert], forecast.change[expert] = max(math.exp(usual), _TINY), change


@subroutine
def _set_shifts(
    settings: Settings,
    pool: Entry,
    own: Entry,
    estimates: _Estimates,
    row: Entry,
    horizon: float,
    forecast: Entry,
) -> None:
    predictors = forecast.shift_predictors
    predictors[0] = row.shift
    for f in range(FILTERS):
        kept = _kept(settings.persistence * settings.level_half_lives[f], horizon - 1)
        weight = own.error_weights[f]
        share = kept / (weight + settings.prior_errors + _TINY)
        of_method, of_base = own.errors[0, f], own.errors[1, f] - weight * row.shift
        # The base's errors keep their meaning through a refit. Where the method's tell no more,
        # this difference is zero, and so the regression cannot come to rely on them.
        predictors[1 + f] = share * (of_method - (f != SLOWEST) * of_base)
        predictors[1 + FILTERS + f] = share * of_base
        common = pool.errors[0, f] / (pool.error_weights[f] + _TINY)
        predictors[1 + 2 * FILTERS + f] = kept * common * forecast.usual[LASTING]
    for expert in (LASTING, RECENT):
        move = _dot(estimates.shift[expert], predictors[:])
        forecast.shift[expert] = settings.trust_in_method * row.shift + move
    forecast.shift[LATEST] = own.errors[1, FAST] / (own.error_weights[FAST] + _TINY)


@subroutine
def _terms_of(forecast: Entry, expert: int) -> Array:
    return forecast.terms[: TERMS if LASTING <= expert <= RECENT else LOG_WIDTH]


@subroutine
def _series_effect(settings: Settings, own: Entry, expert: int, typical: float) -> float:
    """The log of the series' usual size, shrunk to the typical under a prior with heavy tails."""
    weight = own.size_weights[expert, SLOWEST]
    if weight == 0:
        return typical
    excess = math.log(own.sizes[expert, SLOWEST] / weight + _TINY) - typical
    return typical + excess * weight / (weight + settings.pool_worth / (1 + excess**2))


@subroutine
def _typical_effect(settings: Settings, shared: Entry, pool: Entry, expert: int) -> float:
    total = shared.typical_sizes[expert] + settings.prior_sizes
    return math.log(total / (pool.error_weights[SLOWEST] + settings.prior_sizes))


@subroutine
def _mean_size(settings: Settings, sums: Entry, expert: int, f: int, usual: float) -> float:
    """One filter's mean size, over the usual size."""
    prior = settings.prior_sizes
    return (sums.sizes[expert, f] / usual + prior) / (sums.size_weights[expert, f] + prior)


@subroutine
def _average(
    settings: Settings,
    shared: Entry,
    own: Entry,
    estimates: _Estimates,
    overdue: float,
    forecast: Entry,
) -> None:
    shift, scale = forecast.mixed_shift, forecast.mixed_scale
    shift[BASE], scale[BASE] = forecast.shift[BASE], forecast.scale[BASE]
    for expert in range(LASTING, EXPERTS):
        weight, before = estimates.weights[expert], expert - 1
        shift[expert] = shift[before] + weight * (forecast.shift[expert] - shift[before])
        scale[expert] = (1 - weight) * scale[before] + weight * forecast.scale[expert]
    if overdue > 0:
        # The recent errors fade as an AR(1) process does that explains as much of the variance.
        unexplained = min((shared.misses[RECENT] + _TINY) / (shared.misses[LASTING] + _TINY), 1)
        kept = (1 - unexplained**2) ** overdue
        shift[LATEST] = shift[LASTING] + math.sqrt(kept) * (shift[LATEST] - shift[LASTING])
        variance = kept * scale[LATEST] ** 2 + (1 - kept) * scale[LASTING] ** 2
        # A level that has wandered slowly goes on doing so. The high power discounts the little
        # that errors with a short memory seem to wander.
        slow_part = shared.wandering / (shared.misses[LASTING] + _TINY)
        wandering = (settings.drift * slow_part) ** 4 * math.log1p(overdue / settings.drift_steps)
        scale[LATEST] = math.sqrt(variance * (1 + wandering))
    if own.error_weights[SLOWEST] == 0:
        # The other experts' scales were learned on series whose own level was known.
        scale[LATEST] = max(scale[LATEST], scale[BASE])
    elif own.sizes[BASE, SLOWEST] <= _TINY:
        # A series that has never had an error keeps its centre, and says nothing of the others.
        shift[LATEST], scale[LATEST] = shift[BASE], scale[BASE]
    else:
        forecast.maturity = 1 - 1 / (1 + own.error_weights[SLOWEST])


@subroutine
def _band(settings: Settings, horizon: float) -> int:
    exact = BANDS // 2
    far = exact + math.ceil(math.log(horizon / exact) / math.log(settings.band_growth))
    return int(horizon if horizon <= exact else min(far, BANDS)) - 1


@subroutine
def _pivot(settings: Settings, row: Entry, scale: float) -> float:
    """The shift that keeps a skewed base's mean in place as it narrows, exactly if log-normal."""
    return row.pivot * (1 - min(scale, 1) ** 2) if settings.pivots_on_mean else 0.0


@subroutine
def _set_knots(
    settings: Settings, shape: Array, tracked: Array, row: Entry, forecast: Entry, knots: Array
) -> None:
    levels, scale = settings.levels, forecast.mixed_scale[LATEST]
    location = forecast.mixed_shift[LATEST] + _pivot(settings, row, scale)
    reach = np.empty(len(levels))
    for j in range(len(levels)):
        reach[j] = scale * shape[j]
    if row.pivot > _LEAST_PIVOT:
        _hold_mean(settings, 2.0 * row.pivot, np.float64(forecast.usual[BASE]), reach)
    gap = _LEAST_GAP * (1 + abs(location) + scale)
    for j in range(len(levels)):
        knots[j] = location + _interpolate(levels, reach, tracked[j])
        if j:
            knots[j] = max(knots[j], knots[j - 1] + gap)


@subroutine
def _hold_mean(settings: Settings, skew: float, usual: float, reach: Array) -> None:
    """Keep a passing rise in scale from raising the mean of a y that grows as exp(skew × score).

    Beyond the `usual` scale's quantiles the upper tail stretches in y rather than in scores, and
    then all the quantiles move down by what that still adds to the mean. No scale is usual that
    exceeds the base's own and gives log y an sd above 1.
    """
    usual = min(usual, max(1, 1 / skew))
    probs, median, mean, usual_mean = settings.probs, reach[len(reach) // 2], 0.0, 0.0
    for j in range(len(reach)):
        distance, normal = reach[j] - median, usual * settings.levels[j]
        if distance > normal > 0:
            stretch = (1 - distance / normal) * math.expm1(-skew * normal)
            distance = normal + math.log1p(stretch) / skew
        reach[j] = median + distance
        mean += _span(probs, j) * math.exp(skew * distance)
        usual_mean += _span(probs, j) * math.exp(skew * normal)
    if mean > usual_mean:
        for j in range(len(reach)):
            reach[j] -= math.log(mean / usual_mean) / skew


@subroutine
def _score(settings: Settings, row: Entry, knots: Array, forecast: Entry) -> None:
    """The outcome's rank, and the CRPS in the base's sd, as an integral of pinball losses."""
    probs, rank, own, base = settings.probs, 0, 0.0, 0.0
    for j in range(len(knots)):
        rank += knots[j] < row.score
        step = _span(probs, j)
        error, base_error = row.score - knots[j], row.score - settings.levels[j]
        own += step * error * (probs[j] - (error < 0))
        base += step * base_error * (probs[j] - (base_error < 0))
    forecast.rank, forecast.losses[0], forecast.losses[1] = rank, own, base


# From outcomes to the sums.


@subroutine
def _learn(
    settings: Settings, shared: Entry, sums: Array, rows: Array, forecasts: Array, counts: Array
) -> None:
    """Take in the rows of one time. `counts` is all zeros, before and after."""
    cutoffs = 0
    for i in range(len(rows)):
        counts[1 + rows[i].series] += 1
        cutoffs += i == 0 or rows[i].cutoff != rows[i - 1].cutoff
    # Forecasts of one outcome from several cutoffs count once. The outcomes of one time are
    # dependent, and so are worth more than one but less than their number.
    counted = math.sqrt(min(settings.largest_time / len(rows), 1))
    worth = settings.tempo * math.sqrt(len(rows) / cutoffs) * counted
    _discount_shared(settings, shared, worth)
    gains = np.zeros(EXPERTS)
    for i in range(len(rows)):
        row, forecast = rows[i], forecasts[i]
        weight = counted * math.sqrt(settings.tempo / counts[1 + row.series])
        _add_log_sizes(settings, shared, sums[1 + row.series], row, forecast, weight)
        _add_errors(settings, shared, row, forecast, forecast.maturity * worth / len(rows))
        _add_to_record(settings, shared, row, forecast, 1 / len(rows), gains)
    for expert in range(LASTING, EXPERTS):
        if abs(gains[expert]) > _TINY:
            for power in range(3):
                shared.gains[expert, power] += settings.tempo * gains[expert] ** power

    _track(settings, shared, forecasts)

    coefficients = _size_coefficients(settings, shared)
    _discount_filters(settings, sums[0], rows[0].time)
    for i in range(len(rows)):
        row, forecast = rows[i], forecasts[i]
        own, share = sums[1 + row.series], 1 / counts[1 + row.series]
        _discount_filters(settings, own, row.time)
        _add_to_filters(
            settings, shared, sums[0], own, row, forecast, coefficients, share, 1 / len(rows)
        )
    for i in range(len(rows)):
        counts[1 + rows[i].series] = 0


@subroutine
def _track(settings: Settings, shared: Entry, forecasts: Array) -> None:
    """Move each band's levels by the share of this time's outcomes that they failed to cover."""
    counts = np.zeros(BANDS)
    for forecast in forecasts:
        counts[forecast.band] += 1
    for forecast in forecasts:
        for j in range(len(settings.probs)):
            shortfall = (settings.probs[j] - (forecast.rank <= j)) / counts[forecast.band]
            shared.offsets[forecast.band, j] += settings.tracking_rate * shortfall


@subroutine
def _error(settings: Settings, row: Entry, forecast: Entry, shift: float, scale: float) -> float:
    """A new series' scale may be far too large, so its error is taken about the base's mean."""
    return row.score - shift - _pivot(settings, row, scale if forecast.maturity else 0.0)


@subroutine
def _add_log_sizes(
    settings: Settings, shared: Entry, own: Entry, row: Entry, forecast: Entry, weight: float
) -> None:
    """Least squares on the log of the error, which is sound however wrong the forecast's scale."""
    for expert in range(EXPERTS):
        size = abs(_error(settings, row, forecast, forecast.shift[expert], forecast.scale[expert]))
        if size > _TINY:
            terms = _terms_of(forecast, expert)
            prior = _dot(shared.prior_terms[:], terms) + own.prior_size
            response = math.log(size) - _NORMAL_LOG_SIZE - prior
            _add_products(shared.size_products[expert], terms, response, weight)


@subroutine
def _add_errors(
    settings: Settings, shared: Entry, row: Entry, forecast: Entry, weight: float
) -> None:
    """To the regressions of the change of scale and of the shift, and to the histogram."""
    for expert in range(EXPERTS):
        shift, scale = forecast.shift[expert], forecast.scale[expert]
        residual = _clip(_error(settings, row, forecast, shift, scale) / scale, settings.outlier)
        # This is the working response of a gamma regression, for one step of Fisher scoring.
        response = forecast.change[expert] + abs(residual) / _NORMAL_SIZE - 1
        _add_products(
            shared.change_products[expert], forecast.scale_predictors[expert], response, weight
        )
        if expert == RECENT:
            unit = np.float64(scale)
            for predictor in forecast.shift_predictors:
                unit = max(unit, abs(predictor) / settings.leverage)
            response = shift + scale * residual - settings.trust_in_method * row.shift
            predictors = forecast.shift_predictors[:]
            _add_products(shared.shift_products[:], predictors, response, weight / unit**2)
    shift, scale = forecast.mixed_shift[LATEST], forecast.mixed_scale[LATEST]
    residual = _error(settings, row, forecast, shift, scale) / scale
    shared.counts[_piece(settings.edges, residual)] += weight


@subroutine
def _add_to_record(
    settings: Settings, shared: Entry, row: Entry, forecast: Entry, share: float, gains: Array
) -> None:
    """How the experts and the forecast did. `share` is the row's part of its time."""
    for expert in range(LASTING, EXPERTS):
        shift, scale = forecast.shift[expert], forecast.scale[expert]
        error = abs(_error(settings, row, forecast, shift, scale))
        shared.misses[expert] += share * min(error / forecast.scale[LASTING], settings.outlier)
        shift, rival = forecast.mixed_shift[expert - 1], forecast.mixed_scale[expert - 1]
        rival_error = abs(_error(settings, row, forecast, shift, rival))
        # Laplace's log score is free of units, so large and small series count alike.
        gain = math.log(rival / scale) + (rival_error / rival - error / scale) / _NORMAL_SIZE
        gains[expert] += share * forecast.maturity * _clip(gain, settings.outlier)
    # Forecasts that knew nothing of their series say little of those to come.
    weight = forecast.maturity * math.exp(np.float64(row.log_spread))
    for j in range(2):
        shared.losses[j] += weight * forecast.losses[j]


@subroutine
def _add_to_filters(
    settings: Settings,
    shared: Entry,
    pool: Entry,
    own: Entry,
    row: Entry,
    forecast: Entry,
    coefficients: Array,
    own_share: float,
    pool_share: float,
) -> None:
    """The shares are the row's part of its series' rows at this time, and of all the rows."""
    own_weight, pool_weight = settings.tempo * own_share, settings.tempo * pool_share
    # An error within the base's or the method's own range is no outlier.
    least_scale = max(1, math.exp(row.log_width))
    for expert in range(EXPERTS):
        shift, scale = forecast.shift[expert], forecast.scale[expert]
        error = _error(settings, row, forecast, shift, scale)
        error = _clip(error, settings.outlier * max(scale, least_scale))
        # The intercept is left out, so that its later changes do not outdate the series' sums.
        expected = _dot(coefficients[expert, 1:], _terms_of(forecast, expert)[1:]) + own.prior_size
        size = abs(error) / _NORMAL_SIZE / math.exp(expected)
        relative = _clip(error / forecast.usual[expert], settings.outlier)
        shared.typical_sizes[expert] += pool_weight * min(
            size / math.exp(coefficients[expert, INTERCEPT]), settings.outlier
        )
        for f in range(FILTERS):
            own.sizes[expert, f] += own_weight * size
            own.size_weights[expert, f] += own_weight
            pool.size_weights[expert, f] += pool_weight
            pool.sizes[expert, f] += pool_weight * abs(relative) / _NORMAL_SIZE
            if expert == LASTING:
                pool.errors[0, f] += pool_weight * relative
            if expert == RECENT:
                own.errors[0, f] += own_weight * (shift + error - row.shift)
            if expert == LATEST:
                own.errors[1, f] += own_weight * (shift + error)
    for f in range(FILTERS):
        own.error_weights[f] += own_weight
        pool.error_weights[f] += pool_weight
    # A level has not wandered if it is at its long-run mean, or back where the base puts it.
    slow = own.errors[1, SLOW] / own.error_weights[SLOW]
    slowest = own.errors[1, SLOWEST] / own.error_weights[SLOWEST]
    wandered = min(abs(slow - slowest), abs(slow))
    shared.wandering += pool_share * min(wandered / forecast.scale[LASTING], settings.outlier)


@subroutine
def _discount_shared(settings: Settings, shared: Entry, worth: float) -> None:
    kept = _kept(settings.long_half_life, settings.tempo)
    _multiply(shared.size_products.reshape(-1), kept)
    _multiply(shared.change_products.reshape(-1), kept)
    _multiply(shared.shift_products.reshape(-1), kept)
    _multiply(shared.counts[:], kept)
    _multiply(shared.losses[:], kept)
    kept = _kept(settings.record_half_life, settings.tempo)
    _multiply(shared.gains.reshape(-1), kept)
    _multiply(shared.misses[:], kept)
    shared.wandering *= kept
    kept = _kept(settings.size_half_lives[SLOWEST], settings.tempo)
    _multiply(shared.typical_sizes[:], kept)
    shared.evidence = kept * shared.evidence + worth


@subroutine
def _discount_filters(settings: Settings, sums: Entry, time: float) -> None:
    """Once for each time at which the series has outcomes."""
    if sums.last_time == time:
        return
    sums.last_time = time
    for f in range(FILTERS):
        kept = _kept(settings.level_half_lives[f], settings.tempo)
        sums.error_weights[f] *= kept
        for signal in range(2):
            sums.errors[signal, f] *= kept
        kept = _kept(settings.size_half_lives[f], settings.tempo)
        for expert in range(EXPERTS):
            sums.sizes[expert, f] *= kept
            sums.size_weights[expert, f] *= kept
    # Where errors have shrunk beyond all chance, the slower filters start again from the fast one.
    for expert in range(EXPERTS):
        sizes, weights = sums.sizes[expert], sums.size_weights[expert]
        if sizes[SLOWEST] * weights[FAST] > settings.bygone * sizes[FAST] * weights[SLOWEST]:
            sizes[:FAST], weights[:FAST] = sizes[FAST], weights[FAST]


# Arithmetic.


@subroutine
def _add_products(products: Array, predictors: Array, response: float, weight: float) -> None:
    """Only the lower triangle of XᵀX, which is all that `_ridge` reads."""
    for i in range(len(predictors)):
        weighted = weight * predictors[i]
        products[-1, i] += weighted * response
        for j in range(i + 1):
            products[i, j] += weighted * predictors[j]


@subroutine
def _multiply(values: Array, factor: float) -> None:
    for j in range(len(values)):
        values[j] *= factor


@subroutine
def _span(probs: Array, j: int) -> float:
    """Twice a knot's weight in the trapezoid rule."""
    return probs[min(j + 1, len(probs) - 1)] - probs[max(j - 1, 0)]


@subroutine
def _kept(half_life: float, age: float) -> float:
    return np.exp2(-age / half_life)


@subroutine
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@subroutine
def _dot(first: Array, second: Array) -> float:
    """Over as many entries as `second` has."""
    total = 0.0
    for j in range(len(second)):
        total += first[j] * second[j]
    return total


@subroutine
def _piece(knots: Array, value: float) -> int:
    """How many of the rising `knots`, without the first and the last, are at most `value`."""
    count = 0
    for j in range(1, len(knots) - 1):
        count += knots[j] <= value
    return count


@subroutine
def _interpolate(given: Array, taken: Array, value: float) -> float:
    """Linear interpolation from rising `given` to `taken`, with end pieces that run on."""
    j = _piece(given, value)
    return taken[j] + (taken[j + 1] - taken[j]) * (value - given[j]) / (given[j + 1] - given[j])
