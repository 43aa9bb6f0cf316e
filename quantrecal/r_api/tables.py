"""Data frames on their way between the languages."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import pandas as pd

from quantrecal.checks import Array
from quantrecal.sample.encoding import as_numbers

#: A data frame from R: `rows`, their number, and `columns` by name. A column is an array, or for
#: a factor its `codes` from 0, its `levels` and whether it is `ordered`.
Covariates: TypeAlias = Mapping[str, Any]
Column: TypeAlias = Array | pd.Categorical
#: A data frame for R, column by column.
Table: TypeAlias = dict[str, Array | list[str]]


def to_frame(covariates: Covariates) -> pd.DataFrame:
    return pd.DataFrame(to_columns(covariates), index=pd.RangeIndex(covariates["rows"]))


def to_columns(covariates: Covariates | None) -> dict[str, Column]:
    columns = {} if covariates is None else dict(covariates["columns"])
    return {name: _to_column(values) for name, values in columns.items()}


def to_table(frame: pd.DataFrame) -> Table:
    return {name: _from_column(values) for name, values in frame.items()}


def _to_column(values: Array | Mapping[str, Any]) -> Column:
    if not isinstance(values, Mapping):
        return values
    return pd.Categorical.from_codes(values["codes"], values["levels"], ordered=values["ordered"])


def _from_column(values: pd.Series) -> Array | list[str]:
    """Dates become seconds, as R holds them."""
    if values.dtype.kind == "M":
        return as_numbers("a date", values)
    return values.tolist() if values.dtype.kind == "O" else values.to_numpy()
