"""Tables in and out: any data frame that narwhals reads, or an array."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from quantrecal.checks import Array

#: Rows as users hold them: any library's frame, a dict of columns, an array, a tensor or a list.
Table: TypeAlias = Any


def as_pandas(table: Table) -> pd.DataFrame | None:
    """`table` as a pandas frame with its categories' order kept, or None if it has no names."""
    if isinstance(table, np.ndarray):
        return pd.DataFrame(table) if table.dtype.names else None
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return table.to_frame()
    if isinstance(table, Mapping):
        count_rows(table)
        return pd.DataFrame({name: _one_cell_a_row(values) for name, values in table.items()})
    frame = _wrap(table)
    if frame is None:
        return None
    return pd.DataFrame({series.name: _pandas_column(series) for series in frame.iter_columns()})


def select(frame: pd.DataFrame, names: Iterable[Hashable], argument: str = "X") -> pd.DataFrame:
    """The named columns in that order. A missing or repeated column is an error that names it."""
    names = list(names)
    present = frame.columns.tolist()
    if names == present and frame.columns.is_unique:
        return frame
    positions = {name: position for position, name in enumerate(present)}
    if missing := [name for name in names if name not in positions]:
        listed = ", ".join(map(repr, missing))
        raise ValueError(f"{argument} is missing the column {listed}. It has {present}.")
    if not frame.columns.is_unique and (twice := [n for n in names if present.count(n) > 1]):
        raise ValueError(f"{argument} has more than one column named {twice[0]!r}.")
    return frame.take([positions[name] for name in names], axis=1)


def select_native(table: Table, names: Iterable[Hashable]) -> Table:
    """The named columns of a frame from any library, in that library."""
    return nw.from_native(table).select(list(names)).to_native()


def is_foreign(table: Table) -> bool:
    """Whether the table is a frame from a library other than pandas."""
    return not isinstance(table, pd.DataFrame) and nw.dependencies.is_into_dataframe(table)


def is_number(dtype: object) -> bool:
    """Whether a column's type is one of NumPy's for real numbers or Booleans."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def without_arrow(column: pd.Series) -> pd.Series:
    """A pandas column in pandas' own types, so that an Arrow dictionary is a category."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    import pyarrow

    return pyarrow.array(column).to_pandas().set_axis(column.index).rename(column.name)


def declared_levels(table: Table) -> dict[Hashable, list[Hashable]]:
    """The levels of each column whose type lists them in order. polars' `Categorical` does not."""
    frame = as_pandas(table)
    if frame is None:
        return {}
    if nw.dependencies.is_polars_dataframe(table):
        schema = nw.from_native(table).schema
        frame = frame[[name for name, dtype in schema.items() if dtype == nw.Enum]]
    others = (j for j, dtype in enumerate(frame.dtypes) if not isinstance(dtype, np.dtype))
    columns = (without_arrow(frame.iloc[:, j]) for j in others)
    return {c.name: c.cat.categories.tolist() for c in columns if c.dtype == "category"}


def is_series(table: Table) -> bool:
    return len(getattr(table, "shape", ())) == 1 and not isinstance(table, np.ndarray)


def is_dask(table: Table) -> bool:
    return hasattr(type(table), "__dask_graph__")


def require_in_memory(table: Table) -> None:
    if is_dask(table) or hasattr(type(table), "collect"):
        raise TypeError("This call needs rows in memory: collect or compute the lazy table first.")


def count_rows(table: Table) -> int:
    require_in_memory(table)
    if isinstance(table, Mapping):
        columns = [values for values in table.values() if not pd.api.types.is_scalar(values)]
        if table and not columns:
            example = {name: [value] for name, value in table.items()}
            raise TypeError(f"Each column needs a list of values, even for one row: {example}.")
        return len(next(iter(columns), ()))
    return int(table.shape[0]) if getattr(table, "shape", ()) else len(table)


def take_rows(table: Table, rows: slice | Array) -> Table:
    """Rows by position, in the table's own type. A tensor gives an array."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows]
    if isinstance(table, Mapping):
        return {
            name: values if pd.api.types.is_scalar(values) else take_rows(values, rows)
            for name, values in table.items()
        }
    if isinstance(table, list | tuple):
        return [table[row] for row in np.arange(len(table))[rows]]
    if sparse.issparse(table):
        return table.tocsr()[rows]
    wrapped = nw.from_native(table, eager_only=True, allow_series=True, pass_through=True)
    return as_numpy(table)[rows] if wrapped is table else wrapped[rows].to_native()


def column_names(table: Table) -> list[Hashable]:
    """Empty for a table that has no names."""
    if isinstance(table, Mapping | pd.DataFrame):
        return list(table)
    frame = as_pandas(take_rows(table, slice(0)))
    return [] if frame is None else frame.columns.tolist()


def drop_columns(table: Table, names: Collection[Hashable]) -> Table:
    """The table in its own type, without any column of these names."""
    present = column_names(table)
    kept = [name for name in present if name not in names]
    if len(kept) == len(present):
        return table
    if isinstance(table, pd.DataFrame):
        return table.take([j for j, name in enumerate(present) if name not in names], axis=1)
    if isinstance(table, Mapping):
        return {name: table[name] for name in kept}
    if isinstance(table, np.ndarray):
        return table[[str(name) for name in kept]]
    return select_native(table, kept)


def reorder_columns(table: Table, names: Collection[Hashable], order: Array) -> Table:
    """A copy of the table in its own type, in which only the named columns are permuted."""
    if isinstance(table, pd.DataFrame):
        result = table.copy()
        for position in np.flatnonzero(table.columns.isin(names)):
            result.isetitem(position, table.iloc[order, position].set_axis(table.index))
        return result
    if isinstance(table, Mapping):
        return {**table, **{name: _reordered(table[name], order) for name in names}}
    if isinstance(table, np.ndarray):
        array = table.copy()
        for name in names:
            column: Any = name if table.dtype.names else np.s_[:, name]
            array[column] = table[column][order]
        return array
    frame = nw.from_native(table)
    return frame.with_columns(*(frame[name][order] for name in names)).to_native()


def _reordered(values: Table, order: Array) -> Table:
    moved = values if pd.api.types.is_scalar(values) else take_rows(values, order)
    return moved.set_axis(values.index) if isinstance(values, pd.Series) else moved


def spread_rows(count: int, most: int) -> Array:
    """The positions of an evenly spaced subset of `count` rows."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def as_numpy(tensor: Table) -> Array:
    """Any framework's tensor as an array, which may share its memory."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        # NumPy has no bfloat16.
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        return tensor.numpy()
    return np.asarray(tensor)


def like(table: Table, **columns: Array) -> Table:
    """`columns` in the library of `table`, with pandas' index. One column gives a series."""
    if len(columns) > 1:
        return table_like(table, columns)
    ((name, values),) = columns.items()
    if isinstance(table, pd.DataFrame | pd.Series):
        return pd.Series(values, table.index, name=name, copy=True)
    result = table_like(table, columns)
    return result[:, 0] if isinstance(result, np.ndarray) else result[name]


def table_like(table: Table, columns: dict[str, Array]) -> Table:
    """`like`, but a frame or a matrix however few the columns."""
    if isinstance(table, pd.DataFrame | pd.Series):
        # One block is several times as quick to build as a frame from a dict.
        block = np.array(list(columns.values())).T
        return pd.DataFrame(block, table.index, _header(tuple(columns)).view(), copy=False)
    frame = None if isinstance(table, np.ndarray) else _wrap(table)
    if frame is None:
        return np.column_stack(list(columns.values()))
    return nw.from_dict(columns, backend=frame.implementation).to_native()


@lru_cache(maxsize=16)
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _wrap(table: Table) -> nw.DataFrame[Any] | None:
    require_in_memory(table)
    wrapped = nw.from_native(table, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return wrapped.to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def _one_cell_a_row(values: Table) -> Table:
    """A dict may hold a matrix under one name. Each of its rows becomes a cell."""
    return list(as_numpy(values)) if len(getattr(values, "shape", ())) > 1 else values


def _pandas_column(series: Table) -> Table:
    if series.dtype.is_nested():
        return pd.Series(series.to_list(), dtype=object)
    if series.dtype in (nw.Int128, nw.UInt128):
        return series.cast(nw.Float64).to_numpy()
    if series.dtype not in (nw.Categorical, nw.Enum):
        return series.to_numpy()
    if series.implementation.is_pyarrow():
        return series.to_native().to_pandas().array
    ordered = nw.is_ordered_categorical(series)
    levels = series.cat.get_categories().to_list() if ordered else None
    return pd.Categorical(series.cast(nw.String).to_numpy(), categories=levels, ordered=ordered)
