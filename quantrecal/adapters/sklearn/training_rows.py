"""Recognise training rows from what a regressor keeps of them."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.neighbors import KNeighborsRegressor, RadiusNeighborsRegressor

from quantrecal.adapters.base import Model
from quantrecal.adapters.sklearn.trees import read_trees
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import LeafLoss
from quantrecal.sample.overlap import reused, row_keys


def has_memorised(
    regressor: Model,
    loss: LeafLoss,
    inputs: Callable[[], Table],
    y: Array,
    predict: Callable[[], Array],
) -> bool:
    """Whether the rows `inputs()` and y are training rows. False where the model cannot tell.

    `predict()` is the regressor's prediction for them. Neither is called unless it is needed.
    """
    try:
        return _has_memorised(regressor, loss, inputs, y, predict)
    except AttributeError as error:
        # Neighbours, Gaussian processes and histogram boosting keep their rows or trees under
        # private names only. A release that renames one loses this check, and nothing else.
        if not (error.name or "").startswith("_"):
            raise
        return False


def _has_memorised(
    regressor: Model,
    loss: LeafLoss,
    inputs: Callable[[], Table],
    y: Array,
    predict: Callable[[], Array],
) -> bool:
    match regressor:
        case KNeighborsRegressor() | RadiusNeighborsRegressor():
            kept_X, kept_y = regressor._fit_X, regressor._y
        case GaussianProcessRegressor(X_train_=kept_X):
            kept_y = regressor.y_train_ * regressor._y_train_std + regressor._y_train_mean
        case _:
            return grown_on(partial(read_trees, regressor, loss, inputs), y, predict)
    return reused(_keys(inputs(), y), _keys(kept_X, kept_y))


def _keys(X: Table, y: Array) -> Array:
    """y belongs in the key: a designed experiment repeats its X with fresh outcomes."""
    X = X if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    first_output = np.reshape(y, (len(y), -1))[:, 0]
    return row_keys(first_output, X @ np.random.default_rng(0).random(X.shape[1]))
