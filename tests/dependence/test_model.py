"""The estimator, against the closed forms of known correlations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from quantrecal.dependence.components import Cancelling, Component, SharedVariance
from quantrecal.dependence.model import Dependence
from tests.dependent import units


def in_groups(sizes, correlation, seed=0):
    rows = units(np.random.default_rng(seed), sizes, correlation)
    errors = rows.y - rows.X.sum(axis=1)
    return Dependence.estimate(errors, np.ones(len(errors)), rows.labels)


def in_time(errors):
    return Dependence.estimate(errors, np.ones(len(errors)), time=np.arange(len(errors)))


def matrix_of(part, groups, time):
    shared = (groups[:, None] == groups) >= part.within_group
    return shared * part.correlation(abs(time[:, None] - time))


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_the_intraclass_correlation_is_found(correlation):
    assert in_groups([2, 9] * 500, correlation).correlation == pytest.approx(correlation, abs=0.04)


def test_a_huge_group_does_not_hide_the_correlation():
    found = [in_groups([1000] + [4] * 40, 0.6, seed).correlation for seed in range(10)]
    # Forty groups of four give it to a standard error of 0.07.
    assert found == pytest.approx([0.6] * 10, abs=0.2)


def test_groups_are_worth_what_kishs_design_effect_says():
    sizes = in_groups([10] * 1000, 0.5).sizes()
    assert sizes == pytest.approx([10_000 / (1 + 9 * 0.5), 10_000 / (1 + 9 * 0.25)], rel=0.1)


def test_a_series_is_worth_what_its_long_run_variance_says():
    shocks = np.random.default_rng(0).normal(size=(9, 5000))
    found = [in_time(each).sizes().centre for each in lfilter([1], [1, -0.8], shocks)]
    # Components cannot be negative, so noise at long lags errs on the side of caution.
    assert 0.7 < np.median(found) / (5000 * 0.2 / 1.8) < 1.1


def test_independent_rows_in_time_seldom_show_a_component():
    shocks = np.random.default_rng(0).normal(size=(100, 300))
    assert np.mean([bool(in_time(each).centre) for each in shocks]) < 0.12


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([0, 0.5, 4, np.inf]), st.booleans())
def test_shared_variance_is_that_of_the_full_matrix(seed, scale, within_group):
    rng, part = np.random.default_rng(seed), Component(0.4, scale, within_group)
    groups, time, sets = rng.integers([[4], [15], [3]], size=(3, 40))
    weights = rng.exponential(size=40)
    matrix = 0.4 * (matrix_of(part, groups, time) - np.eye(40))
    members = weights * (sets == np.arange(3)[:, None])
    found = SharedVariance.of([part], groups, time).between_sets(weights, sets, 3)
    np.testing.assert_allclose(found.toarray(), members @ matrix @ members.T, atol=1e-9)


@pytest.mark.parametrize("part", [Component(1, 2, True), Cancelling(1, 1.5, True)], ids=repr)
def test_draws_have_the_components_correlation(part):
    groups, time = np.array([0, 0, 0, 0, 0, 1, 1]), np.array([3.0, 1, 2, 2, 6, 2, 3])
    draws = part.draw(part.states(groups, time), 40_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.cov(draws.T), matrix_of(part, groups, time), atol=0.03)
