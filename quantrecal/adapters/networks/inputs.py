"""X as the array of numbers that a network takes."""

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.frames import Table


def read_array(X: Table) -> Array:
    """X with rows along the first of two or more axes. Integers stay so, for embeddings."""
    values = X if isinstance(X, np.ma.MaskedArray) else frames.as_numpy(X)
    if values.dtype.kind not in "iuf" or isinstance(values, np.ma.MaskedArray):
        values = checks.numbers("X", values)
    if values.ndim == 0:
        raise TypeError(f"X must be an array, a tensor or a frame, not a {type(X).__name__}.")
    return values[:, None] if values.ndim == 1 else values


def read_frame(frame: pd.DataFrame) -> Array:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes):
        return frame.to_numpy()
    columns = [checks.numbers(f"The column {name!r} of X", v) for name, v in frame.items()]
    return np.column_stack(columns)
