import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from quantrecal.distributions.combinators.rate import Rate

YEARS = np.array([0.3, 7.0, 49.0, 1234.5])
COUNTS = stats.poisson(0.8 * YEARS)
RATE = Rate(qr.Poisson(mean=0.8 * YEARS), YEARS)


def test_a_rate_is_its_count_over_the_exposure():
    for p in (0.03, 0.5, 0.97):
        count = COUNTS.ppf(p)
        assert_allclose(RATE.ppf(p), count / YEARS)
        assert_allclose(RATE.cdf(count / YEARS), COUNTS.cdf(count))
        assert_allclose(RATE.logpdf(count / YEARS), COUNTS.logpmf(count))
    assert_allclose([RATE.mean(), RATE.var()], [np.full(4, 0.8), 0.8 / YEARS])
    assert_allclose(RATE[[2, 0]].ppf(0.9), (COUNTS.ppf(0.9) / YEARS)[[2, 0]])


def test_a_rounded_rate_keeps_its_count():
    count = COUNTS.ppf(0.9)
    assert_allclose(RATE.logpdf((count / YEARS).round(5)), COUNTS.logpmf(count))


def test_the_crps_scales_with_the_exposure():
    count = COUNTS.ppf(0.9)
    expected = qr.crps(count, qr.Poisson(mean=0.8 * YEARS)) / YEARS
    assert_allclose(qr.crps(count / YEARS, RATE), expected)


def test_the_crps_of_a_recalibrated_rate_is_that_of_its_recalibrated_count():
    counts = qr.Poisson(mean=0.8 * YEARS)
    y = np.random.default_rng(0).negative_binomial(5, 0.5, 200)
    wider = qr.GlobalRecalibrator().fit(qr.Poisson(mean=np.full(200, 5)), y)
    count = COUNTS.ppf(0.9)
    expected = qr.crps(count, wider.predict_dist(counts)) / YEARS
    assert_allclose(qr.crps(count / YEARS, wider.predict_dist(RATE)), expected, rtol=1e-4)


def test_recalibrated_rates_stay_whole_numbers_of_events_and_cover():
    rng = np.random.default_rng(0)
    years = rng.uniform(0.5, 20, 3000)
    rates = rng.poisson(years * rng.gamma(4, 0.25, 3000)) / years
    base = Rate(qr.Poisson(mean=years), years)
    dist = qr.GlobalRecalibrator().fit(base[:1000], rates[:1000]).predict_dist(base[1000:])
    counts = dist.ppf(0.9) * years[1000:]
    assert_allclose(counts, counts.round())
    assert qr.coverage(rates, base, 0.9) < 0.75
    assert 0.87 < qr.coverage(rates[1000:], dist, 0.9) < 0.93
