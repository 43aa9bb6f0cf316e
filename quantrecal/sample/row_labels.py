"""`RowLabels`: all that a user says about the rows themselves, parsed once."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.labels import (
    Labels,
    holds_numbers,
    read_cutoffs,
    read_labels,
    read_times,
    require_same_kind,
)

#: The keywords by which users give them.
LABELS = ("groups", "time", "cutoff", "strata")


@dataclass(frozen=True)
class RowLabels:
    """Each label has one value a row, or is None if it was not given."""

    #: Rows that share a group are dependent. With `time`, a group is a series.
    groups: Labels | None = None
    #: When each outcome occurred. Dates and durations are in seconds.
    time: Array | None = None
    #: When each forecast was made, if that was several steps ahead.
    cutoff: Array | None = None
    #: A guarantee holds within each stratum.
    strata: Labels | None = None
    #: Whether the times came as plain numbers, rather than as dates or durations.
    time_is_number: bool = True
    #: Whether `time` only orders these rows. New rows then count as later, and need no time.
    time_is_order: bool = False
    #: None unless `groups` were detected. Then it names the columns that tell them apart, if any.
    unit_columns: tuple[Hashable, ...] | None = None

    @classmethod
    def read(
        cls,
        rows: int,
        groups: Table = None,
        time: Table = None,
        cutoff: Table = None,
        strata: Table = None,
    ) -> Self:
        """Check and parse the labels of this many rows."""
        times = None if time is None else read_times("time", time, rows)
        if cutoff is not None and time is not None and rows:
            require_same_kind(cutoff, time)
        return cls(
            groups=None if groups is None else read_labels("groups", groups, rows),
            time=times,
            cutoff=None if cutoff is None else read_cutoffs(cutoff, times),
            strata=None if strata is None else read_labels("strata", strata, rows),
            time_is_number=time is None or holds_numbers(time),
        )

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the labels that these rows have."""
        return tuple(name for name in LABELS if getattr(self, name) is not None)

    def __getitem__(self, rows: Array | slice) -> Self:
        """The labels of the rows in a mask, a slice or an array of positions."""
        return replace(
            self,
            groups=self.groups and self.groups.take(rows),
            time=None if self.time is None else self.time[rows],
            cutoff=None if self.cutoff is None else self.cutoff[rows],
            strata=self.strata and self.strata.take(rows),
        )


NO_LABELS = RowLabels()
