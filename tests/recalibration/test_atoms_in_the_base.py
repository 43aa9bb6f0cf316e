"""Recalibrating counts, zeros and bounds: the support, the masses, the mean and the recovery."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import quantrecal as qr
from quantrecal.corrections.warped import Warped

X = np.random.default_rng(0).random(3000)
TREND = np.exp(X / 5)


def widened(base):
    """`base` shifted, with heavier tails and a kink at every knot."""
    return Warped(base, np.linspace(-3, 3, 11), np.sinh(np.linspace(-1.8, 2, 11))[:, None])


def recalibrated(base, y):
    return qr.GlobalRecalibrator().fit(base, y).predict_dist(base)


def clipped_normal(mean, sd):
    return qr.Censored(qr.Normal(mean=mean, sd=sd), low=0)


@pytest.mark.parametrize(
    "base",
    [
        qr.Poisson(mean=[1e-7, 0.001, 3, 1e5]),
        qr.NegativeBinomial(mean=[0.001, 5, 500], size=0.4),
        qr.Binomial(trials=[1, 1, 50, 3e5], prob=[1e-4, 0.9999, 1, 0.3]),
        qr.ZeroInflated(qr.Poisson(mean=[1, 3, 2e4, 2e4]), [0, 1, 0.3, 0.999]),
        qr.Mixture([qr.Poisson(mean=2), qr.Poisson(mean=[20, 5000])]),
        qr.Censored(qr.Poisson(mean=[1, 100, 1e5]), low=2, high=1e5),
    ],
    ids=lambda base: type(base).__name__,
)
def test_masses_sum_to_one_and_give_the_moments(base):
    dist = widened(base)
    for row, (mean, variance) in enumerate(zip(dist.mean(), dist.var(), strict=True)):
        k = np.arange(dist[row].ppf(1 - 1e-13)[0] + 3)
        masses = np.exp(dist[row].logpdf(k))
        assert_allclose(masses.sum(), 1, rtol=1e-9)
        assert_allclose(mean, masses @ k, rtol=1e-5)
        assert_allclose(variance, masses @ (k - masses @ k) ** 2, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize(
    "base",
    [
        clipped_normal([-3, 1, 50], 1),
        qr.Tweedie(mean=[1e-6, 0.1, 30], dispersion=5, power=1.4),
        qr.ZeroInflated(qr.Gamma(mean=5, shape=[2, 50]), [0.9999, 0.4]),
        qr.Mixture([qr.Gamma(mean=[1, 5], shape=3), qr.Normal(mean=60, sd=0.2)], [0.8, 0.2]),
    ],
    ids=lambda base: type(base).__name__,
)
def test_the_mean_of_an_amount_is_the_area_under_its_sf(base):
    dist = widened(base)
    y = np.linspace(0, dist.ppf(1 - 1e-12), 8001)
    area = integrate.trapezoid(stats.norm.sf(dist.to_scores(y)), y, axis=0)
    assert_allclose(dist.mean(), area, rtol=1e-3)


def test_a_base_far_beyond_its_bound_has_finite_moments():
    dist = qr.Censored(qr.Normal(mean=[-1000, 1000], sd=1), low=0)
    assert_allclose([dist.mean(), dist.var()], [[0, 1000], [0, 1]], atol=1e-6)


def test_a_poisson_base_on_overdispersed_counts_nears_the_true_model():
    mean = np.exp(1 + X)
    truth = qr.NegativeBinomial(mean=mean, size=2)
    y, new = truth.sample(2, rng=1).T
    base = qr.Poisson(mean=mean)
    dist = qr.AutoRecalibrator().fit(base, y, X).predict_dist(base, X)

    best = qr.interval_score(new, truth).mean()
    assert qr.interval_score(new, base).mean() > 1.3 * best
    assert qr.interval_score(new, dist).mean() < 1.05 * best
    bounds = np.array(dist.interval())
    assert_array_equal(bounds, bounds.round().clip(0))


#: A base 100 times too narrow, or 50 sd off, and the truth.
WRONG = {
    "Poisson, narrow": (
        qr.Poisson(mean=1e5 * TREND),
        qr.NegativeBinomial(mean=1e5 * TREND, size=10),
    ),
    "Poisson, low": (qr.Poisson(mean=100 * TREND), qr.Poisson(mean=600 * TREND)),
    "Poisson, high": (qr.Poisson(mean=3000 * TREND), qr.Poisson(mean=260 * TREND)),
    "NegativeBinomial": (
        qr.NegativeBinomial(mean=1e6 * TREND, size=1e5),
        qr.NegativeBinomial(mean=1e6 * TREND, size=10),
    ),
    "Binomial": (
        qr.Binomial(trials=1e4, prob=0.3 * TREND),
        qr.Binomial(trials=1e4, prob=0.3 * TREND + 0.23),
    ),
    "Tweedie": (
        qr.Tweedie(mean=TREND, dispersion=2e-4, power=1.5),
        qr.Tweedie(mean=TREND, dispersion=2, power=1.5),
    ),
    "Censored": (clipped_normal(TREND, 0.02), clipped_normal(TREND, 2)),
    "ZeroInflated": (
        qr.ZeroInflated(qr.Gamma(mean=TREND, shape=5e4), 0.3),
        qr.ZeroInflated(qr.Gamma(mean=TREND, shape=5), 0.3),
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_hopeless_base_is_repaired(name):
    base, truth = WRONG[name]
    y, new = truth.sample(2, rng=2).T
    dist = qr.AutoRecalibrator().fit(base, y, X).predict_dist(base, X)
    assert qr.interval_score(new, dist).mean() < 1.1 * qr.interval_score(new, truth).mean()


@pytest.mark.parametrize(
    "base",
    [
        qr.Poisson(mean=3 * TREND),
        qr.NegativeBinomial(mean=3 * TREND, size=1),
        qr.Binomial(trials=1000, prob=0.01 * TREND),
        qr.Tweedie(mean=TREND, dispersion=3, power=1.5),
    ],
    ids=lambda base: type(base).__name__,
)
def test_one_wild_row_hardly_moves_a_mean(base):
    y = base.sample(1, rng=3)[:, 0]
    wild = np.append(np.ceil(base.mean() + 50 * base.std())[0], y[1:])
    assert_allclose(
        recalibrated(base, wild)[:9].mean(), recalibrated(base, y)[:9].mean(), rtol=0.02
    )


# With the plain randomised PIT the errors are 79% and 10%.
@pytest.mark.parametrize(("factor", "error"), [(0.2, 0.2), (3, 0.04)])
def test_a_rare_events_rate_is_not_pulled_back_to_the_base(factor, error):
    rate = 0.05 * np.exp(np.tile(X, 5))
    y = np.random.default_rng(4).poisson(factor * rate)
    assert_allclose(recalibrated(qr.Poisson(mean=rate), y).mean().mean(), y.mean(), rtol=error)


def test_a_narrow_censored_base_gets_uniform_pits():
    y, new = clipped_normal(2 * X, 2).sample(2, rng=5).T
    pits = qr.pit(new, recalibrated(clipped_normal(2 * X, 0.5), y), rng=0)
    assert 0.935 < np.mean(abs(pits - 0.5) < 0.475) < 0.965
