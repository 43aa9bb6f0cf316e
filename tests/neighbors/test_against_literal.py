from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantrecal as qr
from tests import literal
from tests.neighbors.problems import FEATURES, problem, recalibrated


@settings(max_examples=60)
@given(
    rows=st.integers(12, 1500),
    width=st.sampled_from([1, 2, 3, 5, 30]),
    kind=st.sampled_from(list(FEATURES)),
    share=st.floats(0, 1),
    kernel=st.sampled_from(list(literal.KERNELS)),
    weighted=st.booleans(),
    seed=st.integers(0, 99),
)
def test_weighted_samples_are_algorithm_1(rows, width, kind, share, kernel, weighted, seed):
    features, y, new, points, queries = problem(rows, width, kind, seed, new=6)
    k = max(1, round(share**3 * rows))
    importance = np.random.default_rng(seed).lognormal(size=rows) if weighted else np.ones(rows)
    dist = recalibrated(y, features, new, importance, n_neighbors=k, kernel=kernel, smooth=False)
    values, weights = dist.weighted_samples()
    for j, query in enumerate(queries):
        expected = literal.weights(points, query, k, kernel=kernel, importance=importance)
        order = np.argsort(np.where(expected > 0, y, np.inf))[: np.count_nonzero(expected)]
        np.testing.assert_allclose(values[j, weights[j] > 0], y[order])
        np.testing.assert_allclose(weights[j, weights[j] > 0], expected[order], atol=1e-11)
        assert dist.mean()[j] == pytest.approx(expected @ y)
        assert dist.var()[j] == pytest.approx(expected @ (y - expected @ y) ** 2, abs=1e-12)
        assert dist.ppf(0.31)[j] == literal.quantile(y, expected, 0.31)
        assert dist.cdf(0.2)[j] == pytest.approx(expected[y <= 0.2].sum())


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("radius", [1e-3, 0.6, 1e3])
def test_a_radius_is_algorithm_1_and_widens_where_it_holds_too_few(radius, standardize):
    features, y, new, points, queries = problem(3000, 2, "heavy-tailed")
    points, queries = (points, queries) if standardize else (features, new)
    dist = recalibrated(y, features, new, radius=radius, standardize=standardize, smooth=False)
    expected = [literal.weights(points, query, radius=radius) @ y for query in queries]
    np.testing.assert_allclose(dist.mean(), expected, atol=1e-10)
    values, weights = dist.weighted_samples()
    np.testing.assert_allclose((values * weights).sum(axis=1), expected, atol=1e-10)


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize("kernel", ["epanechnikov", "triangular"])
@pytest.mark.parametrize(
    ("rows", "width", "options"),
    [
        (3000, 1, {"n_neighbors": 400}),
        (3000, 2, {"n_neighbors": 3000}),
        (3000, 2, {"radius": 2.5}),
        (3000, 9, {"n_neighbors": 600}),
        (40_000, 4, {"n_neighbors": 400}),
        (20_000, 40, {"n_neighbors": 500}),
    ],
)
@patch("quantrecal.recalibration.refinement.with_mean", lambda correction, *_: correction)
def test_smooth_quantiles_interpolate_the_literal_weights(rows, width, options, kernel, kind):
    """These are the neighbours' quantiles, before the step that holds the mean."""
    features, y, new, points, queries = problem(rows, width, kind, new=300)
    importance = np.random.default_rng(1).uniform(0.5, 2, rows)
    lower, upper = recalibrated(y, features, new, importance, kernel=kernel, **options).interval()
    checked = 0
    for j in range(0, len(new), 15):
        rule = options.get("n_neighbors"), options.get("radius")
        weight = literal.weights(points, queries[j], *rule, kernel, importance)
        if np.sort(weight)[-2:].sum() < 0.025:  # Otherwise the tails may reach these levels.
            expected = literal.smooth_quantile(y, weight, [0.025, 0.975])
            np.testing.assert_allclose([lower[j], upper[j]], expected, atol=2e-3)
            checked += 1
    assert checked


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize(("rows", "width"), [(5000, 1), (5000, 3), (5000, 9), (30_000, 20)])
def test_batch_order_and_threads_change_no_bit(rows, width, kind):
    features, y, new, *_ = problem(rows, width, kind, new=1500)
    together = recalibrated(y, features, new, n_neighbors=150).quantiles([0.01, 0.5, 0.9])
    shuffle = np.random.default_rng(0).permutation(rows)
    fitted = qr.LocalRecalibrator(150, n_jobs=1).fit(
        qr.Normal(mean=0, sd=1), y[shuffle], features[shuffle]
    )
    for part in (slice(0, 1), slice(7, 8), slice(None, None, -7)):
        apart = fitted.predict_dist(qr.Normal(mean=0, sd=1), new[part])
        np.testing.assert_array_equal(apart.quantiles([0.01, 0.5, 0.9]), together[part])
