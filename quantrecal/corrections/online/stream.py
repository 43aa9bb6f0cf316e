"""`Stream`: what a recalibrator with `time` knows, and the forecast that follows from it."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.special import ndtri

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.inputs import Rule
from quantrecal.corrections.online.rows import Rows, places_among, read_rows
from quantrecal.corrections.online.window import Window
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.errors import InputError, Row
from quantrecal.records import Record
from quantrecal.sample.labels import Labels
from quantrecal.sample.row_labels import RowLabels

#: The method's forecast is read at its median and at the ends of its 80% interval, which spans
#: both of two humps. This is part of what a saved stream means, and so never changes.
_READ_AT = ndtri([[0.1], [0.5], [0.9]])


@dataclass(frozen=True, eq=False)
class Fit(Record):
    """The method, as it was fitted to the rows up to one time."""

    kind = "stream_fit/1"

    time: float
    #: Whether it has the time as a last feature.
    uses_time: bool
    #: None for the latest fit, whose correction is the recalibrator's own.
    correction: Correction | None = None
    #: Makes its widths as large on average as those of the fit before it, on which the filters
    #: have learned their scale.
    log_stretch: float = 0.0


@dataclass(frozen=True, eq=False)
class Stream(Record):
    """A window of past rows with its filters, and the method's latest fits."""

    kind = "stream/2"

    window: Window
    #: Empty where all the rows are one series.
    names: tuple[str, ...]
    has_cutoffs: bool
    #: Settled in calibration, since one row with tied draws gives its whole batch atoms.
    summary_rule: Rule
    #: Whether a series, a cutoff and a time name one row. If not, `batches` holds a hash of each
    #: recent batch, so that it is not counted twice.
    has_unique_keys: bool
    batches: Array
    #: The most rows that the window keeps after a refit, and the seed of refits and of draws.
    most_rows: int
    seed: int
    #: The copula's `latent_table`.
    latent: Array
    fits: tuple[Fit, ...] = ()
    #: The method is refitted when the window has this many rows.
    refit_at: int = 0
    #: The share of the errors' variance that is due to the lasting levels of their series.
    between_series: float = 0.0

    def apply(
        self, current: Correction, dist: Distribution, new: NewRows, n_jobs: int | None
    ) -> Warped:
        """Each row's forecast from what was known at its cutoff. `current` is the latest fit."""
        knots = np.empty((len(dist), len(self.window.settings.levels)))
        if len(dist):
            rows = self.read(dist, NewRows(new.features, self.with_cutoffs(new.labels)))
            knots = self.window.forecast(self.with_method(rows, current, n_jobs))
        return self.distribution(dist, knots)

    def distribution(self, dist: Distribution, knots: Array) -> Warped:
        return Warped(dist, self.window.settings.levels, np.ascontiguousarray(knots.T))

    def knowing(self, groups: Labels | None) -> Self:
        """This stream, with a place for each of these series."""
        unseen = set(() if groups is None else groups.names).difference(self.names)
        return replace(self, names=(*self.names, *sorted(unseen))) if unseen else self

    def series_of(self, labels: RowLabels) -> Array:
        """Each row's place among the `names`. All other rows are one new series after those."""
        if labels.groups is None:
            return np.full(len(np.asarray(labels.time)), len(self.names))
        places = labels.groups.among(self.names)
        return np.where(places < 0, len(self.names), places)

    def with_cutoffs(self, labels: RowLabels) -> RowLabels:
        """Rows without their cutoffs were forecast from the last outcome of their series."""
        if labels.cutoff is not None or not self.has_cutoffs:
            return labels
        of_stream, *of_series = self.window.latest.sums["last_time"]
        last = np.append(of_series, -np.inf).take(self.series_of(labels), mode="clip")
        last = np.where(last > -np.inf, last, of_stream)
        just_before = np.nextafter(np.asarray(labels.time), -np.inf)
        return replace(labels, cutoff=np.minimum(last, just_before))

    def read(self, dist: Distribution, new: NewRows) -> Rows:
        """The rows as the window would hold them. Those from before its start are refused."""
        rows = read_rows(dist, new, self.series_of(new.labels), self.summary_rule)
        early = np.flatnonzero(rows.cutoff < self.window.start.time)
        if len(early) == 0:
            return rows
        name = "cutoff" if self.has_cutoffs else "time"
        steps = self.window.calendar.horizons(self.window.start.time, rows.cutoff[early[0]])
        raise InputError(
            f"{name} is too early in row ",
            Row(int(early[0])),
            f" ({len(early):,} such rows), by about {steps:,.0f} steps. A forecast uses only "
            "earlier outcomes, and the model does not remember that far back.",
            argument=name,
            count=len(early),
        )

    def with_method(self, rows: Rows, current: Correction, n_jobs: int | None) -> Rows:
        """`rows` with the method's shift and width, by its last fit before each one's cutoff."""
        shift, log_width = np.zeros((2, len(rows)))
        chosen = np.searchsorted([fit.time for fit in self.fits], rows.cutoff, "right") - 1
        for place in np.unique(chosen[chosen >= 0]):
            fit, own = self.fits[place], np.flatnonzero(chosen == place)
            shift[own], log_width[own] = self.by_fit(rows[own], fit, current, n_jobs)
        if len(old := np.flatnonzero(chosen < 0)):
            # Their fit has been let go, but the window remembers what it said of its own rows.
            known = self.window.rows(since=rows.time[old].min())
            places = places_among(*(each.fingerprints(self.names) for each in (rows[old], known)))
            old, found = old[places >= 0], known.table[places[places >= 0]]
            shift[old], log_width[old] = found["shift"], found["log_width"]
        return rows.having(shift=shift, log_width=log_width)

    def by_fit(
        self, rows: Rows, fit: Fit, current: Correction, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """The rows' shift and log width."""
        # The fit's last time stands for all later ones, since no trend is sure to go on.
        time = np.full(len(rows), fit.time) if fit.uses_time else None
        features = NewRows(self.method_features(rows, time))
        forecast = (fit.correction or current).apply(rows.stand_in, features, n_jobs)
        low, median, high = cast(Warped, forecast).unwarp(_READ_AT)
        return median, np.log((high - low) / np.ptp(_READ_AT)) + fit.log_stretch

    def method_features(self, rows: Rows, time: Array | None) -> Array:
        """The rows' own features, then any horizon, and then any `time`."""
        columns = [rows.features]
        if self.has_cutoffs:
            columns.append(self.window.calendar.horizons(rows.time, rows.cutoff))
        return np.column_stack(columns if time is None else [*columns, time])

    def track_record(self, time: Array) -> float:
        """For forecasts of rows that it has since had, how many independent rounds it has seen.

        Updates take the serial dependence out, so that no longer makes the past worth less.
        """
        window = self.window
        if time.max(initial=-np.inf) > window.last_time or len(window) == 0:
            return 0.0
        steps = window.calendar.horizons(window.last_time, window.first_time)
        return min(float(steps), len(window)) / window.span

    def account(self, time_is_number: bool) -> str:
        """Its size, how its forecasts have done against the base's, and its last outcome's time."""
        latest = self.window.latest
        last, (own, base) = latest.sums["last_time"][0], latest.shared["losses"][0]
        parts = [f"{len(self.window):,} rows"]
        if self.names:
            parts.append(f"{len(self.names):,} series")
        if base > 0:
            verdict = "loss" if own > base else "gain"
            parts.append(f"forward {verdict} of {abs(own / base - 1):.1%} in CRPS against the base")
        parts.append(f"last outcome at {f'{last:.12g}' if time_is_number else _date_text(last)}")
        return "; ".join(parts)


def _date_text(seconds: float) -> str:
    return str(np.datetime64(round(seconds), "s")).removesuffix("T00:00:00").replace("T", " ")
