import numpy as np
import pandas as pd
import pytest
import scoringrules as sr
from scipy import stats

import quantrecal as qr
from quantrecal.scores.pit import normal_scores

RNG = np.random.default_rng(0)
MEAN = RNG.uniform(0.2, 3, 4000)
Y = RNG.gamma(3, MEAN / 3)
PER_ROW = [qr.pit, qr.interval_score, qr.weighted_interval_score, qr.crps, qr.log_score]

WITH_ATOMS = {
    "poisson": lambda: (RNG.poisson(MEAN), qr.Poisson(mean=MEAN)),
    "bernoulli": lambda: (RNG.binomial(1, MEAN / 4), qr.Binomial(trials=1, prob=MEAN / 4)),
    "censored": lambda: (RNG.normal(MEAN, 3).clip(0), qr.Censored(qr.Normal(mean=MEAN, sd=3), 0)),
}


def test_continuous_scores_match_scipy_and_scoringrules():
    frozen = stats.gamma(3, scale=MEAN / 3)
    lower, upper = frozen.interval(0.8)
    intervals = sr.interval_score(Y, lower, upper, 0.2)
    for dist in (qr.Gamma(mean=MEAN, shape=3), frozen):
        np.testing.assert_allclose(qr.pit(Y, dist), frozen.cdf(Y))
        np.testing.assert_allclose(qr.log_score(Y, dist), -frozen.logpdf(Y), atol=1e-9)
        np.testing.assert_allclose(qr.interval_score(Y, dist, level=0.8), intervals, rtol=1e-6)
        assert qr.smis(Y, dist, level=0.8) == pytest.approx(intervals.mean() / Y.mean())
        assert qr.smis(Y, dist, level=0.8, scale=2) == pytest.approx(intervals.mean() / 2)
        assert qr.coverage(Y, dist, level=0.8) == np.mean((lower <= Y) & (upper >= Y))


@pytest.mark.parametrize("case", WITH_ATOMS)
def test_a_right_forecast_with_atoms_is_calibrated(case):
    y, dist = WITH_ATOMS[case]()
    assert stats.kstest(qr.pit(y, dist), "uniform").pvalue > 0.001
    assert qr.coverage(y, dist, level=0.9) == pytest.approx(0.9, abs=0.015)


def test_a_zero_under_a_poisson_is_spread_over_its_mass():
    zeros, dist = np.zeros(3000), qr.Poisson(mean=0.5)
    assert stats.kstest(qr.pit(zeros, dist), stats.uniform(0, np.exp(-0.5)).cdf).pvalue > 0.001
    assert qr.coverage(zeros, dist) == pytest.approx(1 - 0.025 / np.exp(-0.5))
    assert qr.log_score(0, dist) == pytest.approx(0.5)


def test_pits_repeat_unless_seeded_otherwise_and_ignore_row_order():
    y, dist = WITH_ATOMS["poisson"]()
    np.testing.assert_array_equal(qr.pit(y, dist), qr.pit(y[::-1], dist[::-1])[::-1])
    np.testing.assert_array_equal(qr.pit(y, dist, rng=1), qr.pit(y, dist, np.random.default_rng(1)))
    assert (qr.pit(y, dist, rng=1) != qr.pit(y, dist, rng=2)).all()


def test_default_draws_do_not_follow_data_simulated_from_seed_zero():
    x = np.random.default_rng(0).random(2000)
    assert abs(np.corrcoef(x, qr.pit(0 * x, qr.Poisson(mean=0.1)))[0, 1]) < 0.1


def test_an_outcome_beyond_every_draw_keeps_its_rank():
    assert 0.75 < qr.pit(10, qr.Empirical([[1, 2, 3]]))[0] < 1


def test_normal_scores_outlast_the_pit():
    assert normal_scores(50, qr.Normal(mean=0, sd=1)) == 50
    assert 30 < normal_scores(400, qr.Poisson(mean=1))[0] < np.inf


@pytest.mark.parametrize(
    ("y", "dist"),
    [
        (-1, qr.Gamma(mean=1, shape=2)),
        (0, qr.LogNormal(meanlog=0, sdlog=1)),
        (-1, qr.Poisson(mean=0.5)),
        (1.5, qr.Poisson(mean=2)),
        (4, qr.Binomial(trials=3, prob=0.9)),
    ],
)
def test_an_outcome_off_the_support_is_a_miss(y, dist):
    assert qr.coverage(y, dist) == 0
    assert qr.log_score(y, dist) == np.inf
    assert all(np.isfinite(score(y, dist)) for score in (qr.pit, qr.interval_score, qr.crps))


def test_weighted_samples_have_coverage_but_no_density():
    base = qr.Normal(mean=1, sd=1)
    dist = qr.GlobalRecalibrator(smooth=False).fit(base, Y[:2000]).predict_dist(base)
    lower, upper = np.quantile(Y[:2000], [0.025, 0.975], method="inverted_cdf")
    assert qr.coverage(Y[2000:], dist) == np.mean((lower <= Y[2000:]) & (Y[2000:] <= upper))
    with pytest.raises(TypeError, match="no density"):
        qr.log_score(1.0, dist)


@pytest.mark.parametrize("score", PER_ROW)
def test_per_row_scores_take_any_column_and_length(score):
    dist = qr.Poisson(mean=2)
    expected = score([1, 2, 5], dist)
    np.testing.assert_array_equal(score(pd.Series([1, 2, 5], index=[9, 3, 3]), dist), expected)
    np.testing.assert_array_equal(score([[1], [2], [5]], dist), expected)
    assert score([], dist).shape == (0,)
    assert score(1, qr.Poisson(mean=[1, 2])).shape == (2,)


@pytest.mark.parametrize("score", [*PER_ROW, qr.smis, qr.coverage])
def test_bad_input(score):
    dist = qr.Normal(mean=[0, 1], sd=1)
    with pytest.raises(ValueError, match="y must be finite, but row 1 has NaN"):
        score([0, np.nan], dist)
    with pytest.raises(ValueError, match="dist has 2, y has 3"):
        score([0, 1, 2], dist)
    with pytest.raises(TypeError, match="outcome comes first"):
        score(dist, [0, 1])


def test_averages_refuse_what_has_no_answer():
    dist = qr.Normal(mean=0, sd=1)
    with pytest.raises(ValueError, match="y is empty"):
        qr.coverage([], dist)
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        qr.coverage([1], dist, level=95)
    with pytest.raises(ValueError, match="scale is needed"):
        qr.smis([0, 0], dist)
    with pytest.raises(ValueError, match="scale must be positive"):
        qr.smis([1], dist, scale=-1)


@pytest.mark.parametrize("frozen", [stats.gamma(3, scale=MEAN / 3), stats.poisson(MEAN)])
def test_the_weighted_interval_score_is_the_hubs_formula(frozen):
    alphas = np.array([0.02, 0.05, *np.arange(1, 10) / 10])[:, None]
    lower, upper = frozen.ppf(alphas / 2), frozen.ppf(1 - alphas / 2)
    misses = (lower - Y).clip(0) + (Y - upper).clip(0)
    total = abs(Y - frozen.median()) / 2 + (alphas / 2 * (upper - lower) + misses).sum(axis=0)
    np.testing.assert_allclose(qr.weighted_interval_score(Y, frozen), total / 11.5, rtol=1e-6)


def test_the_weighted_interval_score_runs_from_the_absolute_error_to_the_crps():
    y, dist = Y[:50], qr.Normal(mean=MEAN[:50], sd=1)
    np.testing.assert_allclose(qr.weighted_interval_score(y, dist, []), abs(y - MEAN[:50]))
    dense = qr.weighted_interval_score(y, dist, np.arange(1, 1000) / 1000)
    np.testing.assert_allclose(dense, sr.crps_normal(y, MEAN[:50], 1.0), rtol=2e-3)
    with pytest.raises(ValueError, match="levels must be between 0 and 1"):
        qr.weighted_interval_score(y, dist, [50, 95])
