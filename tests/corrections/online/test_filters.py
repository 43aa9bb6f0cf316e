"""The loop's own numerics, against NumPy's and SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from quantrecal.corrections.online import filters


@pytest.mark.parametrize("rows", [1, 4, 40])
def test_the_products_give_the_weighted_ridge_regression(rows):
    rng = np.random.default_rng(rows)
    X, y, weights = rng.normal(size=(rows, 6)), rng.normal(size=rows), rng.random(rows)
    X[:, 1] = X[:, 0]
    products = np.zeros((7, 6))
    for row, weight in zip(np.column_stack([X, y]), weights, strict=True):
        filters._add_products(products, row, weight)
    expected = np.linalg.solve(X.T * weights @ X + 3 * np.eye(6), X.T @ (weights * y))
    assert_allclose(filters._ridge(products, 3.0), expected)


@pytest.mark.parametrize("seed", range(5))
def test_crossed_levels_are_pooled_as_in_isotonic_regression(seed):
    values = np.random.default_rng(seed).normal(np.arange(19) / 4)
    assert_allclose(filters._isotonic(values), isotonic_regression(values).x)
