"""Start a stream from the calibration rows, and fit a method to a stream's window."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.online.history import History
from quantrecal.corrections.online.stream import Stream, read_queries, steps_ahead
from quantrecal.recalibration.online.outcomes import as_history, row_hashes
from quantrecal.recalibration.online.tuning import choose_settings
from quantrecal.recalibration.online.updating import replayed
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.calibration import Sample
from quantrecal.sample.encoding import Column, Encoder
from quantrecal.sample.labels import Labels

#: The window holds this many rows, or as many as calibration had.
_WINDOW_ROWS = 20_000
#: A fit to fewer rows would teach the filters nothing of the full fit's errors.
_FEWEST_TO_WARM_UP = 20
#: Horizons are followed one by one up to this many steps, and then in bands that grow by a factor.
_EXACT_HORIZONS, _BAND_GROWTH = 24, 1.25


def with_horizon(sample: Sample) -> Sample:
    """`sample`, with each row's horizon as its last feature if it has cutoffs."""
    if sample.time is None or sample.cutoff is None:
        return sample
    step = _usual_step(sample.time[sample.weights > 0])
    table = np.column_stack([sample.table, steps_ahead(sample.time, sample.cutoff, step)])
    return replace(sample, table=table, encoder=_naming_horizon(sample.encoder))


def open_stream(rows: ScoredSample, seed: int) -> Stream:
    """A stream whose window holds the calibration `rows`, and whose filters have seen nothing."""
    time = np.asarray(rows.time)
    groups = None if rows.groups is None else Labels(rows.groups, rows.group_names)
    settings, step = choose_settings(is_panel=groups is not None), _usual_step(time)
    features = rows.features if rows.cutoff is None else rows.features[:, :-1]
    described = NewRows(features, time=time, cutoff=rows.cutoff, groups=groups)
    queries = read_queries(rows.dist, described, step, rows.group_names, settings.levels)
    history = as_history(queries, rows.scores, row_hashes(queries, rows.y, rows.group_names))
    history = replace(history, weights=rows.weights / rows.weights.mean())
    horizons = _bands(history.horizon)
    return Stream(
        tuning=settings._asdict(),
        step=step,
        has_cutoffs=rows.cutoff is not None,
        horizons=horizons,
        names=rows.group_names,
        history=history[history.order],
        earliest_cutoff=float(history.cutoff.min()),
        fit_times=np.array([time.max()]),
        earlier_fits=(),
        calibration_time=float(time.max()),
        sums=(),
        first_offsets=np.zeros((len(horizons), len(settings.levels))),
        fitted_rows=len(rows),
        most_rows=max(len(rows), _WINDOW_ROWS),
        seed=seed,
    )


def warmed_up(
    stream: Stream, current: Correction, learn: Callable[[History], Correction], n_jobs: int | None
) -> Stream:
    """Fit the method to the earlier half of the window, and run the filters over the later half."""
    history = stream.history
    early = history[history.time < history.time[len(history) // 2]]
    if len(early) >= _FEWEST_TO_WARM_UP and np.ptp(early.time) > 0:
        # The method's options may ask for more rows than half holds. The filters then start cold.
        with suppress(ValueError):
            fit_times = np.append(early.time[-1], stream.fit_times)
            stream = replace(stream, earlier_fits=(learn(early),), fit_times=fit_times)
    starts = stream.with_starts(history, history.stand_in, current, n_jobs).starts
    history = replace(history, starts=starts, is_forecast=history.cutoff >= stream.fit_times[0])
    return replayed(replace(stream, history=history))


def in_time(history: History, stream: Stream, encoder: Encoder | None) -> ScoredSample:
    """Rows of the window as calibration rows, with the stand-in for their base."""
    shuffled = history[history.keys.argsort(kind="stable")]
    order = shuffled.scores.argsort(kind="stable")
    rows = shuffled[order]
    return ScoredSample(
        y=rows.centre + rows.spread * rows.scores,
        weights=rows.weights,
        position=order,
        groups=rows.series if stream.names else None,
        time=rows.time,
        table=shuffled.features,
        encoder=_naming_horizon(encoder) if stream.has_cutoffs else encoder,
        dist=rows.stand_in,
        scores=rows.scores,
    )


def out_of_time(rows: ScoredSample, stream: Stream) -> ScoredSample:
    """`rows` for a refit, in which every fold learns from the whole window, its end included.

    That fit is sharper and too sure of itself, and the filters mend the latter. An outcome that
    was forecast from several cutoffs stays in one fold.
    """
    times = np.unique(np.asarray(rows.time), return_inverse=True)[1]
    return replace(rows, time=None, groups=times if stream.has_cutoffs else None)


def _naming_horizon(encoder: Encoder | None) -> Encoder:
    encoder = encoder or Encoder((), named=False)
    return replace(encoder, columns=(*encoder.columns, Column("horizon", "number")))


def _usual_step(time: Array) -> float:
    """The mean of the gaps near the median one, which suits months of unequal length."""
    gaps = np.diff(np.unique(time))
    median = np.quantile(gaps, 0.5, method="lower")
    return float(gaps[abs(gaps - median) < median / 2].mean())


def _bands(horizon: Array) -> Array:
    """The shortest horizon in each band that has rows."""
    distinct = np.unique(horizon)
    far = _EXACT_HORIZONS + np.ceil(np.log(distinct / _EXACT_HORIZONS) / np.log(_BAND_GROWTH))
    band = np.where(distinct <= _EXACT_HORIZONS, distinct, far)
    return distinct[np.unique(band, return_index=True)[1]]
