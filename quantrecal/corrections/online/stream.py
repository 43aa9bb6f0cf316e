"""`Stream`: what a recalibrator with `time` knows, and the forecast that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.inputs import BaseSummary
from quantrecal.corrections.online.history import History, Queries
from quantrecal.corrections.online.state import Settings, Sums
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.errors import InputError, Row
from quantrecal.records import Record

#: A spread is at least this share of its centre, so that a score survives a round trip through y.
_LEAST_SPREAD, _TINY = 1e-8, 1e-100


@dataclass(frozen=True, eq=False)
class Stream(Record):
    """A window of past rows, the method's latest fits, and the filters of each horizon.

    The filters' sums follow from the window, so those of an earlier time are found by replaying it.
    """

    kind = "stream/1"

    #: The fields of `Settings`.
    tuning: dict[str, Any]
    #: The usual distance between two times.
    step: float
    has_cutoffs: bool
    #: In steps, increasing. A row belongs to the last of these that it reaches, or else the first.
    horizons: Array
    #: Empty where all the rows are one series.
    names: tuple[str, ...]
    history: History
    #: What was known before this can no longer be told.
    earliest_cutoff: float
    #: The latest time that each fit saw. The last is for the current one, which is kept elsewhere.
    fit_times: Array
    earlier_fits: tuple[Correction, ...]
    #: That of the fit to the calibration rows, which alone saw the base itself and no stand-in.
    calibration_time: float
    #: For each horizon: the fields of `Sums`, and the offsets as they were before the window.
    sums: tuple[dict[str, Array], ...]
    first_offsets: Array
    #: The window's rows at the last fit, and the most that it keeps. No forecast reads these three.
    fitted_rows: int
    most_rows: int
    seed: int

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self.tuning)

    def apply(
        self, current: Correction, dist: Distribution, rows: NewRows, n_jobs: int | None
    ) -> Warped:
        """Each row's forecast from what was known at its cutoff. `current` is the latest fit."""
        stream = self.knowing(rows)
        queries = stream.read(dist, rows)
        stream.require_in_window(queries)
        queries = stream.with_starts(queries, dist, current, n_jobs)
        knots = np.empty(queries.starts.shape)
        places = self.places(queries)
        for place in np.unique(places):
            own = places == place
            knots[own] = stream._forecast(place, queries[own])
        return self.distribution(dist, knots)

    def distribution(self, dist: Distribution, knots: Array) -> Warped:
        return Warped(dist, self.settings.levels, np.ascontiguousarray(knots.T))

    def knowing(self, rows: NewRows) -> Self:
        """This stream, with a place for each series among `rows`."""
        unseen = set(() if rows.groups is None else rows.groups.names).difference(self.names)
        return replace(self, names=(*self.names, *sorted(unseen))) if unseen else self

    def read(self, dist: Distribution, rows: NewRows) -> Queries:
        return read_queries(dist, rows, self.step, self.names, self.settings.levels)

    def require_in_window(self, queries: Queries) -> None:
        if len(early := np.flatnonzero(queries.cutoff < self.earliest_cutoff)):
            name = "cutoff" if self.has_cutoffs else "time"
            row, steps = (
                int(early[0]),
                (self.earliest_cutoff - queries.cutoff[early[0]]) / self.step,
            )
            raise InputError(
                f"{name} is too early in row ",
                Row(row),
                f" ({len(early):,} such rows), by about {max(1, round(steps)):,} steps. A forecast "
                "uses only earlier outcomes, and the model does not remember that far back.",
                argument=name,
                count=len(early),
            )

    def with_starts(
        self, queries: Queries, dist: Distribution, current: Correction, n_jobs: int | None
    ) -> Queries:
        """`queries`, each with the knots of the last fit before its cutoff, if there is one."""
        starts, fits = queries.starts.copy(), (*self.earlier_fits, current)
        chosen = self.fit_times.searchsorted(queries.cutoff, "right") - 1
        for fit in np.unique(chosen[chosen >= 0]):
            own = chosen == fit
            base = dist if self.fit_times[fit] == self.calibration_time else queries.stand_in
            forecast = cast(
                Warped, fits[fit].apply(base[own], NewRows(queries.features[own]), n_jobs)
            )
            starts[own] = forecast.unwarp(self.settings.levels[:, None]).T
        return replace(queries, starts=starts)

    def places(self, queries: Queries) -> Array:
        """Each row's place among the `horizons`."""
        return self.horizons[1:].searchsorted(queries.horizon, "right")

    def followed(self, place: int) -> Array:
        """A mask of the window's rows that a horizon's filters learn from."""
        return self.history.is_forecast & (self.places(self.history) == place)

    def run(
        self, place: int, known: History, queries: Queries, afresh: bool
    ) -> tuple[Array, Array, Sums]:
        """Pass over one horizon's rows, from the window's start if `afresh`, or else from its end.

        It gives the knots of the `known` rows and then the `queries`, the ranks of the `known`
        rows, and the sums after them.
        """
        from quantrecal.corrections.online import filters  # Numba is slow to import.

        empty = Sums.empty(self.settings, self.first_offsets[place]) if afresh else None
        sums = (empty or Sums(**self.sums[place])).writable(len(self.names) + 1)
        starts, series, cutoff, idle = (
            np.concatenate(pair)
            for pair in [
                (known.starts, queries.starts),
                (known.series, queries.series),
                (known.cutoff, queries.cutoff),
                (self._idle(known), self._idle(queries)),
            ]
        )
        time, scores, ranks = known.time.copy(), known.scores.copy(), known.ranks.copy()
        knots = filters.run(self.settings, sums, starts, series, cutoff, idle, time, scores, ranks)
        return knots, ranks, sums

    def _forecast(self, place: int, queries: Queries) -> Array:
        looks_back = queries.cutoff.min() < self.history.time[-1]
        known = self.history[self.followed(place) if looks_back else slice(0)]
        return self.run(place, known, queries, afresh=looks_back)[0][len(known) :]

    def _idle(self, queries: Queries) -> Array:
        """By how many steps each row is further from the last known outcome than is usual."""
        times = self.history.time
        last = times[np.maximum(times.searchsorted(queries.cutoff, "right") - 1, 0)]
        lead = np.round((queries.time - last) / self.step)
        usual = np.minimum(queries.horizon, self.horizons[-1])
        return np.maximum(lead - usual, 0)


def steps_ahead(time: Array, cutoff: Array, step: float) -> Array:
    return np.maximum(np.round((time - cutoff) / step), 1)


def read_queries(
    dist: Distribution, rows: NewRows, step: float, names: tuple[str, ...], levels: Array
) -> Queries:
    """The rows as a stream holds them. They start from the base, and a horizon is a feature."""
    time, features = np.asarray(rows.time), rows.features
    if rows.cutoff is None:
        cutoff, horizon = np.nextafter(time, -np.inf), np.ones(len(time))
    else:
        cutoff, horizon = rows.cutoff, steps_ahead(time, rows.cutoff, step)
        features = np.column_stack([features, horizon])
    # Rows without a label are a series of their own, after those with names.
    series = np.full(len(time), len(names)) if rows.groups is None else rows.groups.among(names)
    centre, spread = BaseSummary.of(dist)
    spread = np.maximum(spread, _LEAST_SPREAD * abs(centre) + _TINY)
    starts = np.tile(levels, (len(time), 1))
    return Queries(time, cutoff, horizon, series, features, centre, spread, starts)
