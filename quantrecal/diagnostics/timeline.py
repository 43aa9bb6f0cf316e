"""The test rows' time, and the spells of it in which a forecast has a fault."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.diagnostics.breaks import Break, find_breaks
from quantrecal.diagnostics.columns import Binned, Region, bin_column
from quantrecal.diagnostics.faults import FAMILY_ERROR_RATE, FEWEST_ROWS
from quantrecal.sample.encoding import DATES
from quantrecal.sample.labels import as_column
from quantrecal.sample.row_labels import RowLabels


class _Period(Binned):
    """A column whose first bin is one spell. That bin's label is the spell in words."""

    def describe(self, start: int, stop: int) -> str:
        return self.labels[start]


class Spell(NamedTuple):
    region: Region
    found: Break
    #: Its first and last time, as the user gave them. A spell that continues has no end.
    start: Any
    end: Any


@dataclass(frozen=True)
class Timeline:
    column: Binned
    #: Each row's time as a number, and as the user gave it.
    numbers: Array
    values: pd.Series

    @classmethod
    def read(cls, name: str, time: Any, rows: int) -> Timeline:
        numbers, values = RowLabels.read(rows, time=time).time, as_column("time", time, rows)
        assert numbers is not None
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = pd.Series(values.to_numpy())
        has_dates = pd.api.types.infer_dtype(values) in DATES
        # Time gets more bins than a feature, so that its figures show a short spell.
        column = bin_column(name, values, bins=rows // (2 * FEWEST_ROWS))
        return cls(replace(column, has_dates=has_dates), numbers, values)

    @classmethod
    def of_row_order(cls, columns: list[Binned], rows: int) -> Timeline:
        """The table's own order, as a number that rises with it or else as the row's position."""
        for column in columns:
            if column.to_scale and (np.diff(column.values) > 0).all():
                return cls(column, column.values, pd.Series(column.values))
        return cls.read("row", np.arange(rows), rows)

    def spells(self, scores: Array, weights: Array) -> list[Spell]:
        """In order of time."""
        kept = weights > 0
        time = self.numbers[kept]
        spells = []
        for found in find_breaks(time, scores[kept], weights[kept], FAMILY_ERROR_RATE):
            start, end = (self.values.iloc[(self.numbers == t).argmax()] for t in found[:2])
            end = None if found.last == time.max() else end
            until = "on" if end is None else f"to {time_text(end)}"
            words = f"{self.column.name} from {time_text(start)} {until}"
            outside = (self.numbers < found.first) | (self.numbers > found.last)
            period = _Period(self.column.name, 1 * outside, self.column.values, outside, 2, [words])
            spells.append(Spell(((period, 0, 1),), found, start, end))
        return spells


def time_text(time: Any) -> str:
    return str(time).removesuffix(" 00:00:00").removesuffix(".0")
