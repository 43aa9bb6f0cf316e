import copy
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import quantrecal as qr

BASE = qr.Normal(mean=0, sd=1)
PROBS = [0.01, 0.3, 0.5, 0.975]


def sloped(rows, seed=0, width=2):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, width))
    return X, 2 * X[:, 0] + (1.5 + X[:, 0]) * rng.normal(size=rows)


def test_the_dissertations_first_example_is_repaired():
    calibration, test = (qr.datasets.simulate_quadratic(10_000, seed) for seed in (0, 1))

    def linear(X):
        return qr.Normal(mean=110 * X["x"] - 460, sd=385)

    fitted = qr.LocalRecalibrator(fraction=0.1).fit(linear(calibration.X), *calibration[1::-1])
    dist = fitted.predict_dist(linear(test.X), test.X)
    assert np.mean((dist.mean() - test.truth.mean()) ** 2) < 362
    assert qr.kl_divergence(test.truth[:1000], dist[:1000]).mean() < 0.02
    assert qr.smis(test.y, dist) < 1.01 * qr.smis(test.y, test.truth)


@pytest.mark.parametrize(("k", "most"), [(10, 0.99), (20, 0.975), (30, 0.97), (100, 0.955)])
def test_smooth_intervals_cover_at_small_k(k, most):
    rng = np.random.default_rng(k)
    X, y = rng.uniform(size=40_000), rng.normal(size=40_000)
    dist = qr.LocalRecalibrator(k).fit(BASE, y, X).predict_dist(BASE, rng.uniform(size=3000))
    assert 0.945 < np.diff(stats.norm.cdf(dist.interval()), axis=0).mean() < most


def test_skewed_errors_keep_their_sd():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=20_000), rng.exponential(size=20_000)
    dist = qr.LocalRecalibrator(200).fit(BASE, y, X).predict_dist(BASE, X[:1000])
    assert dist.std().mean() == pytest.approx(1, abs=0.04)


def test_auto_takes_few_neighbours_for_a_local_fault_and_many_for_none():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(size=4000), rng.normal(size=4000)
    assert qr.LocalRecalibrator().fit(BASE, noise + 3 * np.sin(40 * X), X).n_neighbors_ < 150
    assert qr.LocalRecalibrator().fit(BASE, noise, X).n_neighbors_ > 1000


@given(scale=st.floats(-20, 20), shift=st.floats(-1e4, 1e4), smooth=st.booleans())
def test_units_constant_columns_and_the_weights_scale_change_nothing(scale, shift, smooth):
    (X, y), weights = sloped(300), np.random.default_rng(1).uniform(0.2, 1, 300)
    method = qr.LocalRecalibrator(60, smooth=smooth)
    expected = method.fit(BASE, y, X, weights).predict_dist(BASE, X[:20]).quantiles(PROBS)
    other = np.column_stack([(X + shift) * [10**scale, 1], np.full(300, 0.1)])
    found = method.fit(BASE, y, other, weights * 10**scale).predict_dist(BASE, other[:20])
    np.testing.assert_allclose(found.quantiles(PROBS), expected, atol=1e-4)


def test_rows_without_weight_are_not_there():
    X, y = sloped(400)
    weighted = qr.LocalRecalibrator(fraction=0.3).fit(BASE, y, X, np.arange(400) < 250)
    dropped = qr.LocalRecalibrator(fraction=0.3).fit(BASE, y[:250], X[:250])
    np.testing.assert_array_equal(*(r.predict_dist(BASE, X).mean() for r in (weighted, dropped)))


def test_row_order_changes_nothing_with_randomised_pits_and_duplicates():
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(9, size=600), rng.poisson(2, 600), rng.permutation(600)
    base = qr.Poisson(mean=1)
    fits = (qr.LocalRecalibrator().fit(base, y[rows], X[rows]) for rows in (order, order[::-1]))
    np.testing.assert_array_equal(*(fit.predict_dist(base, X).mean() for fit in fits))


def test_constant_features_give_the_global_method():
    _, y = sloped(500)
    local = qr.LocalRecalibrator(400).fit(BASE, y, np.ones(500)).predict_dist(BASE, [1.0, 7.0])
    pooled = qr.GlobalRecalibrator().fit(BASE, y).predict_dist(BASE)
    # Each is held to its mean only to within a tolerance.
    np.testing.assert_allclose(local.ppf(0.975), pooled.ppf(0.975)[0], rtol=2e-3)


def test_one_huge_feature_value_does_not_blur_the_rest():
    X, y = sloped(4000, width=1)
    X[0] = 1e9
    dist = qr.LocalRecalibrator(300).fit(BASE, y, X).predict_dist(BASE, [-0.8, 0.8, 1e300])
    np.testing.assert_allclose(dist.mean()[:2], [-1.6, 1.6], atol=0.4)
    assert np.isfinite(dist.summary()).all()


def test_whole_floats_count_as_integers():
    assert qr.LocalRecalibrator(20.0, n_jobs=1.0).fit(BASE, *sloped(50)[::-1]).n_neighbors_ == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 20.5}, "n_neighbors must be a whole number"),
        ({"n_neighbors": 0}, "n_neighbors must be a whole number"),
        ({"n_neighbors": "many"}, "n_neighbors must be"),
        ({"n_neighbors": 51}, "n_neighbors is 51, but there are only 50"),
        ({"fraction": 1.5}, "fraction must be"),
        ({"radius": -1}, "radius must be positive"),
        ({"radius": 1, "fraction": 0.1}, "at most one"),
        ({"radius": 1, "search": "hnsw"}, "cannot search by radius"),
        ({"kernel": "gauss"}, "kernel must be one of 'epanechnikov'"),
        ({"search": "tree"}, "search must be one of"),
        ({"eps": -1}, "eps must be zero or more"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        qr.LocalRecalibrator(**options).fit(BASE, *sloped(50)[::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, np.nan, np.nan]}, r"y must be finite, but row 1 has NaN \(2 such rows\)"),
        ({"y": [1, 2, np.inf]}, "y must be finite, but row 2 has inf"),
        ({"y": [1, 2]}, "y has 2, features has 3"),
        ({"y": [], "features": []}, "y is empty"),
        ({"dist": qr.Normal(mean=[1, 2], sd=1)}, "dist has 2, y has 3"),
        ({"dist": qr.Gamma(mean=1, shape=2), "y": [1, 0, 2]}, "Gamma, but row 1 has 0.*Tweedie"),
        ({"features": [1, np.nan, 3]}, "features must be finite, but row 1 has NaN"),
        ({"features": None}, "features is needed"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight must be zero or more, but row 1"),
        ({"sample_weight": [0, 0, 0]}, "every weight is zero"),
    ],
)
def test_bad_data_is_named_and_leaves_an_earlier_fit_whole(arguments, message):
    good = {"dist": BASE, "y": [1, 2, 3], "features": [1, 2, 3]}
    method = qr.LocalRecalibrator().fit(**good)
    with pytest.raises(ValueError, match=message):
        method.fit(**(good | arguments))
    assert method.predict_dist(BASE, [2]).ppf(0.5) == pytest.approx(2)


def test_predicting_needs_a_fit_and_matching_features():
    with pytest.raises(NotFittedError, match="call fit first"):
        qr.LocalRecalibrator().predict_dist(BASE, [1])
    fitted = qr.LocalRecalibrator().fit(BASE, *sloped(50)[::-1])
    with pytest.raises(ValueError, match="features is needed"):
        fitted.predict_dist(BASE)
    with pytest.raises(ValueError, match="the 2 columns that calibration had, but it has 3"):
        fitted.predict_dist(BASE, np.ones((4, 3)))


@pytest.mark.parametrize("smooth", [True, False])
def test_no_new_rows_give_no_answers(smooth):
    X, y = sloped(50)
    dist = qr.LocalRecalibrator(smooth=smooth).fit(BASE, y, X).predict_dist(BASE, X[:0])
    assert np.shape(dist.summary()) == (4, 0)


@pytest.mark.parametrize(("smooth", "rows"), [(True, 50_000), (False, 5000)])
def test_no_matrix_of_rows_by_neighbours_exists(smooth, rows):
    X, y = sloped(rows, width=1)
    fitted = qr.LocalRecalibrator(2000, smooth=smooth).fit(BASE, y, X)
    fitted.predict_dist(BASE, X[:9]).summary()
    tracemalloc.start()
    fitted.predict_dist(BASE, X).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6 < 8 * rows * 2000


def test_samples_that_cannot_fit_are_refused_with_their_size():
    X, y = sloped(100_000, width=1)
    dist = qr.LocalRecalibrator(fraction=1, smooth=False).fit(BASE, y, X)
    with pytest.raises(MemoryError, match=r"needs 1,600\.0 GB"):
        dist.predict_dist(BASE, np.zeros(10**6)).weighted_samples()


def test_copies_clones_and_threads_agree():
    X, y = sloped(3000)
    fitted = qr.LocalRecalibrator(100).fit(BASE, y, X)
    copies = [pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)]
    copies += [clone(fitted).fit(BASE, y, X), fitted, fitted, fitted]
    with ThreadPoolExecutor(6) as pool:
        means = list(pool.map(lambda each: each.predict_dist(BASE, X).mean(), copies))
    np.testing.assert_array_equal(means, [means[0]] * 6)


def means_of(fitted, X):
    return fitted.predict_dist(BASE, X).mean()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("rows", "width"), [(3000, 2), (20_000, 30)])
def test_a_forked_child_can_predict(rows, width):
    X, y = sloped(rows, width=width)
    fitted = qr.LocalRecalibrator(50).fit(BASE, y, X)
    expected = means_of(fitted, X[:1500])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(means_of, (fitted, X[:1500])).get(timeout=120)
    np.testing.assert_array_equal(found, expected)
