"""The flat trees give LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quantrecal.corrections.blend.trees import Trees


def table(rng, rows, missing):
    X = rng.normal(size=(rows, 5)).astype(np.float32)
    X[:, 1] = X[:, 1].round()
    X[:, 2] = X[:, 2] > 0
    X[rng.random(X.shape) < missing] = np.nan
    return X


def train(X, y, leaves, trees=5):
    params = {"num_leaves": leaves, "min_data_in_leaf": 2, "verbosity": -1, "num_threads": 1}
    return lightgbm.train(params, lightgbm.Dataset(X, y), trees)


@given(
    leaves=st.sampled_from([2, 8, 31, 32, 33, 64, 65, 124, 300]),
    missing=st.sampled_from([0, 0.3]),
    rows=st.sampled_from([0, 1, 5, 6, 511, 512, 1100]),
    seed=st.integers(0, 100),
)
def test_any_size_of_tree_with_or_without_missing_values(leaves, missing, rows, seed):
    rng = np.random.default_rng(seed)
    X = table(rng, 1500, missing)
    y = np.nansum(np.sin(3 * X), axis=1) + 2 * np.isnan(X[:, 2]) + rng.normal(size=len(X))
    booster = train(X, y, leaves)
    trees = Trees.from_lightgbm(booster.model_to_string())
    assert trees.sizes.max() == leaves
    new = np.vstack([table(rng, rows, missing=0.2), X[:1]])
    assert_allclose(trees.predict(new[:-1]), booster.predict(new)[:-1], rtol=0, atol=1e-6)


def test_values_on_and_beside_each_threshold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1))
    booster = train(X, np.sin(9 * X[:, 0]), leaves=40)
    trees = Trees.from_lightgbm(booster.model_to_string())
    beside = [np.nextafter(trees.thresholds, np.float32(way)) for way in (-np.inf, np.inf)]
    new = np.concatenate([trees.thresholds, *beside, np.float32([-1e30, 1e30])])[:, None]
    new[abs(new) < 1e-30] = 0  # LightGBM reads values this small as zero.
    assert_allclose(trees.predict(new), booster.predict(new), rtol=0, atol=1e-6)


@pytest.mark.parametrize("noise", [0, 1])
def test_the_average_of_boosters_even_of_one_with_no_split(noise):
    rng = np.random.default_rng(0)
    X = table(rng, 200, missing=0.1)
    boosters = [train(X, 3 + size * rng.normal(size=200), leaves=6) for size in (0, noise)]
    mean = Trees.average([Trees.from_lightgbm(each.model_to_string()) for each in boosters])
    assert_allclose(mean.predict(X), np.mean([each.predict(X) for each in boosters], axis=0), 1e-6)
