"""Lazy predictions for Dask frames and arrays, one partition at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from quantrecal import frames
from quantrecal.frames import Table

#: The names of a frame's columns, or the one name of a series.
Columns: TypeAlias = list[str] | str


def predict_lazily(
    predict: Callable[..., Table], columns: Columns, X: Table, **keywords: Any
) -> Table:
    """`predict(X, **keywords)` as a Dask collection with the given `columns`."""
    import dask

    if arrays := [name for name, value in keywords.items() if np.ndim(value)]:
        raise TypeError(f"With Dask, {arrays[0]} must be the name of a column of X, not an array.")
    # As a task of its own, the model travels to each worker once and not with every partition.
    shared = dask.delayed(partial(predict, **keywords), traverse=False)
    if hasattr(X, "map_partitions"):
        from dask.dataframe.utils import make_meta

        return X.map_partitions(_predict, shared, columns, meta=_empty(make_meta(X), columns))
    if X.ndim == 1:
        X = X[:, None]
    # Each block must hold whole rows, so only the first axis stays cut.
    X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    meta = _empty(np.empty(0), columns)
    return X.map_blocks(
        _predict,
        shared,
        columns,
        drop_axis=list(range(meta.ndim, X.ndim)),
        chunks=(X.chunks[0], *meta.shape[1:]),
        meta=meta,
    )


def _predict(part: Table, predict: Callable[[Table], Table], columns: Columns) -> Table:
    return predict(part) if len(part) else _empty(part, columns)


def _empty(part: Table, columns: Columns) -> Table:
    if isinstance(columns, str):
        return frames.like(part[:0], **{columns: np.empty(0)})
    return frames.table_like(part[:0], dict.fromkeys(columns, np.empty(0)))
