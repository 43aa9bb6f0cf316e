"""A correction of spread or shape leaves each row's mean where the evidence has it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from quantrecal.corrections.quick_moments import QuickWarped
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.tilting import STRENGTHS, tilted_scores

METHODS = {
    "global": qr.GlobalRecalibrator,
    "local": lambda: qr.LocalRecalibrator(fraction=0.3),
    "default": qr.AutoRecalibrator,
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def policies(rng, rows, exposures):
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return X.assign(exposure=rng.uniform(*exposures, rows))


def poisson(X):
    return qr.Poisson(mean=0.3 * X["exposure"] * np.exp(0.4 * X["a"]))


def overdispersed(rng, mean):
    return rng.negative_binomial(0.5, 0.5 / (0.5 + mean))


def zero_inflated(rng, mean):
    return rng.binomial(1, 0.4, len(mean)) * rng.poisson(mean / 0.4)


def rates(fitted, exposures):
    """Expected claims per unit of exposure, over the base's."""
    X = policies(np.random.default_rng(9), 300, (1, 1))
    tables = (X.assign(exposure=exposure) for exposure in exposures)
    return np.array(
        [fitted.predict_dist(poisson(X), X).mean().sum() / poisson(X).mean().sum() for X in tables]
    )


@each_method
@pytest.mark.parametrize("draw", [overdispersed, zero_inflated])
@pytest.mark.parametrize(("seen", "asked"), [((0.02, 1), (0.1, 1)), ((5, 5), (0.25, 1, 5))])
def test_claims_stay_in_proportion_to_exposure(method, draw, seen, asked):
    rng = np.random.default_rng(0)
    X = policies(rng, 3000, seen)
    fitted = method().fit(poisson(X), draw(rng, poisson(X).mean()), X)
    found = rates(fitted, asked)
    assert_allclose(found, found[-1], rtol=0.01)
    # The other methods follow the outcomes' total, whose standard error is up to 6%.
    assert found[-1] == pytest.approx(1, abs=0.01 if method is qr.AutoRecalibrator else 0.15)
    assert (fitted.predict_dist(poisson(X), X).var() > poisson(X).var()).mean() > 0.9


@pytest.mark.parametrize(("seen", "asked"), [((0.02, 1), (0.1, 1)), ((5, 5), (1, 5))])
def test_they_do_so_while_an_effect_that_the_base_missed_is_learned(seen, asked):
    rng = np.random.default_rng(1)
    X = policies(rng, 4000, seen)
    y = overdispersed(rng, poisson(X).mean() * np.exp(0.6 * X["b"] - 0.18))
    fitted = qr.AutoRecalibrator().fit(poisson(X), y, X)
    short, long = rates(fitted, asked)
    assert short / long == pytest.approx(1, abs=0.05)
    new = pd.DataFrame({"a": 0.0, "b": [-1.0, 1.0], "exposure": seen[1]})
    low, high = fitted.predict_dist(poisson(new), new).mean()
    assert np.log(high / low) == pytest.approx(1.2, abs=0.4)


def test_claims_that_are_not_in_proportion_to_exposure_are_not_forced_to_be():
    rng = np.random.default_rng(2)
    X = policies(rng, 6000, (0.02, 1))
    y = overdispersed(rng, poisson(X).mean() / np.sqrt(X["exposure"]))
    found = rates(qr.AutoRecalibrator().fit(poisson(X), y, X), (0.1, 1))
    assert_allclose(found, [0.1**-0.5, 1], rtol=0.3)


def heavy_tails(rng, rows):
    return np.exp(0.5 * rng.standard_t(3, rows).clip(-10, 10))


def nominal_prices(rng, rows):
    return np.where(rng.random(rows) < 0.01, np.exp(-12), rng.lognormal(0, 0.3, rows))


@each_method
@pytest.mark.parametrize("errors", [heavy_tails, nominal_prices])
def test_no_mean_of_a_log_model_explodes(method, errors):
    smearing = errors(np.random.default_rng(9), 10**5).mean()
    for rng in map(np.random.default_rng, range(4)):
        X, new = rng.normal(size=(2, 400, 2))
        y = np.exp(12 + X[:, 0] / 2) * errors(rng, 400)
        model = qr.recalibrate(lambda X: 12 + X[:, 0] / 2, X, y, method(), target_transform="log")
        ratios = model.predict(new) / np.exp(12 + new[:, 0] / 2) / smearing
        assert 0.5 < ratios.min() <= ratios.max() < 2


@each_method
def test_an_interval_keeps_its_coverage_while_a_skewed_forecast_is_held(method):
    rng, errors = np.random.default_rng(3), stats.lognorm(1, scale=np.exp(-0.5))
    x, base = rng.random(3000), qr.Normal(mean=1, sd=errors.std())
    dist = method().fit(base, errors.rvs(3000, random_state=rng), x).predict_dist(base, x[:100])
    lower, upper = dist.interval()
    assert np.ptp(dist.mean()) < 0.02
    assert_allclose(dist.mean(), 1, atol=2 * errors.std() / 3000**0.5)
    assert_allclose([errors.cdf(lower).mean(), errors.sf(upper).mean()], 0.025, atol=0.01)


def test_a_held_row_has_one_forecast_in_any_batch_and_its_draws_have_its_mean():
    rng = np.random.default_rng(4)
    X = policies(rng, 2000, (0.5, 5))
    fitted = qr.GlobalRecalibrator().fit(poisson(X), overdispersed(rng, poisson(X).mean()))
    dist, alone = (fitted.predict_dist(poisson(rows)) for rows in (X, X[7:8]))
    assert_allclose(alone.cdf(0), dist.cdf(0)[7])
    assert alone.sample(10**5, rng).mean() == pytest.approx(dist.mean()[7], rel=0.03)


@pytest.mark.parametrize("method", [qr.GlobalRecalibrator, qr.LocalRecalibrator])
def test_weighted_samples_are_not_held(method):
    y, base = np.array([1.0, 2.0, 6.0]), qr.Normal(mean=2.9, sd=2)
    dist = method(smooth=False).fit(base, y, np.ones(3)).predict_dist(base, [1.0])
    assert_allclose(dist.mean(), y.mean())


@settings(max_examples=20)
@given(mean=st.floats(10, 500), dispersion=st.floats(0.001, 1), stretch=st.floats(0.7, 1.5))
def test_the_quick_mean_of_a_large_count_is_near_the_sum(mean, dispersion, stretch):
    base = qr.PointPrediction(np.array([mean, 1])).distribution("negative_binomial", dispersion)
    levels = np.linspace(-2, 2, 9)
    exact = Warped(base, levels, stretch * levels[:, None] + 0.1)
    assert_allclose(QuickWarped.like(exact).mean(), exact.mean(), rtol=0.02)


@settings(max_examples=20)
@given(sd=st.floats(1e-3, 1e3), place=st.integers(4, 20))
def test_tilting_a_normal_shifts_it(sd, place):
    levels = np.linspace(-2, 2, 9)
    scores = tilted_scores(Warped(qr.Normal(mean=5, sd=sd), levels, levels[:, None]), size=1e6)
    assert_allclose(scores[:, place], levels + STRENGTHS[place], atol=0.02)


def log_normal(x, sdlog, shift=0.0):
    return qr.LogNormal(meanlog=x + shift, sdlog=sdlog)


def test_the_largest_rows_do_not_hide_a_bias_that_all_rows_share():
    # A few rows make up the total, so that it says little.
    for rng in map(np.random.default_rng, range(8)):
        x = rng.normal(0, 3, 300)
        truth, base = log_normal(x, 1, shift=0.5), log_normal(x, 1)
        dist = qr.AutoRecalibrator().fit(base, truth.sample(1, rng)[:, 0]).predict_dist(base)
        assert np.median(dist.mean() / truth.mean()) == pytest.approx(1, abs=0.3)


def test_narrow_rows_do_not_pay_for_a_total_that_wide_rows_got_wrong():
    covered = []
    for rng in map(np.random.default_rng, range(5)):
        x, b = rng.normal(size=(2, 600))
        truth, base = log_normal(x, np.where(b > 0, 0.5, 2)), log_normal(x, 1.45)
        fitted = qr.AutoRecalibrator().fit(base, truth.sample(1, rng)[:, 0], b)
        lower, upper = fitted.predict_dist(base, b).interval()
        covered.append((truth.cdf(upper) - truth.cdf(lower))[b > 0].mean())
    assert np.mean(covered) > 0.93


def test_a_few_skewed_rows_seldom_reject_a_right_total():
    rejected = []
    for rng in map(np.random.default_rng, range(100)):
        base = log_normal(rng.normal(size=25), 1)
        dist = qr.AutoRecalibrator().fit(base, base.sample(1, rng)[:, 0]).predict_dist(base)
        rejected.append(dist.mean().sum() < 0.8 * base.mean().sum())
    assert np.mean(rejected) <= 0.05


def test_bounded_counts_have_the_mean_of_their_outcomes():
    y = np.random.default_rng(0).poisson(9, 2000).clip(min=8)
    base = qr.Censored(qr.Poisson(mean=7), low=8)
    dist = qr.GlobalRecalibrator().fit(base, y).predict_dist(base)
    assert_allclose(dist.mean(), y.mean(), rtol=0.02)
