"""Learn a forest for the centre of the score, on the features and on their principal axes."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import Forest, RotationForest, with_rotated
from quantrecal.recalibration.auto.forests import grow_tree, leaf_means
from quantrecal.recalibration.auto.gaussian_process import most_related
from quantrecal.sample.splits import Folds

#: Over all the folds.
_TREES = 60
#: Each tree's splits come from this share of its fold's training rows, or at most this many. Its
#: leaves' values come from them all.
_BAG_SHARE, _MOST_BAGGED = 0.6, 4000
_LEAST_LEAF, _MOST_LEAVES = 2, 700
#: Rotating more columns would only bury the features themselves.
_MOST_ROTATED = 16
#: Added to each axis's variance, so that whitening does not blow up mere rounding.
_RIDGE = 0.01
#: Enough rows for the axes.
_ENOUGH_ROWS = 5000


def learn_forests(
    points: Array, target: Array, values: Array, weights: Array, folds: Folds, n_jobs: int | None
) -> list[list[RotationForest]]:
    """For each fold, one set of trees grown on `target`, with each of `values` in its leaves."""
    some = slice(None, None, 1 + len(points) // _ENOUGH_ROWS)
    rotation = _principal_axes(points[some], target[some])
    table = with_rotated(points, rotation)

    def grow(fold: int) -> list[RotationForest]:
        train, rng = np.flatnonzero(folds.training(fold)), np.random.default_rng(folds.seed + fold)
        size, trees = min(int(np.ceil(_BAG_SHARE * len(train))), _MOST_BAGGED), []
        for seed in rng.integers(2**30, size=_TREES // len(folds)).tolist():
            bag = np.sort(rng.choice(train, size, replace=False))
            sample = table[bag], target[bag], weights[bag]
            trees.append(grow_tree(*sample, seed, _LEAST_LEAF, _MOST_LEAVES))
        forest = Forest.join(trees)
        means = leaf_means(forest, table[train], values[:, train], weights[train])
        return [RotationForest(rotation, forest, each.astype(np.float32)) for each in means]

    return folds.map(grow, n_jobs)


def _principal_axes(points: Array, target: Array) -> Array:
    """Two ways to whiten the columns that are no indicators: PCA, and ZCA, which turns back."""
    is_between = (points > points.min(axis=0)) & (points < points.max(axis=0))
    numeric = np.flatnonzero(is_between.any(axis=0))
    if len(numeric) < 2:
        return np.zeros((points.shape[1], 0))
    numeric = numeric[most_related(points[:, numeric], target, _MOST_ROTATED)]
    variances, axes = np.linalg.eigh(np.cov(points[:, numeric].T))
    whitened = axes / np.sqrt(variances + _RIDGE)
    rotation = np.zeros((points.shape[1], 2 * len(numeric)))
    # An axis without variance holds nothing but rounding.
    rotation[numeric] = np.hstack([whitened * (variances > 1e-6), whitened @ axes.T])
    return rotation
