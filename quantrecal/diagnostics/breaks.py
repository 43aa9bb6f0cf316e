"""A multiscale scan for spells of time in which a forecast is worse than at other times.

The rows of each time are averaged. Windows of every length are then contrasted with the other
times, in the scores' level and in their spread. Each length gets an equal share of the error
rate, as in Walther and Perry's Bonferroni scan. The noise is an autoregression whose fit allows
for the contrast under test, so that a break is not taken for serial dependence.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg import solve_toeplitz
from scipy.special import ndtr, ndtri, stdtr

from quantrecal.checks import Array
from quantrecal.diagnostics.faults import LEAST_BIAS

#: Scores are clipped here, and a window has this many rows, so that two outliers make no break.
#: Where that many rows lie beyond the limit, it moves out by up to as much again.
_CLIP, _FEWEST_ROWS = 4.0, 5
#: Windows of one length start this share of it apart, and the next length is that much longer.
_STRIDE = 0.25
#: A spell has an edge only if the times beyond it are better by this many standard errors.
#: The best of all edges in a series without one passes that about 2% of the time.
_EDGE = 3.5
#: Enough that the latest spell is seldom crowded out by stronger ones before it.
_MOST_SCANS = 15


class Break(NamedTuple):
    """The first and the last time of a spell, and the sign of its "bias" or its "spread"."""

    first: float
    last: float
    fault: str
    sign: int


def find_breaks(time: Array, scores: Array, weights: Array, error_rate: float) -> list[Break]:
    """The spells in order of time. All the rows must have weight.

    The strongest spell is found first, and the scan is repeated without its times.
    """
    times, places = np.unique(time, return_inverse=True)
    limit = np.clip(np.sort(abs(scores))[-_FEWEST_ROWS], _CLIP, 2 * _CLIP)
    level = scores.clip(-limit, limit)
    # The normal score of |z| is standard normal under a right forecast, as z itself is.
    spread = -ndtri(2 * ndtr(-abs(level))).clip(max=_CLIP)
    both = [_Series.of(values, weights, places) for values in (level, spread)]
    labels = np.zeros(len(times), int)
    for _ in range(_MOST_SCANS):
        left = np.flatnonzero(labels == 0)
        spell = _strongest_spell(both, left, error_rate)
        if spell is not None and spell.pvalue > error_rate:
            # Two spells can pass for dependence together, so the next is tested without this one.
            spell = _strongest_spell(both, np.setdiff1d(left, spell.times), error_rate)
        if spell is None or spell.pvalue > error_rate:
            break
        labels[spell.times] = spell.label
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1), len(times)]
    return [
        Break(times[start], times[stop - 1], ("bias", "spread")[abs(label) - 1], np.sign(label))
        for start, stop in pairwise(edges)
        if (label := labels[start])
    ]


@dataclass(frozen=True)
class _Series:
    """Each time's mean of some normal scores, its precision, and its effective number of rows."""

    means: Array
    precisions: Array
    rows: Array

    @classmethod
    def of(cls, values: Array, weights: Array, places: Array) -> _Series:
        totals = np.bincount(places, weights)
        means = np.bincount(places, weights * values) / totals
        rows = totals**2 / np.bincount(places, weights**2)
        # The variance that a time's rows share does not average out, however many they are.
        within = np.square(values - means[places]).sum() / max(len(values) - len(means), 1)
        shared = np.clip(1 - within / max(values.var(), 1), 0, 1)
        return cls(means, 1 / (shared + (1 - shared) / rows), rows)

    def take(self, times: Array | slice) -> _Series:
        return _Series(self.means[times], self.precisions[times], self.rows[times])

    def mean(self, times: Array | slice = slice(None)) -> float:
        return float(np.average(self.means[times], weights=self.precisions[times]))

    def long_run_variances(self, window: Array | None = None, unsigned: bool = False) -> Array:
        """The variance of a mean over times, times its precision, for each length from 0 on.

        The mask `window` gets a mean of its own, unless a ramp fits better. `unsigned`
        counts every correlation as positive. The result is never less than independent rows
        would give under a right forecast.
        """
        roots = np.sqrt(self.precisions)
        residuals = roots * (self.means - self.mean())
        inflation = _inflation(residuals, unsigned)
        if window is not None:
            times = np.arange(len(window))
            # A ramp starts at the first time, or as far before the window as that is long.
            onsets = (0, max(window.argmax() - window.sum(), 0))
            shapes = [1.0 * window, *(np.maximum(times - onset, 0) for onset in onsets)]
            fits = [
                np.polyval(np.polyfit(shape, self.means, 1, w=roots), shape) for shape in shapes
            ]
            residuals = min((roots * (self.means - fit) for fit in fits), key=np.var)
            # A true break inflates the first estimate. Taking out the most extreme window of a
            # series without one deflates the second.
            inflation = np.sqrt(inflation * _inflation(residuals, unsigned))
        return inflation * max(residuals.var(ddof=2), np.mean(self.precisions / self.rows))

    def contrast(self, starts: Array, stops: Array, variances: Array) -> tuple[Array, Array, Array]:
        """The means in and outside of each window, and their difference in standard errors."""
        precision = _window_sums(self.precisions, starts, stops)
        total = _window_sums(self.precisions * self.means, starts, stops)
        rest = self.precisions.sum() - precision
        inside, outside = total / precision, (self.precisions @ self.means - total) / rest
        lengths = stops - starts
        variance = variances[lengths] / precision + variances[len(self.means) - lengths] / rest
        return inside, outside, (inside - outside) / np.sqrt(variance)


class _Window(NamedTuple):
    start: int
    stop: int
    #: Whether the window's mean lies above or below that of the other times.
    sign: int
    variances: Array
    #: Adjusted for the number of windows.
    pvalue: float = 1.0


class _Spell(NamedTuple):
    times: Array
    #: ±1 for a bias, and ±2 for a wrong spread.
    label: int
    pvalue: float


def _strongest_spell(both: list[_Series], times: Array, error_rate: float) -> _Spell | None:
    """Among these `times`, the worse side of the most significant contrast in level or spread."""
    both = [series.take(times) for series in both]
    spells = []
    for series in both:
        if (window := _best_window(series, both[0])) is not None:
            inside = _dated(series, window, ramps=True)
            worse = inside if abs(series.mean(inside)) > abs(series.mean(~inside)) else ~inside
            # A shift also raises the scores of |z|, but by less than its own size.
            means = np.array([each.mean(worse) for each in both])
            fault = abs(means).argmax()
            label = int((1 + fault) * np.sign(means[fault]))
            spells.append(_Spell(times[worse], label, window.pvalue * len(both)))
    # The level comes first, since it dates a bias best. But a volatile spell holds short runs of
    # large errors of one sign, which are no bias.
    proven = [spell for spell in spells if spell.pvalue <= error_rate]
    if proven:
        return next((spell for spell in proven if spell.label == 2), proven[0])
    return min(spells, key=lambda spell: spell.pvalue, default=None)


def _best_window(series: _Series, level: _Series) -> _Window | None:
    """Among those where the worse side of the contrast is wrong by enough to matter."""
    count = len(series.means)
    if count < 3:
        return None
    starts, stops, looks = _windows(count)
    independent = np.full(count + 1, np.mean(series.precisions / series.rows))
    inside, outside, scores = series.contrast(starts, stops, independent)
    has_rows = _window_sums(series.rows, starts, stops).round() >= _FEWEST_ROWS
    eligible = has_rows & (np.maximum(abs(inside), abs(outside)) > LEAST_BIAS)
    if not eligible.any():
        return None
    best = np.where(eligible, scores**2 / 2 - np.log(looks), -np.inf).argmax()
    window = _Window(starts[best], stops[best], np.sign(scores[best]), independent)
    spell = _dated(series, window, ramps=False)
    variances = series.long_run_variances(spell)
    if series is not level:
        # Large scores persist as long as the level does, which their own correlation understates.
        of_level = level.long_run_variances(spell, unsigned=True)
        variances = np.maximum(variances, of_level * np.mean(series.precisions / level.precisions))
    score = series.contrast(starts[[best]], stops[[best]], variances)[2][0]
    # The variance rests on as many independent values as the series is worth at this scale.
    freedom = (count - 2) * variances[1] / variances[window.stop - window.start]
    # Under any dependence, a mean of standard normal scores has a variance of at most 1.
    sd = np.sqrt(max(variances[1] / series.precisions.mean(), 1))
    gross = abs(abs(inside[best]) - abs(outside[best])) / sd
    pvalue = 2 * min(stdtr(freedom, -abs(score)), ndtr(-gross)) * looks[best]
    return window._replace(variances=variances, pvalue=pvalue)


def _dated(series: _Series, window: _Window, ramps: bool) -> Array:
    """A mask of the window's times, once each of its edges is moved to where it fits best."""
    count = len(series.means)
    backwards = series.take(slice(window.start, None)).take(slice(None, None, -1))
    stop = count - _edge(backwards, window, ramps)
    start = _edge(series.take(slice(stop)), window, ramps)
    if (start, stop) == (0, count):
        start, stop = window.start, window.stop
    return (start <= np.arange(count)) & (np.arange(count) < stop)


def _windows(count: int) -> tuple[Array, Array, Array]:
    """Each window's start, its stop, and the number of tests that its p-value must allow for.

    The window that holds the latest time gets half of its length's error rate, since a monitor
    cares most about it. None is longer than half of the series: the times outside a window may
    be the faulty ones.
    """
    by_length, length = [], 1
    while length <= count // 2:
        stride = max(int(_STRIDE * length), 1)
        starts = np.append(np.arange(0, count - length, stride), count - length)
        shares = np.append(np.full(len(starts) - 1, 2 * (len(starts) - 1)), 2)
        by_length.append([starts, starts + length, shares])
        length += stride
    starts, stops, alike = np.hstack(by_length)
    return starts, stops, alike * len(by_length)


def _edge(series: _Series, window: _Window, ramps: bool) -> int:
    """Where the spell that ends this series begins, or 0 if no earlier part differs from it.

    It is the start of a step, or with `ramps` of a ramp if that fits better by least squares. A
    step alone would put the start of a gradual drift a third of the way along it.
    """
    count = len(series.means)
    if count < 2:
        return 0
    shares = series.precisions / series.precisions.sum()
    excess = _onward(window.sign * shares * (series.means - series.mean()))[1:]
    later = _onward(shares)[1:]
    fits = excess / np.sqrt(later * shares.cumsum()[:-1])
    score = series.contrast(1 + fits.argmax(keepdims=True), np.array([count]), window.variances)[2]
    if ramps:
        # A ramp is the sum of all the steps from its start on, so its sums are sums of theirs.
        mean = _onward(later)
        fits = np.maximum(fits, _onward(excess) / np.sqrt(2 * _onward(mean) - mean - mean**2))
    return 1 + int(fits.argmax()) if window.sign * score[0] > _EDGE else 0


def _onward(values: Array) -> Array:
    """The sum from each place to the end."""
    return values[::-1].cumsum()[::-1]


def _window_sums(values: Array, starts: Array, stops: Array) -> Array:
    running = np.append(0, values.cumsum())
    return running[stops] - running[starts]


def _inflation(values: Array, unsigned: bool) -> Array:
    """How many times dependence raises the variance of a mean, for each length from 0 on."""
    correlations = _autocorrelations(values)[1:]
    pairs = np.append(0, abs(correlations) if unsigned else correlations).cumsum().cumsum()
    return np.append(1, 1 + 2 * pairs / np.arange(1, len(values) + 1)).clip(min=1)


def _autocorrelations(values: Array) -> Array:
    """At every lag, under the autoregression that Yule–Walker and AIC choose, as R's `ar` does."""
    count = len(values)
    size = fft.next_fast_len(4 * count)
    covariances = fft.irfft(abs(fft.rfft(values, size)) ** 2, size)
    best, least = np.empty(0), 0.0
    if covariances[0] > 0:
        observed = covariances / covariances[0]
        for order in range(1, min(int(10 * np.log10(count)), count // 4) + 1):
            coefficients = solve_toeplitz(observed[:order], observed[1 : order + 1])
            aic = count * np.log(1 - coefficients @ observed[1 : order + 1]) + 2 * order
            if aic < least:
                best, least = coefficients, aic
    modelled = fft.irfft(abs(fft.rfft(np.append(1, -best), size)) ** -2.0, size)
    return modelled[:count] / modelled[0]
