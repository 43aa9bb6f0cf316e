"""Encode users' tables as matrices of numbers."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import time
from typing import Literal

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.errors import AUTO_METHOD
from quantrecal.frames import Table
from quantrecal.records import Record

#: Only this many of a column's commonest categories get an indicator, so that a column of
#: identifiers cannot make a square matrix.
MOST_CATEGORIES = 100
#: What pandas' `infer_dtype` calls dates, durations or times of day, and labels.
DATES = ("date", "datetime", "datetime64", "period")
DURATIONS = ("timedelta", "timedelta64", "time")
_LABELS = ("string", "bytes", "mixed", "mixed-integer", "interval", "unknown-array")
#: In seconds, since pandas' usual nanoseconds do not reach a date such as 9999-12-31.
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


@dataclass(frozen=True, eq=False)
class Column(Record):
    """How one column becomes numbers: as it is, as ranks, or as one indicator a level."""

    kind = "column/1"

    name: Hashable
    form: Literal["number", "rank", "category"]
    levels: tuple[str, ...] = ()

    @classmethod
    def learn(cls, name: Hashable, values: pd.Series) -> Column:
        values = frames.without_arrow(values)
        if isinstance(values.dtype, pd.CategoricalDtype):
            if values.dtype.ordered:
                return cls(name, "rank", tuple(map(level_text, values.dtype.categories)))
        elif pd.api.types.infer_dtype(values) not in _LABELS:
            return cls(name, "number")
        elif not all(map(pd.api.types.is_hashable, values)):
            # Lists and structs have no distances, so they get no indicator.
            return cls(name, "category")
        counts = values.value_counts()
        ranked = sorted((-count, level_text(level)) for level, count in counts.items() if count)
        commonest = {level for _, level in ranked[:MOST_CATEGORIES]}
        return cls(name, "category", tuple(sorted(commonest)))

    def encode(self, values: pd.Series) -> Array:
        if self.form == "number":
            return as_numbers(f"The column {self.name!r} of features", values)[:, None]
        if self.form == "category" and not self.levels:
            return np.empty((len(values), 0))
        codes, found = pd.factorize(frames.without_arrow(values))
        known = {level: rank for rank, level in enumerate(self.levels)}
        # An unknown level has the rank −1. A missing one has the code −1, and so gets the NaN.
        places = [known.get(level_text(level), -1) for level in found]
        ranks = np.array([*places, np.nan])[:, None]
        if self.form == "category":
            indicators = ranks == np.arange(len(self.levels))
            return np.where(np.isnan(ranks), np.nan, indicators)[codes]
        if (ranks < 0).any():
            raise ValueError(
                f"The ordered column {self.name!r} has the level {found[np.nanargmin(ranks)]!r}, "
                f"which is not one of {list(self.levels)}."
            )
        return ranks[codes]


@dataclass(frozen=True, eq=False)
class Encoder(Record):
    """Encodes new rows as it did the calibration rows: by name for frames, else by position.

    An unordered category that calibration never saw is equally far from all the others.
    """

    kind = "encoder/1"

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def learn(cls, features: Table) -> Encoder:
        table, named = _read(features)
        if isinstance(table, np.ndarray):
            return cls(tuple(Column(j, "number") for j in range(table.shape[1])), named)
        table = frames.select(table, table.columns, "features")
        return cls(tuple(Column.learn(name, values) for name, values in table.items()), named)

    @property
    def sources(self) -> list[Hashable]:
        """For each encoded column, the name of the column that it came from."""
        widths = (len(c.levels) if c.form == "category" else 1 for c in self.columns)
        return [c.name for c, width in zip(self.columns, widths, strict=True) for _ in range(width)]

    @property
    def _is_numeric(self) -> bool:
        return all(column.form == "number" for column in self.columns)

    def encode(self, features: Table, allow_missing: bool = False) -> Array:
        """A (rows, width) float matrix. An infinite value counts as a missing one."""
        table, named = _read(features)
        if named and self.named:
            table = frames.select(table, (column.name for column in self.columns), "features")
        elif table.shape[1] != len(self.columns):
            raise ValueError(
                f"features must have the {len(self.columns)} columns that calibration had, but "
                f"it has {table.shape[1]}."
            )
        if self._is_numeric and isinstance(table, np.ndarray):
            matrix = table
        elif self._is_numeric and all(map(frames.is_number, table.dtypes.tolist())):
            matrix = np.array(table.to_numpy(np.float64), order="C")
        else:
            pairs = zip(self.columns, pd.DataFrame(table).items(), strict=True)
            parts = [column.encode(values) for column, (_, values) in pairs]
            matrix = np.hstack([np.empty((len(table), 0)), *parts])
        valid = np.isfinite(matrix)
        if valid.all():
            return matrix
        if not allow_missing:
            j = int(np.argmin(valid.all(axis=0)))
            advice = (AUTO_METHOD, " accepts missing and infinite values.")
            name = f"The column {self.sources[j]!r} of features"
            checks.require(name, matrix[:, j], valid[:, j], "finite", *advice)
        return np.where(valid, matrix, np.nan)


def _read(features: Table) -> tuple[Table, bool]:
    """A frame or a float matrix, and whether its columns have names."""
    frame = frames.as_pandas(features)
    if frame is not None:
        return frame, True
    array = features.toarray() if hasattr(features, "toarray") else np.asanyarray(features)
    if array.ndim not in (1, 2):
        raise ValueError(f"features must be rows by columns, but its shape is {array.shape}.")
    if array.dtype.kind in "OUSMm":
        return pd.DataFrame(features if isinstance(features, list) else array), False
    if type(array) is not np.ndarray or array.dtype != np.float64:
        array = checks.numbers("features", array)
    return array[:, None] if array.ndim == 1 else array, False


def as_numbers(name: str, values: pd.Series) -> Array:
    """Dates, periods, durations and times of day become seconds."""
    if frames.is_number(values.dtype):
        return values.to_numpy(np.float64, copy=True)
    values = frames.without_arrow(values)
    content = pd.api.types.infer_dtype(values)
    if content == "period":
        values = pd.Series(pd.PeriodIndex(values).start_time)
    elif content == "time":
        values = values.map(_since_midnight, na_action="ignore")
    elif content == "timedelta":
        values = pd.to_timedelta(values)
    elif content in ("date", "datetime"):
        # Objects are slow to convert, so each distinct one is converted once.
        codes, dates = pd.factorize(values, use_na_sentinel=False)
        values = pd.Series(pd.DatetimeIndex(dates, dtype="datetime64[us, UTC]")[codes])
    if values.dtype.kind == "M":
        values = pd.to_datetime(values, utc=True) - _EPOCH
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    return checks.numbers(name, values)


def _since_midnight(clock: time) -> float:
    return 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6


def level_text(level: Hashable) -> str:
    """A level as text, so that 3, 3.0 and "3" are the same category."""
    if isinstance(level, float | np.floating) and float(level).is_integer():
        return str(int(level))
    return str(level)
