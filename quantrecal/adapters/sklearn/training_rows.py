"""Recognise training rows from what a scikit-learn regressor keeps of them."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.neighbors import KNeighborsRegressor, RadiusNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.overlap import reused, row_keys


def has_memorised(regressor: Model, inputs: Callable[[], Table], y: Array) -> bool:
    """Whether the rows `inputs()` and y are training rows. False where the model cannot tell."""
    match regressor:
        case RandomForestRegressor() | ExtraTreesRegressor():
            return _in_leaves(regressor.estimators_[0], inputs(), y)
        case DecisionTreeRegressor():
            return _in_leaves(regressor, inputs(), y)
        case KNeighborsRegressor() | RadiusNeighborsRegressor():
            kept_X, kept_y = regressor._fit_X, regressor._y
        case GaussianProcessRegressor(X_train_=kept_X):
            kept_y = regressor.y_train_ * regressor._y_train_std + regressor._y_train_mean
        case _:
            return False
    return reused(_keys(inputs(), y), _keys(kept_X, kept_y))


def _keys(X: Table, y: Array) -> Array:
    """y belongs in the key: a designed experiment repeats its X with fresh outcomes."""
    X = X if sparse.issparse(X) else np.asarray(X, dtype=np.float64)
    return row_keys(np.ravel(y), X @ np.random.default_rng(0).random(X.shape[1]))


def _in_leaves(tree: DecisionTreeRegressor, X: Table, y: Array) -> bool:
    """A leaf with one training row holds that row's y, and a fresh row rarely equals it.

    Leaves with several rows count as twins, so a shallow tree or a discrete y accuses no one.
    """
    nodes = tree.tree_
    values, leaves = nodes.value.ravel(), np.flatnonzero(nodes.children_left < 0)
    seen = np.repeat(row_keys(values[leaves], leaves), nodes.n_node_samples[leaves])
    X = X.tocsr().astype(np.float32) if sparse.issparse(X) else np.asarray(X, dtype=np.float32)
    return reused(row_keys(y, nodes.apply(X)), seen)
