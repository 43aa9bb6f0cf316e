"""Forecast new rows and take in their outcomes: the one path of `update` and `backtest`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from quantrecal.blocks import progress_bar
from quantrecal.checks import Array
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.fitted import Fitted
from quantrecal.corrections.online.history import History
from quantrecal.corrections.online.stream import Stream
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.recalibration.online.outcomes import (
    as_history,
    outcome_scores,
    refuse_repeats,
    row_hashes,
    uniform_draws,
)
from quantrecal.recalibration.scoring import check_outcomes

#: Gives a fitted state whose method has been fitted afresh to a stream's window.
Refit: TypeAlias = Callable[[Fitted, Stream], Fitted]

#: The method is refitted when the window has grown by this factor: five times as it doubles.
_GROWTH = 1.125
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
    queries, names = stream.read(dist, rows), stream.names
    keys = row_hashes(queries, y, names)
    refuse_repeats(stream.history, queries.time, keys)
    stream.require_in_window(queries)
    draws, levels = uniform_draws(keys, stream.seed), stream.settings.levels

    knots = np.empty(queries.starts.shape)
    waiting = np.lexsort([draws, keys, queries.time])
    with progress_bar(len(y)) as report:
        while len(waiting):
            # Up to the next refit, which waits for the last row of its time.
            due = int(np.ceil(_GROWTH * stream.fitted_rows))
            times = queries.time[waiting]
            last = times[: due - len(stream.history)][-1]
            batch, waiting = np.split(waiting, [times.searchsorted(last, "right")])
            started = stream.with_starts(queries[batch], dist[batch], fitted.correction, n_jobs)
            scores = outcome_scores(dist[batch], y[batch], started.starts, levels, draws[batch])
            stream, knots[batch] = take_in(stream, as_history(started, scores, keys[batch]))
            if len(stream.history) >= due:
                stream = _before_refit(stream, fitted)
                fitted = refit(fitted, stream)
            report(len(batch))
    stream = _without_ended_series(stream) if stream.names else stream
    return replace(fitted, stream=stream), stream.distribution(dist, knots)


def take_in(stream: Stream, new: History) -> tuple[Stream, Array]:
    """The stream with the sorted rows `new` in its window and its filters, and their knots."""
    old = len(stream.history)
    looks_back = new.cutoff.min() < stream.history.time[-1]
    history, order = stream.history.followed_by(new), np.arange(old + len(new))
    if looks_back:
        order = history.order
        history = history[order]
    stream, knots, rows = _filtered(replace(stream, history=history), 0 if looks_back else old)
    return stream, knots[order[rows].argsort()[-len(new) :]]


def replayed(stream: Stream) -> Stream:
    """The stream with the sums that its whole window gives."""
    return _filtered(stream, 0)[0]


def _filtered(stream: Stream, first: int) -> tuple[Stream, Array, Array]:
    """Run the filters from the window's row `first`: the stream, some knots, and whose they are."""
    history = stream.history
    places = np.where(history.is_forecast[first:], stream.places(history[first:]), -1)
    ranks, sums, knots, rows = history.ranks.copy(), [], [], []
    for place in range(len(stream.horizons)):
        own = first + np.flatnonzero(places == place)
        found, ranks[own], after = stream.run(place, history[own], history[:0], afresh=not first)
        sums.append(after._asdict())
        knots.append(found)
        rows.append(own)
    stream = replace(stream, history=replace(history, ranks=ranks), sums=tuple(sums))
    return stream, np.concatenate(knots), np.concatenate(rows)


def _before_refit(stream: Stream, fitted: Fitted) -> Stream:
    """Shelve the current fit, and let go of the fits and the rows that are no longer needed."""
    times = stream.history.time
    needed = times[-1] - stream.step * (stream.history.horizon.max() + _LATE_STEPS)
    oldest = max(stream.fit_times.searchsorted(needed, "right") - 1, 0)
    start = min(
        times[-stream.most_rows :][0],
        np.unique(times)[-_FEWEST_TIMES:][0],
        stream.fit_times[oldest],
    )
    first = int(times.searchsorted(start))
    if oldest or first:
        stream = replace(_from_row(stream, first), earliest_cutoff=float(stream.fit_times[oldest]))
    return replace(
        stream,
        fit_times=np.append(stream.fit_times[oldest:], times[-1]),
        earlier_fits=(*stream.earlier_fits, fitted.correction)[oldest:],
        fitted_rows=len(stream.history),
    )


def _from_row(stream: Stream, first: int) -> Stream:
    """Move the window's start. Only the coverage tracker remembers the rows before it."""
    if first == 0:
        return stream
    history = stream.history
    dropped = replayed(replace(stream, history=history[:first]))
    offsets = np.array([sums["offsets"] for sums in dropped.sums])
    return replayed(replace(stream, history=history[first:], first_offsets=offsets))


def _without_ended_series(stream: Stream) -> Stream:
    """Forget the series that have no row left in the window."""
    history = stream.history
    is_live = np.bincount(history.series, minlength=len(stream.names)) > 0
    if is_live.all():
        return stream
    names = tuple(name for name, live in zip(stream.names, is_live, strict=True) if live)
    history = replace(history, series=(is_live.cumsum() - 1)[history.series])
    return replayed(replace(stream, names=names, history=history))
