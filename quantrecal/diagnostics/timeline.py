"""The test rows' time, as one more column to look along."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned, bin_column
from quantrecal.sample.encoding import DATES
from quantrecal.sample.labels import as_column, read_times


@dataclass(frozen=True)
class Timeline:
    column: Binned
    #: Each row's time as a number, and as the user gave it.
    numbers: Array
    values: pd.Series

    @classmethod
    def read(cls, name: str, time: Any, rows: int) -> Timeline:
        numbers, values = read_times("time", time, rows), as_column("time", time, rows)
        if isinstance(values.dtype, pd.CategoricalDtype):
            values = pd.Series(values.to_numpy())
        has_dates = pd.api.types.infer_dtype(values) in DATES
        return cls(replace(bin_column(name, values), has_dates=has_dates), numbers, values)
