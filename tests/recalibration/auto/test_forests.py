"""Growing a tree: its leaves, its splits, and its error beside scikit-learn's."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesRegressor

from quantrecal.corrections.blend.forest import Forest, coded
from quantrecal.recalibration.auto.forests import grow_tree, leaf_means


@given(rows=st.integers(1, 300), least_leaf=st.integers(1, 20), seed=st.integers(0, 100))
def test_every_leaf_has_enough_rows_and_their_weighted_mean(rows, least_leaf, seed):
    rng = np.random.default_rng(seed)
    codes, y, weights = coded(rng.normal(size=(rows, 3)).round()), *rng.uniform(0.1, 1, (2, rows))
    tree = grow_tree(codes, y[None], weights, seed, least_leaf)
    leaves = tree.leaves(codes)
    assert np.bincount(leaves[0], minlength=tree.sizes[0]).min() >= min(least_leaf, rows)
    sums = pd.DataFrame({"y": weights * y, "weight": weights}).groupby(leaves[0]).sum()
    assert_allclose(leaf_means(leaves, y, weights), sums["y"] / sums["weight"])


def test_the_first_split_follows_any_target_and_the_rows_with_weight():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2000, 4)), rng.normal(size=2000)
    is_heavy = rng.random(2000) < 0.3
    codes, targets = coded(X), np.array([noise, np.where(is_heavy, X[:, 2], X[:, 3])])
    for weights, column in [(np.where(is_heavy, 1, 1e-9), 2), (np.where(is_heavy, 1e-9, 1), 3)]:
        roots = [grow_tree(codes, targets, weights, seed, 500).columns[:1] for seed in range(1000)]
        # It wins whenever it is among the two columns that are tried.
        assert_allclose(np.mean(np.concatenate(roots) == column), 1 - 0.75**2, atol=0.05)


def test_a_forest_is_about_as_accurate_as_scikit_learns():
    X, new = np.random.default_rng(0).uniform(-2, 2, (2, 1500, 6))
    y, truth = (np.sin(2 * rows[:, 0]) * rows[:, 1] + abs(rows[:, 2]) for rows in (X, new))
    forest = Forest.join([grow_tree(coded(X), y[None], np.ones(1500), s, 1) for s in range(30)])
    means = leaf_means(forest.leaves(coded(X)), y, np.ones(1500))
    ours = means[forest.leaves(coded(new)) + forest.first_leaves[:, None]].mean(axis=0)
    theirs = ExtraTreesRegressor(30, max_features=0.5, random_state=0).fit(X, y).predict(new)
    assert np.std(ours - truth) < 1.15 * np.std(theirs - truth)
