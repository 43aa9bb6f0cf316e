"""The flat forest against a walk down each tree, and its quantiles against the literal ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from quantrecal.corrections.blend.forest import Forest, RotationForest, coded
from quantrecal.corrections.blend.forest_kernel import leaf_cdfs, pooled_quantiles
from quantrecal.recalibration.auto.forests import grow_tree


def problem(seed, rows=400):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * rng.normal(size=rows), rng.uniform(0.2, 1, rows)


def walk(tree, row):
    """A row's leaf is named after the last split at which it went right."""
    nodes, node, leaf = np.unpackbits(tree.splits).nonzero()[0].tolist(), 1, 0
    while node in nodes:
        split = nodes.index(node)
        goes_right = int(row[tree.columns[split]] > tree.thresholds[split])
        node, leaf = 2 * node + goes_right, split + 1 if goes_right else leaf
    return leaf


@given(
    least_leaf=st.sampled_from([1, 5, 300]),
    rows=st.sampled_from([1, 7, 513]),
    seed=st.integers(0, 100),
)
def test_a_forest_gives_the_mean_and_sd_of_its_trees(least_leaf, rows, seed):
    (X, y, weights), new = problem(seed), 20 * problem(seed + 1, rows)[0] ** 3
    trees = [grow_tree(coded(X), y[None], weights, tree, least_leaf) for tree in range(3)]
    rng = np.random.default_rng(seed)
    values = [rng.integers(-(2**15), 2**15, tree.sizes[0], np.int16) for tree in trees]
    forest = RotationForest(np.zeros((4, 0)), Forest.join(trees), np.concatenate(values), 0.5)
    leaves = [[walk(tree, row) for row in coded(new)] for tree in trees]
    each = 0.5 * np.array([own[found] for own, found in zip(values, leaves, strict=True)], float)
    assert_allclose(forest.predict(new), [each.mean(axis=0), each.std(axis=0)], atol=1e-9)


@given(seed=st.integers(0, 100))
def test_quantiles_are_those_of_meinshausens_weights(seed):
    (X, y, weights), new = problem(seed), problem(seed + 1, 5)[0]
    X, new = coded(X), coded(new)
    forest = Forest.join([grow_tree(X, y[None], weights, tree, 10) for tree in range(6)])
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


def test_a_split_on_a_column_beyond_sixteen_bits():
    codes = np.zeros((2, 70_000), np.int16)
    codes[1, -1] = 1
    root = np.packbits([[0, 1]], axis=1)
    tree = Forest(root, np.array([69_999], np.uint32), np.zeros(1, np.int16))
    assert_array_equal(tree.leaves(codes), [[0, 1]])
