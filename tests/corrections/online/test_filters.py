"""The loop's own numerics, against NumPy's and SciPy's."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from quantrecal.corrections.online import filters


@pytest.mark.parametrize("rows", [1, 4, 40])
@pytest.mark.parametrize("used", [2, 6])
def test_the_products_give_the_ridge_regression_on_the_first_predictors(rows, used):
    rng = np.random.default_rng(rows)
    X, y, weights = rng.normal(size=(rows, 6)), rng.normal(size=rows), rng.random(rows)
    X[:, 1] = X[:, 0]
    products, found = np.zeros((7, 6)), np.empty(used)
    for row in zip(X, y, weights, strict=True):
        filters._add_products(products, *row)
    filters._ridge(products, 0.5, 3.0, found)
    X, penalties = X[:, :used], np.diag([0.5] + [3.0] * (used - 1))
    assert_allclose(found, np.linalg.solve(X.T * weights @ X + penalties, X.T @ (weights * y)))


@pytest.mark.parametrize("seed", range(5))
def test_crossed_levels_are_pooled_as_in_isotonic_regression(seed):
    levels, offsets = np.arange(17) / 4, np.random.default_rng(seed).normal(size=17)
    found = filters._tracked_levels(SimpleNamespace(levels=levels), offsets)
    assert_allclose(found, isotonic_regression(levels + offsets).x)
