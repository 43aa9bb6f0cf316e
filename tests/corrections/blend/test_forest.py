"""The flat forest against scikit-learn's own trees, and its quantiles against the literal ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import ExtraTreeRegressor

from quantrecal.corrections.blend.forest import Forest
from quantrecal.corrections.blend.forest_kernel import leaf_cdfs, pooled_quantiles
from quantrecal.recalibration.auto.forests import grow_tree, leaf_means


def problem(seed, rows=400):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)).astype(np.float32)
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * rng.normal(size=rows), rng.uniform(0.2, 1, rows)


@given(
    least_leaf=st.sampled_from([1, 5, 300]),
    rows=st.sampled_from([1, 7, 8, 257, 600]),
    seed=st.integers(0, 100),
)
def test_a_forest_predicts_as_the_mean_of_scikit_learns_trees(least_leaf, rows, seed):
    (X, y, weights), new = problem(seed), problem(seed + 1, rows)[0]
    forest = Forest.join([grow_tree(X, y, weights, tree, least_leaf, 300) for tree in range(3)])
    options = {"min_samples_leaf": least_leaf, "max_leaf_nodes": 300, "max_features": 2}
    theirs = [ExtraTreeRegressor(**options, random_state=tree) for tree in range(3)]
    expected = np.mean([tree.fit(X, y, weights).predict(new) for tree in theirs], axis=0)
    assert_allclose(forest.mean(leaf_means(forest, X, [y], weights)[0], new), expected, atol=1e-12)


@given(seed=st.integers(0, 100))
def test_quantiles_are_those_of_meinshausens_weights(seed):
    (X, y, weights), new = problem(seed), problem(seed + 1, 5)[0]
    forest = Forest.join([grow_tree(X, y, weights, tree, 10, 256) for tree in range(6)])
    edges, probs = np.linspace(y.min(), y.max() + 1e-9, 65), np.array([0.025, 0.3, 0.5, 0.975])
    bins, members, leaves = np.digitize(y, edges) - 1, forest.leaves(X), forest.leaves(new)
    cdfs = leaf_cdfs(members, forest.sizes, bins, weights, 64)
    found = pooled_quantiles(leaves, forest.first_leaves, cdfs, edges, probs)
    for row in range(len(new)):
        shared = (members == leaves[:, [row]]) * weights
        shares = (shared / shared.sum(axis=1, keepdims=True)).mean(axis=0)
        cdf = np.append(0, np.bincount(bins, shares, 64).cumsum())
        assert_allclose(np.interp(found[:, row], edges, cdf), probs, atol=1e-3)


def test_an_empty_leaf_stands_for_all_the_rows():
    members, bins = np.array([[0, 0, 2]]), np.array([0, 1, 1])
    cdfs = leaf_cdfs(members, np.array([3]), bins, np.array([2.0, 1, 1]), 2)
    assert_array_equal(cdfs, [[683, 1024], [512, 1024], [0, 1024]])
