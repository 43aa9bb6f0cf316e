"""Read what users say about their rows: groups, times and strata."""

from collections.abc import Hashable
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.errors import InputError, InputTypeError, Row, setting
from quantrecal.frames import Table
from quantrecal.sample.encoding import DURATIONS, as_numbers, level_text


class Labels(NamedTuple):
    """Each row's label, as its place among the sorted `names`."""

    codes: Array
    names: tuple[str, ...]

    def take(self, rows: Array | slice) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def among(self, known: tuple[str, ...]) -> Array:
        """Each row's place among other names, or −1."""
        places = {name: place for place, name in enumerate(known)}
        return np.array([places.get(name, -1) for name in self.names], np.intp)[self.codes]


def read_labels(argument: str, values: Table, rows: int) -> Labels:
    """One label a row, of any type. As in features, 3, 3.0 and "3" are the same label."""
    codes, levels = pd.factorize(as_column(argument, values, rows))
    names, places = np.unique([_label_text(level) for level in levels], return_inverse=True)
    return Labels(places[codes], tuple(names.tolist()))


def _label_text(level: Hashable) -> str:
    """A date has one text, whatever its type, and so has an instant, whatever its time zone."""
    if not isinstance(level, date | np.datetime64):
        return level_text(level)
    moment = pd.Timestamp(level)
    return str(moment.tz_convert("UTC") if moment.tz else moment).removesuffix(" 00:00:00")


def read_times(argument: str, values: Table, rows: int) -> Array:
    """One number a row, from numbers, dates (as seconds), durations or periods."""
    if (plain := _plain_times(values, rows)) is not None:
        return plain
    column = as_column(argument, values, rows)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.to_numpy())
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if pd.api.types.infer_dtype(column) == "string":
        raise InputTypeError(
            f"{argument} must hold numbers, dates or periods, but it holds text such as "
            f"{column.iloc[0]!r}. Convert it to dates first.",
            argument=argument,
        )
    return checks.finite(argument, as_numbers(argument, column))


def holds_numbers(times: Table) -> bool:
    """Whether times that `read_times` accepts are plain numbers, and so have no known unit."""
    array = np.asarray(times)
    kind = pd.api.types.infer_dtype(array.ravel()[:1]) if array.dtype == object else None
    return array.dtype.kind in "biuf" or kind in ("integer", "floating", "decimal")


def require_same_kind(cutoff: Table, time: Table) -> None:
    """Refuse cutoffs on another scale than the times, such as durations beside dates."""
    found, wanted = _kind_of_time(cutoff), _kind_of_time(time)
    if found != wanted:
        raise InputError(
            f"cutoff says when each forecast was made, so it must hold {wanted} as time does, "
            f"but it holds {found}.",
            argument="cutoff",
        )


def _kind_of_time(times: Table) -> str:
    if holds_numbers(times):
        return "numbers"
    content = pd.api.types.infer_dtype(np.asarray(times).ravel()[:1])
    return "durations" if content in DURATIONS else "dates"


def _plain_times(values: Table, rows: int) -> Array | None:
    """Known numbers, read without pandas' cost on each update."""
    if not isinstance(values, np.ndarray | pd.Series | pd.DataFrame):
        return None
    array = np.asarray(values)
    if array.shape not in ((rows,), (rows, 1)) or array.dtype.kind not in "iuf":
        return None
    times = array.astype(float).ravel()
    return times if np.isfinite(times).all() and not np.ma.is_masked(values) else None


def read_cutoffs(values: Table, time: Array | None) -> Array:
    """When each row's forecast was made, which is before its `time`."""
    if time is None:
        raise InputError("cutoff needs time, to tell how far ahead a row is.", argument="cutoff")
    cutoff = read_times("cutoff", values, len(time))
    advice = 'If a column named "cutoff" means something else, pass ', setting("cutoff", False), "."
    checks.require("cutoff", cutoff, cutoff < time, "before the row's time", *advice)
    return cutoff


def require_two_values(argument: str, values: Array, reason: str) -> None:
    """`values` are the codes or times of the rows with weight."""
    if np.ptp(values) == 0:
        raise InputError(
            f"{argument} must have two values or more among the rows with weight, but it has one. "
            f"{reason}",
            argument=argument,
        )


def as_column(argument: str, values: Table, rows: int) -> pd.Series:
    """One known value a row, in its own type."""
    frame = frames.as_pandas(values)
    if frame is None and np.ndim(values) in (1, 2):
        frame = pd.DataFrame(values)
    if frame is None or frame.shape[1] != 1:
        raise InputTypeError(f"{argument} must have one value a row.", argument=argument)
    column = frame.iloc[:, 0]
    checks.same_length(**{"the forecast": rows, argument: len(column)})
    if len(missing := np.flatnonzero(column.isna())):
        raise InputError(
            f"{argument} must be known for every row, but it is missing in row ",
            Row(int(missing[0])),
            f" ({len(missing)} such rows)." if len(missing) > 1 else ".",
            argument=argument,
            count=len(missing),
        )
    return column
