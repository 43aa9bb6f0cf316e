"""Forecast new rows and take in their outcomes: the one path of `update` and `backtest`."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import TypeAlias, cast

import numpy as np

from quantrecal.blocks import progress_bar
from quantrecal.checks import Array
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.online.stream import Stream
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.recalibration.online.outcomes import (
    as_history,
    outcome_scores,
    refuse_repeats,
    row_hashes,
)
from quantrecal.recalibration.scoring import check_outcomes

#: Gives a fitted state whose method has been fitted afresh to a stream's window.
Refit: TypeAlias = Callable[[Fitted, Stream], Fitted]

#: The method is refitted when the window has grown by this factor: eight times as it doubles.
_GROWTH = 1.09
#: However many rows share a time, the window holds this many times.
_FEWEST_TIMES = 60
#: However often the method is refitted, an outcome may come this many steps late.
_LATE_STEPS = 10


def advance(
    fitted: Fitted, dist: Distribution, y: Array, rows: NewRows, refit: Refit, n_jobs: int | None
) -> tuple[Fitted, Warped]:
    """The state after these outcomes, and each one's forecast from what was known at its cutoff."""
    check_outcomes(dist, y)
    stream = cast(Stream, fitted.stream).knowing(rows)
    queries = stream.read(dist, rows)
    keys = row_hashes(queries, y, stream.names)
    refuse_repeats(stream.window, queries.time, keys)
    stream.require_in_window(queries)

    knots = np.empty((len(y), len(stream.levels)))
    waiting = np.lexsort([keys, queries.time])
    with progress_bar(len(y)) as report:
        while len(waiting):
            # Up to the next refit, which waits for the last row of its time.
            due = math.ceil(_GROWTH * stream.fitted_rows)
            times = queries.time[waiting]
            count = times.searchsorted(times[: due - len(stream.window)][-1], "right")
            batch, waiting = waiting[:count], waiting[count:]
            asked, base = queries[batch], dist[batch]
            starts = stream.starts(asked, base, fitted.correction, n_jobs)
            scores = outcome_scores(base, y[batch], starts, stream.levels, keys[batch], stream.seed)
            new = as_history(asked, scores, keys[batch], stream.window.settings)
            window, knots[batch] = stream.window.taking(new, starts, stream.series_count)
            stream = replace(stream, window=window)
            if len(window) >= due:
                stream = _without_ended_series(_before_refit(stream, fitted))
                fitted = refit(fitted, stream)
                if len(waiting) and rows.labels.groups is not None:
                    stream = stream.knowing(rows)
                    queries = replace(queries, series=rows.labels.groups.among(stream.names))
            report(len(batch))
    return replace(fitted, stream=stream), stream.distribution(dist, knots)


def _before_refit(stream: Stream, fitted: Fitted) -> Stream:
    """Shelve the current fit, and let go of the fits and the rows that are no longer needed."""
    window, rows = stream.window, stream.window.rows()
    needed = rows.time[-1] - window.step * (rows.horizon.max() + _LATE_STEPS)
    oldest = max(int(stream.fit_times.searchsorted(needed, "right")) - 1, 0)
    start = min(
        rows.time[-stream.most_rows :][0],
        np.unique(rows.time)[-_FEWEST_TIMES:][0],
        stream.fit_times[oldest],
    )
    if start > rows.time[0]:
        window = window.since(start)
    has_forgotten = oldest > 0 or start > rows.time[0]
    return replace(
        stream,
        window=window,
        earliest_cutoff=float(
            stream.fit_times[oldest] if has_forgotten else stream.earliest_cutoff
        ),
        fit_times=np.append(stream.fit_times[oldest:], rows.time[-1]),
        earlier_fits=(*stream.earlier_fits, fitted.correction)[oldest:],
        calibration_fit=stream.calibration_fit - oldest,
        fitted_rows=len(window),
    )


def _without_ended_series(stream: Stream) -> Stream:
    """Forget the series that have no row left in the window."""
    if not stream.names:
        return stream
    is_live = np.bincount(stream.window.rows().series, minlength=len(stream.names)) > 0
    names = tuple(compress(stream.names, is_live))
    return replace(stream, names=names, window=stream.window.of_series(is_live))
