"""The loop that forecasts rows and learns from their outcomes, in the order of time.

Everything is in normal scores. Each expert shifts and stretches a starting forecast by the
discounted mean and size of its errors, and takes the quantiles of what is left. The experts are
averaged by their recent pinball loss. Last, each level is moved by its own record of coverage
(MultiQT: Ding, Gibbs and Tibshirani, 2025).
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled
from quantrecal.corrections.online.state import STARTS, ZONES, Settings, Sums

#: The mean absolute value of a standard normal.
_NORMAL_SIZE = (2 / np.pi) ** 0.5
#: Keeps a ratio finite where every error is zero.
_TINY = 1e-12
#: Relative to the knots' size, and just above rounding.
_LEAST_GAP = 1e-12


@compiled
def run(
    settings: Settings,
    sums: Sums,
    starts: Array,
    series: Array,
    cutoff: Array,
    idle: Array,
    time: Array,
    scores: Array,
    ranks: Array,
) -> Array:
    """Each row's knots, from the outcomes up to its `cutoff`. It alters `sums` and `ranks`.

    `starts` holds the method's knots as (rows, levels), and `idle` says by how many steps the last
    outcome before a cutoff is overdue. The rows with outcomes come first, sorted by `time`. Their
    `ranks` count the knots below their `scores`, and are filled in where they are negative.
    """
    rows, known, experts = len(starts), len(time), len(sums.counts)
    knots = np.empty(starts.shape)
    # What a row will teach is worked out when it is forecast, and held back until its time.
    errors = np.empty((known, STARTS))
    sizes = np.empty((known, STARTS, len(settings.locations)))
    bins = np.empty((known, experts), np.int16)
    losses = np.empty((known, experts, ZONES))
    proposals = np.empty((experts, len(settings.levels)))
    queue, issued, first = np.argsort(cutoff, kind="mergesort"), 0, 0
    while issued < rows or first < known:
        shapes, weights = _residual_quantiles(settings, sums), _weights(settings, sums)
        while issued < rows and (first == known or cutoff[queue[issued]] < time[first]):
            row = queue[issued]
            issued += 1
            shift, stretch = _filtered(settings, sums, series[row])
            _propose(settings, starts[row], shift, stretch, shapes, idle[row], proposals)
            _combine(settings, proposals, weights, sums.offsets, knots[row])
            if row < known:
                lesson = errors[row], sizes[row], bins[row]
                _measure(settings, starts[row], scores[row], shift, stretch, *lesson)
                _judge(settings, proposals, scores[row], losses[row])
                # Every series counts alike, however large its errors.
                unit = _relative_size(settings, sums, series[row], STARTS - 1, 0)
                losses[row] /= max(unit, settings.least_unit)
                if ranks[row] < 0:
                    ranks[row] = np.searchsorted(knots[row], scores[row])
        if first < known:
            now = slice(first, np.searchsorted(time, time[first], side="right"))
            _learn_filters(settings, sums, series[now], errors[now], sizes[now])
            _learn_experts(settings, sums, bins[now], losses[now])
            _track(settings, sums.offsets, ranks[now])
            first = now.stop
    return knots


@compiled
def _track(settings: Settings, offsets: Array, ranks: Array) -> None:
    """Move each level by how far the share of one time's outcomes below it was off."""
    for j in range(len(offsets)):
        offsets[j] += settings.tracking_rate * (settings.probs[j] - np.mean(ranks <= j))


@compiled
def _kept(half_life: float, steps: float) -> float:
    return np.exp2(-steps / half_life)


@compiled
def _shrunk(pooled: float, own: Array, setting: Array, age: float) -> float:
    """A series' discounted mean, drawn towards the pool's."""
    half_life, worth = setting[0], setting[1]
    if worth == 0:
        return pooled
    kept = _kept(half_life, age)
    return (kept * own[0] + worth * pooled) / (kept * own[1] + worth)


@compiled
def _pooled(pair: Array, otherwise: float) -> float:
    return pair[0] / pair[1] if pair[1] else otherwise


@compiled
def _relative_size(settings: Settings, sums: Sums, series: int, s: int, m: int) -> float:
    """A series' errors over the pool's by the slowest filter, drawn towards 1 on a log scale."""
    own, age = sums.sizes[1 + series, s, m, -1], sums.clocks[0] - sums.clocks[1 + series]
    half_life, worth = settings.scales[-1, 0], settings.scales[-1, 1]
    if worth == 0 or own[1] == 0:
        return 1.0
    ratio = (_pooled(own, 1.0) + _TINY) / (_pooled(sums.sizes[0, s, m, -1], 1.0) + _TINY)
    weight = _kept(half_life, age) * own[1]
    return ratio ** (weight / (weight + 1))


@compiled
def _filtered(settings: Settings, sums: Sums, series: int) -> tuple[Array, Array]:
    """The filters' values for a series, as (starts, locations) and (starts, locations, scales)."""
    own, age = 1 + series, sums.clocks[0] - sums.clocks[1 + series]
    shift, stretch = np.zeros(sums.errors.shape[1:3]), np.ones(sums.sizes.shape[1:4])
    for s, m in np.ndindex(shift.shape):
        unit = _relative_size(settings, sums, series, s, m)
        if m > 0:
            pooled = unit * _pooled(sums.errors[0, s, m], 0.0)
            shift[s, m] = _shrunk(pooled, sums.errors[own, s, m], settings.locations[m], age)
        for c in range(1, len(settings.scales)):
            pooled = unit * _pooled(sums.sizes[0, s, m, c], 1.0)
            if settings.locations[m, 1] and not sums.clocks[own]:
                # A new series has no shift of its own to make its errors smaller.
                pooled = _pooled(sums.sizes[0, s, 0, c], 1.0)
            size = _shrunk(pooled, sums.sizes[own, s, m, c], settings.scales[c], age)
            stretch[s, m, c] = max(size, _TINY)
    return shift, stretch


@compiled
def _residual_quantiles(settings: Settings, sums: Sums) -> Array:
    """Each expert's, as (experts, levels)."""
    levels, edges, outer = settings.levels, settings.edges, settings.outer
    shapes = np.empty((len(sums.counts), len(levels)))
    middle, last = len(levels) // 2, len(levels) - 1
    for expert, shape in enumerate(shapes):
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


@compiled
def _weights(settings: Settings, sums: Sums) -> Array:
    """As (zones, experts)."""
    weights = np.empty((ZONES, len(sums.losses)))
    for zone in range(ZONES):
        losses = sums.losses[:, zone]
        best = losses.min()
        weights[zone] = np.exp(-settings.sharpness * (losses - best) / (best + _TINY))
        weights[zone] /= weights[zone].sum()
    return weights


@compiled
def _through(given: Array, taken: Array, value: float) -> float:
    """Linear interpolation from increasing `given` to `taken`, with end pieces that run on."""
    piece = 0
    for j in range(1, len(given) - 1):
        piece += given[j] <= value
    slope = (taken[piece + 1] - taken[piece]) / (given[piece + 1] - given[piece])
    return taken[piece] + slope * (value - given[piece])


@compiled
def _centre_and_width(settings: Settings, start: Array) -> tuple[float, float]:
    middle = len(start) // 2
    low, high = middle - settings.width_places, middle + settings.width_places
    width = (start[high] - start[low]) / (settings.levels[high] - settings.levels[low])
    return start[middle], max(width, _TINY)


@compiled
def _propose(
    settings: Settings,
    start: Array,
    shift: Array,
    stretch: Array,
    shapes: Array,
    idle: float,
    proposals: Array,
) -> None:
    """Fill in each expert's knots for one row."""
    centre, width = _centre_and_width(settings, start)
    for expert, (s, m, c) in enumerate(np.ndindex(stretch.shape)):
        for j in range(len(start)):
            if s == 0:
                residual = _through(settings.levels, start, shapes[expert, j]) - centre
                proposals[expert, j] = centre + width * shift[s, m] + stretch[s, m, c] * residual
            else:
                proposals[expert, j] = shift[s, m] + stretch[s, m, c] * shapes[expert, j]
    if idle:
        # Old errors say less and less. The first expert's are those of the method itself, but
        # mostly of its earlier fits, so the present fit counts as much.
        lasting = (proposals[0] + start) / 2
        for expert, (_, m, c) in enumerate(np.ndindex(stretch.shape)):
            half_life = min(settings.locations[m, 0], settings.scales[c, 0])
            kept = _kept(settings.persistence * half_life, idle)
            for j in range(len(start)):
                proposals[expert, j] = kept * proposals[expert, j] + (1 - kept) * lasting[j]


@compiled
def _combine(
    settings: Settings, proposals: Array, weights: Array, offsets: Array, knots: Array
) -> None:
    """Fill in one row's forecast: the experts' average, read at the tracked levels."""
    mixed = np.zeros(len(knots))
    for expert, j in np.ndindex(proposals.shape):
        mixed[j] += weights[settings.zones[j], expert] * proposals[expert, j]
    mixed.sort()
    for j, level in enumerate(_isotonic(settings.levels + offsets)):
        knots[j] = _through(settings.levels, mixed, level)
    gap = _LEAST_GAP * (1 + max(abs(knots[0]), abs(knots[-1])))
    for j in range(1, len(knots)):
        knots[j] = max(knots[j], knots[j - 1] + gap)


@compiled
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


@compiled
def _measure(
    settings: Settings,
    start: Array,
    score: float,
    shift: Array,
    stretch: Array,
    errors: Array,
    sizes: Array,
    bins: Array,
) -> None:
    """Fill in an outcome's error under each start, its size under each shift, and its bins."""
    centre, width = _centre_and_width(settings, start)
    raw = ((score - centre) / width, score)
    for expert, (s, m, c) in enumerate(np.ndindex(stretch.shape)):
        residual = (raw[s] - shift[s, m]) / stretch[s, m, c]
        if s == 0:
            residual = _through(start, settings.levels, centre + width * residual)
        bins[expert] = np.searchsorted(settings.edges[1:-1], residual)
    for s in range(STARTS):
        limit = settings.wildest * max(stretch[s, 0, 1:].max(), 1.0)
        errors[s] = min(max(raw[s], -limit), limit)
        for m in range(len(settings.locations)):
            sizes[s, m] = abs(errors[s] - shift[s, m]) / _NORMAL_SIZE


@compiled
def _judge(settings: Settings, proposals: Array, score: float, losses: Array) -> None:
    """Fill in each expert's pinball loss in each zone."""
    # Beyond every expert's knots the loss grows alike for all, and would only drown the rest.
    score = min(max(score, proposals[:, 0].min()), proposals[:, -1].max())
    losses[:] = 0
    for expert in range(len(proposals)):
        for j in range(settings.outer, len(settings.levels) - settings.outer):
            error = score - proposals[expert, j]
            losses[expert, settings.zones[j]] += error * (settings.probs[j] - (error < 0))


@compiled
def _learn_filters(
    settings: Settings, sums: Sums, series: Array, errors: Array, sizes: Array
) -> None:
    """Take in one time's rows. For the pool they count as one outcome."""
    now = sums.clocks[0] + 1
    for row in range(len(series)):
        for place, weight in ((0, 1 / len(series)), (1 + series[row], 1.0)):
            age = now - sums.clocks[place]
            sums.clocks[place] = now
            for s, m in np.ndindex(sizes.shape[1:]):
                kept = _kept(settings.locations[m, 0], age)
                _add(sums.errors[place, s, m], kept, errors[row, s], weight)
                for c in range(1, len(settings.scales)):
                    kept = _kept(settings.scales[c, 0], age)
                    _add(sums.sizes[place, s, m, c], kept, sizes[row, s, m], weight)


@compiled
def _add(pair: Array, kept: float, value: float, weight: float) -> None:
    pair[0] = kept * pair[0] + weight * value
    pair[1] = kept * pair[1] + weight


@compiled
def _learn_experts(settings: Settings, sums: Sums, bins: Array, losses: Array) -> None:
    sums.counts[:] *= _kept(settings.count_half_life, 1.0)
    sums.losses[:] *= _kept(settings.loss_half_life, 1.0)
    for row, expert in np.ndindex(bins.shape):
        sums.counts[expert, bins[row, expert]] += 1
        for zone in range(ZONES):
            sums.losses[expert, zone] += losses[row, expert, zone] / len(bins)
