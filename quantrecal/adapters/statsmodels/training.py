"""The columns behind a fit's arrays. statsmodels often keeps only their values."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from quantrecal import frames
from quantrecal.adapters.base import Model


def has_formula(model: Model) -> bool:
    """Only a formula leaves its data behind. Fitting a `GLMGam` deletes the formula itself."""
    return hasattr(model.data, "frame")


def training_frame(model: Model) -> pd.DataFrame:
    """The rows of a formula's data that the fit used. Without a formula it has no columns."""
    frame = frames.as_pandas(getattr(model.data, "frame", None))
    if frame is not None and len(frame) == len(model.endog):
        return frame
    if frame is None or not frame.index.is_unique:
        return pd.DataFrame()
    return frame.loc[model.data.row_labels]


def column_holding(model: Model, values: ArrayLike) -> str | None:
    """The name of the training column with these values, or else the name that they came with."""
    own, array = getattr(values, "name", None), np.asarray(values)
    frame = training_frame(model)
    for name in sorted(frame.columns, key=lambda name: name != own):
        if isinstance(name, str) and _holds(frame[name], array):
            return name
    return own if isinstance(own, str) and own not in frame else None


def _holds(column: pd.Series, values: ArrayLike) -> bool:
    return not np.any(column.isna()) and np.array_equal(column.to_numpy(), values)
