"""Start a stream from the calibration rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.inputs import summary_rule
from quantrecal.corrections.online.history import History
from quantrecal.corrections.online.stream import Stream, read_queries, steps_ahead
from quantrecal.corrections.online.window import Window
from quantrecal.corrections.warped import widened
from quantrecal.dependence.model import Dependence
from quantrecal.recalibration.copula import latent_table
from quantrecal.recalibration.online.outcomes import as_history, row_hashes
from quantrecal.recalibration.online.refitting import as_sample, with_column
from quantrecal.recalibration.online.tuning import choose_settings
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.calibration import Sample
from quantrecal.sample.splits import evenly_spaced

#: The window holds this many rows, or as many as calibration had.
_WINDOW_ROWS = 20_000
#: A fit to fewer rows would teach the filters nothing of the full fit's errors.
_FEWEST_TO_WARM_UP = 20
#: Forward folds need this many cutoffs to learn each horizon before they judge it.
_FEWEST_CUTOFFS = 3
#: Enough rows to tell how two fits differ on average.
_PROBES = 200
#: Horizons are followed one by one up to this many steps, and then in bands that grow by a factor.
_EXACT_HORIZONS, _BAND_GROWTH = 24, 1.25


def with_horizon(sample: Sample) -> Sample:
    """`sample`, with each row's horizon as its last feature if it has cutoffs."""
    if sample.time is None or sample.labels.cutoff is None:
        return sample
    step = _usual_step(sample.time[sample.weights > 0])
    table = np.column_stack([sample.table, steps_ahead(sample.time, sample.labels.cutoff, step)])
    return replace(sample, table=table, encoder=with_column(sample.encoder, "horizon"))


def for_first_fit(rows: ScoredSample) -> ScoredSample:
    """`rows`, as groups without a time where a panel has too few cutoffs to be judged forward.

    Its later times are then just its longer horizons, so only other series can vouch for those.
    """
    if rows.labels.cutoff is None or rows.groups is None or np.ptp(rows.groups) == 0:
        return rows
    return (
        rows
        if len(np.unique(rows.labels.cutoff)) >= _FEWEST_CUTOFFS
        else rows.relabelled(time=None)
    )


def start_stream(
    rows: ScoredSample,
    current: Correction,
    learn: Callable[[ScoredSample], Correction],
    refits_on_time: bool,
    seed: int,
    n_jobs: int | None,
) -> Stream:
    """A stream whose window holds the calibration `rows`, to which `current` was fitted.

    The filters need forward forecasts to learn from. So the method is also fitted to the earlier
    half of the rows, by `learn`, and forecasts the later half.
    """
    time = np.asarray(rows.time)
    step = _usual_step(time)
    groups = rows.labels.groups
    names = () if groups is None else groups.names
    features = rows.features if rows.labels.cutoff is None else rows.features[:, :-1]
    described = NewRows(features, rows.labels)
    rule = summary_rule(rows.dist)
    queries = read_queries(rows.dist, described, step, names, rule)
    _, times, sizes = np.unique(time, return_inverse=True, return_counts=True)
    correlation = Dependence.estimate(rows.scores, rows.weights, groups=times).correlation
    settings = choose_settings(groups is not None, float(np.median(sizes)), correlation)
    keys = row_hashes(queries, rows.y, names)
    history = as_history(queries, rows.scores, keys, settings)
    history = replace(history, weights=rows.weights / rows.weights.mean())[history.order]

    fit_times, earlier_fits = np.array([time.max()]), []
    early = history[history.time < history.time[len(history) // 2]]
    if len(early) >= _FEWEST_TO_WARM_UP and np.ptp(early.time) > 0:
        # The method's options may ask for more rows than half holds. The filters then start cold.
        with suppress(ValueError):
            earlier_fits.append(learn(as_sample(early, groups is not None, rows.encoder)))
            fit_times = np.append(early.time[-1], fit_times)
    history = replace(history, is_forecast=history.cutoff >= fit_times[0])
    stream = Stream(
        window=Window.of(history[~history.is_forecast], settings, step, _bands(history.horizon)),
        has_cutoffs=rows.labels.cutoff is not None,
        names=names,
        earliest_cutoff=float(history.cutoff.min()),
        fit_times=fit_times,
        earlier_fits=tuple(earlier_fits),
        calibration_fit=len(earlier_fits),
        refits_on_time=refits_on_time,
        fitted_rows=len(rows),
        most_rows=max(len(rows), _WINDOW_ROWS),
        latent=latent_table(rows, current),
        seed=seed,
        summary_rule=rule,
    )
    if not history.is_forecast.any():
        return stream
    later = history[history.is_forecast]
    starts = stream.starts(later, later.stand_in, current, n_jobs)
    # The last errors carry over to the first new forecast, whose start is the current fit's.
    is_last = later.time == later.time[-1]
    starts[is_last] = _moved_to_current(starts[is_last], stream, history, current, n_jobs)
    return replace(stream, window=stream.window.taking(later, starts, stream.series_count)[0])


def _moved_to_current(
    starts: Array, stream: Stream, rows: History, current: Correction, n_jobs: int | None
) -> Array:
    """The early fit's `starts`, shifted and stretched as `current` differs from it on average.

    Its own starts will not do for these rows, whose outcomes it has seen.
    """
    probes, middle = rows[evenly_spaced(len(rows), _PROBES)], len(stream.levels) // 2
    asked = (replace(probes, cutoff=np.full(len(probes), time)) for time in stream.fit_times)
    early, now = (stream.starts(each, each.stand_in, current, n_jobs).mean(0) for each in asked)
    reach = stream.window.settings.width_places
    stretch = np.divide(*(each[middle + reach] - each[middle - reach] for each in (now, early)))
    return widened(starts.T, stretch).T + (now - early)[middle]


def _usual_step(time: Array) -> float:
    """The mean of the gaps near the median one, which suits months of unequal length."""
    gaps = np.diff(np.unique(time))
    median = np.quantile(gaps, 0.5, method="lower")
    return float(gaps[abs(gaps - median) < median / 2].mean())


def _bands(horizon: Array) -> Array:
    """The longest horizon in each band that has rows."""
    distinct = np.unique(horizon)
    far = _EXACT_HORIZONS + np.ceil(np.log(distinct / _EXACT_HORIZONS) / np.log(_BAND_GROWTH))
    band = np.where(distinct <= _EXACT_HORIZONS, distinct, far)
    return distinct[np.diff(band, append=np.inf) > 0]
