"""`Window`: a stream's past rows, and what the filters have learned from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.online.calendar import Calendar
from quantrecal.corrections.online.rows import Rows
from quantrecal.corrections.online.state import FORECAST, SERIES, SHARED, Settings
from quantrecal.records import Record

#: Rows join the older part this many at once, so that few updates copy the whole window.
_SETTLED_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Checkpoint(Record):
    """All that the filters know at one time."""

    kind = "checkpoint/1"

    time: float
    #: One `state.SHARED`, and a `state.SERIES` for the pool and for each series.
    shared: Array
    sums: Array
    #: The `state.FORECAST` of each row that was forecast before this time and happened after it.
    pending: Array

    @classmethod
    def empty(cls, prior_terms: Array, sums: Array, evidence: float = 0.0) -> Self:
        shared = np.zeros(1, SHARED)
        shared["prior_terms"], shared["evidence"], shared["last_step"] = (
            prior_terms,
            evidence,
            np.inf,
        )
        return cls(-np.inf, shared, sums, np.zeros(0, FORECAST))


def blank_sums(count: int) -> Array:
    sums = np.zeros(count, SERIES)
    sums["last_time"] = -np.inf
    return sums


class Replay(NamedTuple):
    """The filters' state after a run, the known rows' forecasts, and the other rows' knots."""

    checkpoint: Checkpoint
    forecasts: Array
    knots: Array


@dataclass(frozen=True, eq=False)
class Window(Record):
    """The filters' state at the window's start, and the rows since, in order.

    The state at any later time follows by replaying the rows. So a late or revised outcome gives
    what it would have given on time. The rows are held in two parts, and the state between those
    is cached, so that a usual update replays only the newer part. That changes only the speed.
    """

    kind = "window/2"

    #: The fields of `Settings`.
    tuning: dict[str, Any]
    calendar: Calendar
    #: The longest horizon in calibration, in steps.
    span: float
    start: Checkpoint
    older: Rows
    #: The older rows are those up to this time.
    middle_time: float
    newer: Rows

    def __len__(self) -> int:
        return len(self.older) + len(self.newer)

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self.tuning)

    @cached_property
    def latest(self) -> Checkpoint:
        return self.replay(self._middle, self.newer, np.inf).checkpoint

    @cached_property
    def _middle(self) -> Checkpoint:
        return self.replay(self.start, self.rows(), self.middle_time).checkpoint

    @property
    def first_time(self) -> float:
        return float((self.older if len(self.older) else self.newer).time[:1].min(initial=np.inf))

    @property
    def last_time(self) -> float:
        return float(self.newer.time[-1]) if len(self.newer) else self.middle_time

    def rows(self, since: float = -np.inf) -> Rows:
        """The rows, or at least those from a time on."""
        return self.newer if since > self.middle_time else self.older.followed_by(self.newer)

    def forecast(self, asked: Rows) -> Array:
        """Each row's knots, as (rows, levels), from the outcomes up to its cutoff."""
        earliest = asked.cutoff.min()
        if earliest >= self.last_time:
            checkpoint, rows = self.latest, self.newer[:0]
        elif earliest >= self.middle_time:
            checkpoint, rows = self._middle, self.newer
        else:
            checkpoint, rows = self.start, self.rows()
        return self.replay(checkpoint, rows, asked.cutoff.max(), asked).knots

    def adding(self, new: Rows) -> Self:
        """With the `new` rows too."""
        if new.cutoff.min(initial=np.inf) < self.middle_time:
            return self.holding(self.rows().followed_by(new))
        window = replace(self, newer=self.newer.followed_by(new).in_order())
        vars(window).update(_middle=self._middle, settings=self.settings)
        return window._settled()

    def holding(self, rows: Rows) -> Self:
        """With these rows in place of its own. Those that are pending at the start must stay."""
        window = replace(self, older=rows[:0], middle_time=self.start.time, newer=rows.in_order())
        return window._settled()

    def since(self, time: float) -> Self:
        """Without the rows up to `time`, whose effect on the filters stays."""
        rows = self.rows()
        start = self.replay(self.start, rows, time).checkpoint
        return replace(self, start=start).holding(rows[rows.time > time])

    def of_series(self, is_kept: Array) -> Self:
        """Without the sums of the other series, which have no rows. The rest are numbered anew."""
        rows, sums = self.rows(), self.start.sums
        start = replace(self.start, sums=sums[np.append(True, is_kept)[: len(sums)]])
        renumbered = rows.having(series=(is_kept.cumsum() - 1)[rows.series])
        return replace(self, start=start).holding(renumbered)

    def _settled(self) -> Self:
        newer = self.newer
        if len(newer) <= _SETTLED_AT_ONCE:
            return self
        steps = self.calendar.steps(newer.cutoff)
        # More rows may yet come from these cutoffs, so the middle stays at the earliest of them.
        is_recent = np.rint(self.calendar.steps(newer.time[-1]) - steps) <= self.span
        time = float(newer.cutoff[is_recent].min(initial=newer.cutoff[-1]))
        count = newer.time.searchsorted(time, "right")
        if count < _SETTLED_AT_ONCE:
            return self
        # A slice would keep the whole of the longer arrays in memory.
        rest = newer[np.arange(count, len(newer))]
        older = self.older.followed_by(newer[:count])
        window = replace(self, older=older, middle_time=time, newer=rest)
        vars(window).update(_middle=self.replay(self._middle, newer, time).checkpoint)
        return window

    def replay(
        self, checkpoint: Checkpoint, rows: Rows, until: float, asked: Rows | None = None
    ) -> Replay:
        """Run the filters over `rows`, which are all those after `checkpoint`, up to a time."""
        from quantrecal.corrections.online import filters  # Numba is slow to import.

        known = int(rows.time.searchsorted(until, "right"))
        # Rows after the known ones are either those asked for, or those that may stay pending.
        table = (rows if asked is None else rows[:known].followed_by(asked)).table.copy()
        time, cutoff = table["time"], table["cutoff"]
        forecasts = np.zeros(len(table), FORECAST)
        was_pending = np.flatnonzero(cutoff < checkpoint.time)
        if asked is not None:
            was_pending = was_pending[was_pending < known]
        forecasts[was_pending] = checkpoint.pending[: len(was_pending)]
        is_due = (cutoff >= checkpoint.time) & (cutoff < until)
        is_due[known:] |= asked is not None
        queue = np.flatnonzero(is_due)
        queue = queue[cutoff[queue].argsort(kind="stable")]

        shared = checkpoint.shared.copy()
        sums = blank_sums(max(len(checkpoint.sums), table["series"].max(initial=0) + 2))
        sums[: len(checkpoint.sums)] = checkpoint.sums
        sums["prior_size"][len(checkpoint.sums) :] = sums["prior_size"][0]
        steps = np.column_stack([self.calendar.steps(time), self.calendar.horizons(time, cutoff)])
        knots = filters.run(self.settings, shared, sums, table, steps, forecasts, known, queue)
        pending = forecasts[known:][cutoff[known:] < until]
        return Replay(Checkpoint(until, shared, sums, pending), forecasts[:known], knots)
