"""Draws and quantiles that are all equal get a learned spread, and whole draws stay whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quantrecal as qr
from quantrecal.corrections.base_form import BaseForm
from quantrecal.distributions.combinators.stacked import Stacked

ROWS = 1000
QUICK = {"global": qr.GlobalRecalibrator, "local": qr.LocalRecalibrator}
METHODS = QUICK | {"default": qr.AutoRecalibrator}
each_quick_method = pytest.mark.parametrize("method", QUICK.values(), ids=QUICK)
SIZES = stats.gamma(3, scale=10)


def sparse_demand():
    """The chance of a sale, the outcomes, and true quantiles that are all 0 on most rows."""
    rng = np.random.default_rng(0)
    chance = 0.02 + 0.3 * rng.random(ROWS) ** 3
    y = (rng.random(ROWS) < chance) * SIZES.rvs(ROWS, random_state=rng)
    quantiles = np.zeros((ROWS, 3))
    quantiles[:, 2] = SIZES.isf(np.minimum(0.1 / chance, 1))
    return chance, y, qr.Censored(qr.QuantileGrid([0.1, 0.5, 0.9], quantiles), low=0)


def ensemble(flat_share, jitter=0.0):
    """Right draws about 10x, but with a spread of only `jitter` on some rows."""
    rng = np.random.default_rng(1)
    x, is_flat = rng.random(ROWS), rng.random(ROWS) < flat_share
    noise = np.where(is_flat, jitter, 1)[:, None] * rng.normal(size=(ROWS, 30))
    return x, rng.normal(10 * x), 10 * x[:, None] + noise, is_flat


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_sparse_demand_has_its_total_and_is_no_worse_than_its_base(method):
    chance, y, base = sparse_demand()
    dist = method().fit(base, y, chance).predict_dist(base, chance)
    assert dist.mean().sum() == pytest.approx(y.sum(), rel=0.02)
    assert np.mean(chance * SIZES.sf(dist.ppf(0.99))) == pytest.approx(0.01, abs=0.006)
    assert dist.interval()[1].max() < 150
    assert qr.crps(y, dist).mean() < qr.crps(y, base).mean()


@pytest.mark.parametrize("option", [{"guarantee": True}, {"smooth": False}], ids=str)
def test_sparse_demand_has_sane_limits_under_any_option(option):
    chance, y, base = sparse_demand()
    upper = qr.GlobalRecalibrator(**option).fit(base, y).predict_dist(base).interval()[1]
    assert upper.max() < 150
    assert np.mean(chance * SIZES.sf(upper)) < 0.04


@each_quick_method
@pytest.mark.parametrize(("flat_share", "jitter"), [(0.3, 0), (0.3, 1e-4), (1, 0)])
def test_flat_rows_and_the_others_both_get_right_intervals(method, flat_share, jitter):
    x, y, draws, is_flat = ensemble(flat_share, jitter)
    base = qr.Empirical(draws)
    lower, upper = method().fit(base, y, x).predict_dist(base, x).interval()
    held = stats.norm.cdf(upper, 10 * x) - stats.norm.cdf(lower, 10 * x)
    for rows in is_flat, is_flat | True:
        assert held[rows].mean() == pytest.approx(0.95, abs=0.025)
    assert (upper - lower).max() < 8


def test_a_flat_row_has_one_forecast_in_any_batch_and_after_saving(tmp_path):
    _, y, draws, is_flat = ensemble(0.3)
    draws[is_flat] = draws[is_flat].round()
    fitted = qr.GlobalRecalibrator().fit(qr.Empirical(draws), y)
    qr.save(fitted, tmp_path / "fit.qr")
    row = is_flat.argmax()
    alone = qr.load(tmp_path / "fit.qr").predict_dist(qr.Empirical(draws[row])).summary()
    among = fitted.predict_dist(qr.Empirical(draws)).summary()
    assert_allclose(np.ravel(alone), np.array(among)[:, row], rtol=1e-4)


def test_a_flat_row_that_only_new_data_has_gets_a_spread():
    _, y, draws, _ = ensemble(0)
    fitted = qr.GlobalRecalibrator().fit(qr.Empirical(draws), y)
    assert fitted.predict_dist(qr.Empirical(np.full(30, 2.5))).std() > 0.2


def test_a_wild_outcome_does_not_change_a_sound_base():
    _, y, draws, _ = ensemble(0)
    base = qr.Empirical(draws)
    y[0] = 1e6
    assert qr.GlobalRecalibrator().fit(base, y).fitted_.base_form.apply(base) is base


def test_the_spread_is_learned_through_folds_and_a_transform():
    _, y, draws, _ = ensemble(1)
    folds = Stacked.of([qr.Empirical(half) for half in np.split(draws, 2)])
    fitted = qr.GlobalRecalibrator().fit(qr.Transformed(folds, np.exp, np.log), np.exp(y))
    dist = fitted.predict_dist(qr.Transformed(qr.Empirical(np.zeros(30)), np.exp, np.log))
    assert_allclose(np.log(dist.interval()).ravel(), [-1.96, 1.96], atol=0.25)


@each_quick_method
def test_whole_draws_give_whole_forecasts_only_of_whole_outcomes(method):
    rng = np.random.default_rng(2)
    x, y = rng.random(300), rng.poisson(4, 300)
    base = qr.Empirical(rng.poisson(3, (300, 20)))
    counts = method().fit(base, y, x).predict_dist(base, x).sample(5, rng=0)
    amounts = method().fit(base, y + x, x).predict_dist(base, x).sample(5, rng=0)
    assert_array_equal(counts % 1, 0)
    assert (amounts % 1).any()


def test_the_form_of_old_files_leaves_whole_draws_unrounded():
    draws = np.array([0, 0, 1, 3, 7.0])
    old = BaseForm().apply(qr.ZeroInflated(qr.Empirical(draws), 0))
    assert_allclose(old.cdf(draws[2:]), np.array([3, 4, 5]) / 6)
