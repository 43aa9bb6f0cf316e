"""The features of a model that takes X as it is: a function, or a regressor with `predict`."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from quantrecal import checks, frames
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.response.prediction import Prediction

#: A sparse X with more columns than this would be too large as dense features.
_WIDEST_SPARSE = 256


def forecast_with_features(prediction: Prediction, X: Table, inputs: dict[str, Array]) -> Forecast:
    checks.same_length(**{"X": frames.count_rows(X), "the model's prediction": len(prediction)})
    if inputs:
        prediction = prediction.with_trials(inputs["trials"])
    return Forecast(prediction, X if _has_distances(X) else prediction.as_feature())


def _has_distances(X: Table) -> bool:
    """False for documents, images and wide sparse rows, where the prediction has to stand in."""
    if sparse.issparse(X):
        return bool(X.shape[1] <= _WIDEST_SPARSE)
    if isinstance(X, Mapping) or len(getattr(X, "shape", ())) == 2:
        return True
    first = np.asarray(frames.take_rows(X, slice(1)))
    return first.ndim == 2 or (first.ndim == 1 and first.dtype.kind in "biufV")
