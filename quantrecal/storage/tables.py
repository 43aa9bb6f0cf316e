"""A few rows of the user's X as plain values, and back in the form that their model reads."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from quantrecal import frames
from quantrecal.frames import Table

_LIBRARIES = ("pandas", "polars", "pyarrow")


def to_plain(X: Table) -> dict[str, Any]:
    frame = frames.as_pandas(X)
    if frame is not None:
        library = type(X).__module__.partition(".")[0]
        return {
            "library": library if library in _LIBRARIES else "pandas",
            "columns": [[name, _plain_column(values)] for name, values in frame.items()],
            "series": frames.is_series(X),
        }
    if sparse.issparse(X):
        return {"sparse": X.toarray()}
    array = np.asarray(X)
    if array.dtype.hasobject or (isinstance(X, list) and array.dtype.kind == "U"):
        return {"objects": np.array(X, dtype=object).tolist()}
    return {"numbers": array}


def from_plain(plain: dict[str, Any]) -> Table:
    match plain:
        case {"numbers": array}:
            return array
        case {"objects": rows}:
            return np.array(rows, dtype=object)
        case {"sparse": array}:
            return sparse.csr_matrix(array)
    frame = pd.DataFrame({name: _column(column) for name, column in plain["columns"]})
    if plain["library"] == "pandas":
        return frame.iloc[:, 0] if plain["series"] else frame
    columns = [_foreign_column(name, values, plain["library"]) for name, values in frame.items()]
    if plain["series"]:
        return columns[0].to_native()
    return columns[0].to_frame().with_columns(columns[1:]).to_native()


def _plain_column(values: pd.Series) -> dict[str, Any]:
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind not in "biuf":
        # pandas cannot read the names of Arrow's other types back.
        values = frames.without_arrow(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = values.cat.categories.to_series()
        codes, ordered = values.cat.codes.to_numpy(), bool(values.cat.ordered)
        return {"levels": _plain_column(levels), "codes": codes, "ordered": ordered}
    if isinstance(values.dtype, pd.IntervalDtype):
        ends = [_plain_column(end.to_series()) for end in (values.array.left, values.array.right)]
        return {"ends": ends, "closed": values.array.closed}
    if isinstance(values.dtype, np.dtype) and not values.dtype.hasobject:
        return {"numbers": values.to_numpy()}
    cells = values.astype(object).where(values.notna(), None)
    if values.dtype == object and pd.api.types.infer_dtype(values) == "date":
        return {"dates": np.array(cells.tolist(), "datetime64[D]")}
    simple = bool | int | float | str | np.number | None
    plain = [cell if isinstance(cell, simple) else str(cell) for cell in cells]
    return {"cells": plain, "type": str(values.dtype)}


def _column(plain: dict[str, Any]) -> pd.Series:
    match plain:
        case {"numbers": array}:
            return pd.Series(array)
        case {"dates": array}:
            return pd.Series(array.astype(object))
        case {"levels": levels, "codes": codes, "ordered": ordered}:
            return pd.Series(pd.Categorical.from_codes(codes, _column(levels), ordered))
        case {"ends": [left, right], "closed": closed}:
            return pd.Series(pd.IntervalIndex.from_arrays(_column(left), _column(right), closed))
    return pd.Series(plain["cells"], dtype=plain["type"])


def _foreign_column(name: str, values: pd.Series, library: Any) -> nw.Series[Any]:
    if library == "polars" and values.dtype == "datetime64[s]":
        # pandas has no unit of days, and polars none of seconds: these were dates.
        return nw.new_series(name, values.to_numpy("datetime64[D]"), backend=library)
    if isinstance(values.dtype, np.dtype) and not values.dtype.hasobject:
        return nw.new_series(name, values.to_numpy(), backend=library)
    cells = values.astype(object).where(values.notna(), None).tolist()
    series = nw.new_series(name, cells, backend=library)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return series
    ordered = values.cat.ordered and library == "polars"
    return series.cast(nw.Enum(values.cat.categories) if ordered else nw.Categorical)
