"""Learn a forest for what the Gaussian process leaves, on the features and their principal axes."""

from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import Forest, RotationForest, with_rotated
from quantrecal.recalibration.auto.forests import grow_tree, leaf_means
from quantrecal.recalibration.auto.gaussian_process import most_related
from quantrecal.sample.splits import Folds

#: Over all the folds.
_TREES = 100
#: A tree's splits come from at most this many rows. Its leaves' values come from them all.
_MOST_BAGGED = 4000
#: Rotating more columns would only bury the features themselves.
_MOST_ROTATED = 16
#: Added to each axis's variance, so that whitening does not blow up mere rounding.
_RIDGE = 0.01
#: Enough rows for the axes.
_ENOUGH_ROWS = 5000


class LearnedForests(NamedTuple):
    #: Each fold's trees, with the means of its training rows in their leaves.
    by_fold: list[RotationForest]
    #: All those trees, with the means of all the rows.
    whole: RotationForest


def learn_forests(
    points: Array,
    residuals: Array,
    whole_residuals: Array,
    weights: Array,
    folds: Folds,
    n_jobs: int | None,
) -> LearnedForests:
    """Both kinds of residual are (folds, rows): before and after a fold's process saw its rows."""
    some = slice(None, None, 1 + len(points) // _ENOUGH_ROWS)
    rotation = _principal_axes(points[some], residuals[0, some])
    codes, count = with_rotated(points, rotation), _TREES // len(folds)

    def grow(fold: int) -> tuple[RotationForest, Array]:
        train, rng = np.flatnonzero(folds.training(fold)), np.random.default_rng(folds.seed + fold)
        target, trees = residuals[fold], []
        for seed in rng.integers(2**30, size=count).tolist():
            bag = np.sort(rng.choice(train, min(len(train), _MOST_BAGGED), replace=False))
            trees.append(grow_tree(codes[bag], target[None, bag], weights[bag], seed, least_leaf=1))
        forest = Forest.join(trees)
        leaves = forest.leaves(codes)
        means = leaf_means(leaves[:, train], target[train], weights[train])
        whole_means = leaf_means(leaves, whole_residuals[fold], weights)
        return _with_values(rotation, forest, means), whole_means

    by_fold, means = zip(*folds.map(grow, n_jobs), strict=True)
    joined = Forest.join([each.forest for each in by_fold])
    whole = _with_values(rotation, joined, np.concatenate(means))
    return LearnedForests(list(by_fold), whole)


def _with_values(rotation: Array, forest: Forest, values: Array) -> RotationForest:
    unit = float(abs(values).max() or 1) / np.iinfo(np.int16).max
    return RotationForest(rotation, forest, np.rint(values / unit).astype(np.int16), unit)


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
