"""Lazy predictions for Dask frames and arrays, one partition at a time."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quantrecal import frames

if TYPE_CHECKING:
    from quantrecal.models.recalibrated import RecalibratedModel


def predict_lazily(
    model: RecalibratedModel, method: str, columns: list[str], X: Any, **keywords: Any
) -> Any:
    """`model.method(X, **keywords)` as a Dask collection with the given `columns`."""
    import dask

    if arrays := [name for name, value in keywords.items() if np.ndim(value)]:
        raise TypeError(f"With Dask, {arrays[0]} must be the name of a column of X, not an array.")
    # Dask's workers fill the cores already.
    recalibrator = copy(model.recalibrator)
    if "n_jobs" in recalibrator.get_params():
        recalibrator.set_params(n_jobs=1)
    # As a task of its own, the model travels to each worker once and not with every partition.
    shared = dask.delayed(replace(model, recalibrator=recalibrator), traverse=False)
    arguments = (shared, method, columns, keywords)
    if hasattr(X, "map_partitions"):
        return X.map_partitions(_predict, *arguments, meta=_empty(X._meta, columns))
    X = (X[:, None] if X.ndim == 1 else X).rechunk(dict.fromkeys(range(1, max(2, X.ndim)), -1))
    meta = _empty(np.empty(0), columns)
    return X.map_blocks(
        _predict,
        *arguments,
        drop_axis=list(range(meta.ndim, X.ndim)),
        chunks=(X.chunks[0], *meta.shape[1:]),
        meta=meta,
    )


def _predict(
    part: Any, model: RecalibratedModel, method: str, columns: list[str], keywords: dict[str, Any]
) -> Any:
    return getattr(model, method)(part, **keywords) if len(part) else _empty(part, columns)


def _empty(part: pd.DataFrame | np.ndarray, columns: list[str]) -> Any:
    return frames.like(part[:0], **dict.fromkeys(columns, np.empty(0)))
