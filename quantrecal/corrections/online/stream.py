"""`Stream`: what a recalibrator with `time` knows, and the forecast that follows from it."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.inputs import BaseSummary, Rule
from quantrecal.corrections.online.history import History, Queries
from quantrecal.corrections.online.state import NEWCOMER_MISS, STALE_MISS
from quantrecal.corrections.online.window import Window
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.errors import InputError, Row
from quantrecal.records import Record

#: A spread is at least this share of its centre, so that a score survives a round trip through y.
_LEAST_SPREAD, _TINY = 1e-8, 1e-100


@dataclass(frozen=True, eq=False)
class Stream(Record):
    """A window of past rows with its filters, and the method's latest fits."""

    kind = "stream/1"

    window: Window
    has_cutoffs: bool
    #: Empty where all the rows are one series.
    names: tuple[str, ...]
    #: What was known before this can no longer be told.
    earliest_cutoff: float
    #: The latest time that each fit saw. The last is for the current one, which is kept elsewhere.
    fit_times: Array
    earlier_fits: tuple[Correction, ...]
    #: The place of the fit to the calibration rows, which alone saw the base itself and no
    #: stand-in. It is negative once that fit is let go.
    calibration_fit: int
    #: Whether the later fits have the time as a last feature.
    refits_on_time: bool
    #: Only updates read these four: the window's rows at the last fit, the most that it keeps,
    #: the copula's `latent_table`, and the seed of refits and of draws at atoms.
    fitted_rows: int
    most_rows: int
    latent: Array
    seed: int
    #: Settled in calibration, since one row with tied draws gives its whole batch atoms.
    summary_rule: Rule = "quantiles"

    @property
    def levels(self) -> Array:
        return self.window.settings.levels

    @property
    def series_count(self) -> int:
        """Rows without a label are a series of their own, after those with names."""
        return len(self.names) + 1

    def apply(
        self, current: Correction, dist: Distribution, rows: NewRows, n_jobs: int | None
    ) -> Warped:
        """Each row's forecast from what was known at its cutoff. `current` is the latest fit."""
        if len(dist) == 0:
            return self.distribution(dist, np.empty((0, len(self.levels))))
        stream = self.knowing(rows)
        queries = stream.read(dist, rows)
        stream.require_in_window(queries)
        starts = stream.starts(queries, dist, current, n_jobs)
        return self.distribution(dist, self.window.forecast(queries, starts, stream.series_count))

    def distribution(self, dist: Distribution, knots: Array) -> Warped:
        return Warped(dist, self.levels, np.ascontiguousarray(knots.T))

    def knowing(self, rows: NewRows) -> Self:
        """This stream, with a place for each series among `rows`."""
        unseen = set(() if rows.labels.groups is None else rows.labels.groups.names).difference(
            self.names
        )
        return replace(self, names=(*self.names, *sorted(unseen))) if unseen else self

    def read(self, dist: Distribution, rows: NewRows) -> Queries:
        return read_queries(dist, rows, self.window.step, self.names, self.summary_rule)

    def require_in_window(self, queries: Queries) -> None:
        early = np.flatnonzero(queries.cutoff < self.earliest_cutoff)
        if len(early) == 0:
            return
        name = "cutoff" if self.has_cutoffs else "time"
        steps = (self.earliest_cutoff - queries.cutoff[early[0]]) / self.window.step
        raise InputError(
            f"{name} is too early in row ",
            Row(int(early[0])),
            f" ({len(early):,} such rows), by about {max(1, round(steps)):,} steps. A forecast "
            "uses only earlier outcomes, and the model does not remember that far back.",
            argument=name,
            count=len(early),
        )

    def starts(
        self, queries: Queries, dist: Distribution, current: Correction, n_jobs: int | None
    ) -> Array:
        """Each row's knots by the last fit before its cutoff, or else the base's own."""
        starts, fits = np.tile(self.levels, (len(queries), 1)), (*self.earlier_fits, current)
        chosen = self.fit_times.searchsorted(queries.cutoff, "right") - 1
        for fit in np.unique(chosen[chosen >= 0]):
            own = np.flatnonzero(chosen == fit)
            base = dist if fit == self.calibration_fit else queries.stand_in
            base, features = base if len(own) == len(base) else base[own], queries.features[own]
            if self.refits_on_time and fit > self.calibration_fit:
                # The fit's last time stands for all later ones, since no trend is sure to go on.
                features = np.column_stack([features, np.full(len(own), self.fit_times[fit])])
            forecast = cast(Warped, fits[fit].apply(base, NewRows(features), n_jobs))
            starts[own] = forecast.unwarp(self.levels[:, None]).T
        return starts


def share_between_series(rows: History) -> float:
    """The share of the errors' variance that is due to their series' lasting levels."""
    misses = rows.lessons[:, [STALE_MISS, NEWCOMER_MISS]][rows.is_forecast]
    within, overall = misses.sum(axis=0, dtype=float) ** 2
    return float(1 - within / overall) if overall > within else 0.0


def steps_ahead(time: Array, cutoff: Array, step: float) -> Array:
    return np.maximum(np.round((time - cutoff) / step), 1)


def read_queries(
    dist: Distribution, rows: NewRows, step: float, names: tuple[str, ...], rule: Rule
) -> Queries:
    """The rows as a stream holds them. A horizon is a feature."""
    time, features = np.asarray(rows.labels.time), rows.features
    if rows.labels.cutoff is None:
        cutoff, horizon = np.nextafter(time, -np.inf), np.ones(len(time))
    else:
        cutoff, horizon = rows.labels.cutoff, steps_ahead(time, rows.labels.cutoff, step)
        features = np.column_stack([features, horizon])
    series = (
        np.full(len(time), len(names))
        if rows.labels.groups is None
        else rows.labels.groups.among(names)
    )
    centre, spread = BaseSummary.by(rule, dist)
    spread = np.maximum(spread, _LEAST_SPREAD * abs(centre) + _TINY)
    return Queries(time, cutoff, horizon, series, features, centre, spread)
