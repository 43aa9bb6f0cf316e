"""`Window`: a stream's past rows, and the filters that they have taught."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.online.history import History, Queries
from quantrecal.corrections.online.state import Settings, Sums
from quantrecal.records import Record

#: The fields of each horizon's `Sums`, at one time.
Checkpoint: TypeAlias = tuple[dict[str, Array], ...]

#: Rows join the older part this many at once, so that an update seldom copies the whole window.
_SETTLED_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class Window(Record):
    """The rows in two parts, with the filters' sums before, between and after those.

    The sums at any other time are found by adding the rows' lessons to the checkpoint before it.
    That gives the same bits from any checkpoint, so where the parts meet changes only the speed.
    """

    kind = "window/1"

    #: The fields of `Settings`.
    tuning: dict[str, Any]
    #: The usual distance between two times.
    step: float
    #: In steps, increasing. A row belongs to the first of these that reaches it, or else the last.
    horizons: Array
    first_sums: Checkpoint
    older: History
    middle_sums: Checkpoint
    #: Enough of the latest times to hold the cutoffs of the next rows.
    newer: History
    last_sums: Checkpoint

    @classmethod
    def of(cls, rows: History, settings: Settings, step: float, horizons: Array) -> Self:
        """A window of `rows` that were never forecast, and so teach nothing."""
        sums = tuple(Sums.empty(settings)._asdict() for _ in horizons)
        return cls(settings._asdict(), step, horizons, sums, rows[:0], sums, rows, sums)

    def __len__(self) -> int:
        return len(self.older) + len(self.newer)

    @property
    def rounds(self) -> float:
        """How many forecasts of the longest horizon fit end to end, with a row for each."""
        first = (self.older if len(self.older) else self.newer).time[0]
        steps = 1 + (self.newer.time[-1] - first) / self.step
        return float(min(steps, len(self)) / self.horizons[-1])

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self.tuning)

    def rows(self, since: float = -np.inf) -> History:
        """The rows, or at least those from a time on."""
        return self.newer if self._is_newer(since) else self.older.followed_by(self.newer)

    def forecast(self, queries: Queries, starts: Array, series: int) -> Array:
        """The knots of rows that begin from `starts`, in a stream of this many `series`."""
        sums, known = self._checkpoint(queries.cutoff.min())
        idle, knots = self._idle(queries, self.newer), np.empty(starts.shape)
        for place, own in self._by_horizon(queries):
            taught = self._taught(known, place)
            knots[own] = _run(
                self.settings,
                Sums(**sums[place]).writable(series),
                np.concatenate([known.series[taught], queries.series[own]]),
                known.time[taught],
                known.lessons[taught],
                len(taught) + np.arange(len(own)),
                starts[own],
                queries.cutoff[own],
                idle[own],
                np.empty(0),
            )
        return knots

    def taking(self, new: History, starts: Array, series: int) -> tuple[Self, Array]:
        """The window with the `new` rows, and their knots as they were at each one's cutoff."""
        earliest = new.cutoff.min()
        window = self if self._is_newer(earliest) else self._unsettled()
        sums, known = window._checkpoint(earliest)
        joined, positions = window.newer.merged(new)
        first = len(window.newer) - len(known)
        idle = window._idle(new, joined)

        knots = np.empty(starts.shape)
        last_sums, lessons = list(window.last_sums), joined.lessons.copy()
        for place, own in self._by_horizon(new):
            taught = self._taught(joined, place)
            taught = taught[taught >= first]
            running, written = Sums(**sums[place]).writable(series), lessons[taught]
            knots[own] = _run(
                self.settings,
                running,
                joined.series[taught],
                joined.time[taught],
                written,
                taught.searchsorted(positions[own]),
                starts[own],
                new.cutoff[own],
                idle[own],
                new.scores[own],
            )
            last_sums[place], lessons[taught] = running._asdict(), written
        newer = replace(joined, lessons=lessons)
        return replace(window, newer=newer, last_sums=tuple(last_sums))._settled(), knots

    def since(self, time: float) -> Self:
        """Without the earlier rows, whose lessons stay in the sums."""
        window = self._unsettled()
        first = window.newer.time.searchsorted(time)
        sums = self._after(self.first_sums, window.newer[:first])
        kept = window.newer[first:]
        return replace(window, first_sums=sums, middle_sums=sums, newer=kept)._settled()

    def of_series(self, is_kept: Array) -> Self:
        """Without the sums of the other series, which have no rows. The rest are numbered anew."""
        codes = is_kept.cumsum() - 1

        def renumbered(rows: History) -> History:
            return replace(rows, series=codes[rows.series])

        def kept(checkpoint: Checkpoint) -> Checkpoint:
            return tuple(Sums(**sums).of_series(is_kept)._asdict() for sums in checkpoint)

        return replace(
            self,
            first_sums=kept(self.first_sums),
            older=renumbered(self.older),
            middle_sums=kept(self.middle_sums),
            newer=renumbered(self.newer),
            last_sums=kept(self.last_sums),
        )

    def _is_newer(self, time: float) -> bool:
        return not len(self.older) or time > self.older.time[-1]

    def _checkpoint(self, cutoff: float) -> tuple[Checkpoint, History]:
        """The latest sums that know nothing after `cutoff`, and the rows that they lack."""
        if cutoff >= self.newer.time[-1]:
            return self.last_sums, self.newer[:0]
        return self.middle_sums if self._is_newer(cutoff) else self.first_sums, self.rows(cutoff)

    def _unsettled(self) -> Self:
        rows = self.rows()
        return replace(self, older=rows[:0], middle_sums=self.first_sums, newer=rows)

    def _settled(self) -> Self:
        newer = self.newer
        count = newer.time.searchsorted(newer.time[-1] - self.step * (newer.horizon.max() + 1))
        if count < _SETTLED_AT_ONCE:
            return self
        return replace(
            self,
            older=self.older.followed_by(newer[:count]),
            middle_sums=self._after(self.middle_sums, newer[:count]),
            # A slice would keep the whole of the longer arrays in memory.
            newer=newer[np.arange(count, len(newer))],
        )

    def _after(self, checkpoint: Checkpoint, rows: History) -> Checkpoint:
        """The sums once they have learned from `rows` too."""
        nothing, no_rows = np.empty(0), np.empty(0, np.intp)
        no_starts, result = np.empty((0, len(self.settings.levels))), []
        for place, before in enumerate(checkpoint):
            own = rows[self._taught(rows, place)]
            sums = Sums(**before).writable(own.series.max(initial=0) + 1)
            known = own.series.copy(), own.time.copy(), own.lessons.copy()
            _run(self.settings, sums, *known, no_rows, no_starts, nothing, nothing, nothing)
            result.append(sums._asdict())
        return tuple(result)

    def _places(self, queries: Queries) -> Array:
        """Each row's place among the `horizons`."""
        return self.horizons[:-1].searchsorted(queries.horizon)

    def _by_horizon(self, queries: Queries) -> Iterator[tuple[int, Array]]:
        """Each place among the `horizons` that has rows, and their positions."""
        places = self._places(queries)
        for place in np.bincount(places).nonzero()[0].tolist():
            yield place, (places == place).nonzero()[0]

    def _taught(self, rows: History, place: int) -> Array:
        """The positions of the rows that a horizon's filters learn from."""
        return np.flatnonzero(rows.is_forecast & (self._places(rows) == place))

    def _idle(self, queries: Queries, newer: History) -> Array:
        """By how many steps each row is further from the last known outcome than is usual."""
        last = np.maximum(*(part.last_time(queries.cutoff) for part in (self.older, newer)))
        lead = np.where(last > -np.inf, np.round((queries.time - last) / self.step), 0)
        return np.maximum(lead - np.minimum(queries.horizon, self.horizons[-1]), 0)


def _run(settings: Settings, sums: Sums, *rows: Array) -> Array:
    """`filters.run`. Every array must be writable, or Numba compiles the loop once more."""
    from quantrecal.corrections.online import filters  # Numba is slow to import.

    return filters.run(settings, sums, *rows)
