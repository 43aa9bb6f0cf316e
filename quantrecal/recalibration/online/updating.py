"""Forecast new rows and take in their outcomes: the one path of `update` and `backtest`."""

import math
from dataclasses import replace
from itertools import compress

import numpy as np

from quantrecal.blocks import progress_bar
from quantrecal.checks import Array
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.online.rows import Rows
from quantrecal.corrections.online.stream import Fit, Stream
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.recalibration.online.outcomes import (
    noting_batch,
    require_near,
    with_scores,
    within_support,
)
from quantrecal.recalibration.online.refitting import (
    Method,
    stream_of,
    with_copula,
    with_familiarity,
    with_first_fit,
    with_fit,
)
from quantrecal.recalibration.online.revisions import known_rows, last_copies, revised
from quantrecal.recalibration.scoring import check_outcomes

#: However many rows share a time, the window holds this many independent times' worth.
_FEWEST_TIMES = 60
#: However often the method is refitted, an outcome may come this many steps late.
_LATE_STEPS = 10


def advance(
    fitted: Fitted, method: Method, dist: Distribution, y: Array, is_outlier: Array, new: NewRows
) -> tuple[Fitted, Warped]:
    """The state after the outcomes y, and each one's forecast from what was known at its cutoff.

    The outcomes in the mask `is_outlier` may be impossible under the base.
    """
    reported, y = y, within_support(dist, y, is_outlier)
    check_outcomes(dist, y)
    stream = stream_of(fitted).knowing(new.labels.groups)
    rows, window = stream.read(dist, new).having(y=reported), stream.window
    if len(window):
        first, last, step = window.first_time, window.last_time, window.calendar.step
        require_near(rows.time, first, last, step)
        require_near(rows.cutoff.clip(max=last), first - window.span * step, last, step, "cutoff")
    fitted = replace(fitted, stream=noting_batch(stream, rows))
    is_taken, is_known = last_copies(stream, rows), known_rows(stream, rows)
    knots = np.empty((len(y), len(window.settings.levels)))

    def prepared(part: Array) -> Rows:
        stream = stream_of(fitted)
        with_method = stream.with_method(rows[part], fitted.correction, method.n_jobs)
        return with_scores(with_method, dist[part], y[part], stream)

    if len(known := np.flatnonzero(is_known)):
        fitted = revised(fitted, method, prepared(known[is_taken[known]]))
        knots[known] = stream_of(fitted).window.forecast(prepared(known))
    waiting = np.flatnonzero(~is_known)
    waiting = waiting[rows.time[waiting].argsort(kind="stable")]
    with progress_bar(len(waiting)) as report:
        while len(waiting):
            # Up to the next refit, which waits for the last row of its time.
            stream, times = stream_of(fitted), rows.time[waiting]
            time = times[: max(stream.refit_at - len(stream.window), 1)][-1]
            part, waiting = np.split(waiting, [times.searchsorted(time, "right")])
            batch = prepared(part)
            window = stream.window.adding(batch[is_taken[part]])
            knots[part] = window.forecast(batch)
            fitted = replace(fitted, stream=replace(stream, window=window))
            if len(window) >= stream.refit_at:
                fitted = _refitted(fitted, method, float(time))
                if len(waiting) and new.labels.groups is not None:
                    # Series that had no rows yet may have been forgotten, and others renumbered.
                    stream = stream_of(fitted).knowing(new.labels.groups)
                    fitted = replace(fitted, stream=stream)
                    rows = rows.having(series=stream.series_of(new.labels))
            report(len(part))
    return fitted, stream.distribution(dist, knots)


def _refitted(fitted: Fitted, method: Method, time: float) -> Fitted:
    """Refit once the rows of `time` have come, and let go of what is no longer needed."""
    stream = stream_of(fitted)
    # Late rows may bring a refit too. The last time is left out then, since it may be mistyped.
    time = max(time, float(np.unique(stream.window.rows().time)[-2:][0]))
    if stream.fits:
        uses_time = method.refits_on_time and stream.window.span == 1
        fitted = replace(fitted, stream=_shortened(stream, time))
        fitted = with_fit(fitted, method, Fit(time, uses_time))
    else:
        fitted = with_first_fit(fitted, method, time)
    return with_familiarity(with_copula(fitted)) if stream_of(fitted).fits else fitted


def _shortened(stream: Stream, now: float) -> Stream:
    """Without the fits, the rows and the series that are too old to matter."""
    window, rows = stream.window, stream.window.rows()
    cutoffs = np.unique(rows.cutoff)
    old = cutoffs[window.calendar.horizons(now, cutoffs) >= window.span + _LATE_STEPS]
    if len(old) == 0:
        return stream
    first_fit = np.searchsorted([fit.time for fit in stream.fits], old[-1], "right") - 1
    stream = replace(stream, fits=stream.fits[max(first_fit, 0) :])

    fewest_times = math.ceil(_FEWEST_TIMES * window.settings.tempo)
    oldest = min(rows.time[-stream.most_rows :][0], np.unique(rows.time)[-fewest_times:][0])
    # The window starts at a cutoff, where the fewest forecasts are pending.
    start = float(old[old < oldest].max(initial=-np.inf))
    if start < rows.time[0]:
        return stream
    window = window.since(start)
    if not stream.names:
        return replace(stream, window=window)
    is_live = np.bincount(window.rows().series, minlength=len(stream.names)) > 0
    names = tuple(compress(stream.names, is_live))
    return replace(stream, names=names, window=window.of_series(is_live))
