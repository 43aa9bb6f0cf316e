"""`Empirical` and `QuantileGrid`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quantrecal as qr


def test_an_outcome_beyond_every_draw_has_a_pit_below_one():
    assert 0.75 < qr.Empirical([1, 2, 3]).cdf(10)[0] < 1


@given(draws=st.lists(st.integers(-5, 5), min_size=2, max_size=40))
def test_draws_keep_their_ranks_and_ties_are_atoms(draws):
    draws = np.add(draws, 0.5)
    dist, n = qr.Empirical([draws]), len(draws)
    values, counts = np.unique(draws, return_counts=True)
    assert_allclose(dist.cdf(values), counts.cumsum() / (n + 1))
    assert_allclose(np.exp(dist.logpdf(values))[counts > 1], (counts[counts > 1] - 1) / (n + 1))
    assert_allclose(dist.ppf(np.arange(1, n + 1) / (n + 1)), sorted(draws), atol=1e-12)


@given(draws=st.lists(st.integers(-9, 9), min_size=5, max_size=40))
def test_whole_draws_give_whole_numbers(draws):
    dist, counts = qr.Empirical([draws]), np.arange(-150, 150)
    masses = np.exp(dist.logpdf(counts))
    assert (dist.sample(50, rng=0) % 1 == 0).all()
    assert dist.logpdf(0.5) == -np.inf
    assert_allclose(masses.cumsum(), dist.cdf(counts), atol=1e-12)
    assert_allclose(dist.mean(), masses @ counts, atol=1e-7)
    likely = counts[masses > 1e-3]
    assert_array_equal(dist.ppf(dist.cdf(likely).clip(max=1 - 1e-6)), likely)


def test_whole_draws_keep_their_mean_in_any_batch():
    rng = np.random.default_rng(0)
    counts, amounts = rng.poisson(0.3, 200), rng.normal(size=200)
    both, alone = qr.Empirical([counts, amounts]), qr.Empirical([counts])
    assert_allclose(alone.mean(), counts.mean(), atol=0.02)
    assert_allclose(np.array(both.summary())[:, :1], alone.summary())
    assert_allclose(np.array(both.summary())[:, 1:], qr.Empirical([amounts]).summary())


def test_many_draws_give_their_own_moments():
    draws = np.random.default_rng(0).gamma(4, 1, (5, 1000)) + 1e6
    dist = qr.Empirical(draws)
    assert_allclose(dist.mean(), draws.mean(axis=1), atol=0.02, rtol=0)
    assert_allclose(dist.std(), draws.std(axis=1), rtol=0.02)


def test_a_row_of_equal_draws_can_still_be_widened():
    dist = qr.Empirical([[0, 0, 0], [7, 7, 7]])
    assert_array_equal(dist.ppf(0.5), [0, 7])
    assert np.isfinite(dist.to_scores(np.array([3.0]))).all()


def test_draws_are_copied_once_and_never_for_each_outcome():
    draws = np.random.default_rng(0).standard_normal((4000, 1000), dtype=np.float32)
    before = draws.copy()
    tracemalloc.start()
    dist = qr.Empirical(draws)
    dist.summary(), dist.logpdf(0), dist[0].cdf(np.zeros(50_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 8 * draws.size
    assert_array_equal(draws, before)


def test_a_normals_quantiles_give_back_that_normal():
    probs, normal = [0.05, 0.3, 0.9], stats.norm([1, -4], [2, 0.1])
    dist = qr.QuantileGrid(probs, pd.DataFrame({p: normal.ppf(p) for p in probs}))
    assert_allclose(dist.logpdf([-30, -4.01]), normal.logpdf([-30, -4.01]))
    assert_allclose([dist.mean(), dist.var()], normal.stats(), rtol=1e-10)


def test_crossing_quantiles_are_sorted():
    dist = qr.QuantileGrid([0.95, 0.05, 0.5], [[3, 1, 2], [1, 6, 4]])
    assert_allclose(dist.interval(0.9), [[1, 1], [3, 6]])


def test_tails_follow_the_whole_spread_and_not_the_last_gap():
    dist = qr.QuantileGrid(stats.norm.cdf([-1, 0.9, 1]), [-1, 0.999999, 1])
    assert_allclose(dist.ppf(stats.norm.cdf(3)), 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: qr.Empirical([[1, 2], [np.nan, 2]]), "samples must be finite, but row 1 has NaN"),
        (lambda: qr.Empirical([[1, None, 2]]), "samples must be finite"),
        (lambda: qr.Empirical([[1, -np.inf]]), "samples must be finite"),
        (lambda: qr.Empirical([[1, 2], [1, 2, 3]]), "same number of draws in every row"),
        (lambda: qr.Empirical([[1], [2]]), "two or more draws"),
        (lambda: qr.Empirical(np.ones((2, 3, 4))), r"shape \(rows, draws\)"),
        (lambda: qr.QuantileGrid([0, 0.5], [[1, 2]]), "probs must be above 0 and below 1"),
        (lambda: qr.QuantileGrid([0.5, 0.5], [[1, 2]]), "all different"),
        (lambda: qr.QuantileGrid([0.5], [[1]]), "two or more"),
        (lambda: qr.QuantileGrid([0.1, 0.9], np.ones((2, 5))), "a column for each of the 2 probs"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
