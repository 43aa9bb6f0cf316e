import numpy as np
import pytest
import scoringrules as sr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import ndtr

import quantrecal as qr
from quantrecal.corrections.warped import Warped

RNG = np.random.default_rng(0)
MEAN, SD = RNG.uniform(0.3, 30, 40), RNG.uniform(0.2, 1.5, 40)
Y = MEAN * RNG.lognormal(0, 0.7, 40)
K = np.floor(Y)
DRAWS = RNG.gamma(2, 5, (40, 25))
ODDS = np.tile([0.3, 0.7], (40, 1))

CASES = {
    "normal": lambda: (Y, qr.Normal(mean=MEAN, sd=SD), sr.crps_normal(Y, MEAN, SD)),
    "lognormal": lambda: (
        Y,
        qr.LogNormal(meanlog=np.log(MEAN), sdlog=SD),
        sr.crps_lognormal(Y, np.log(MEAN), SD),
    ),
    "gamma": lambda: (
        Y,
        qr.Gamma(mean=MEAN, shape=3 * SD),
        sr.crps_gamma(Y, 3 * SD, scale=MEAN / (3 * SD)),
    ),
    "t": lambda: (Y, qr.StudentT(loc=MEAN, scale=SD, df=2.5), sr.crps_t(Y, 2.5, MEAN, SD)),
    "poisson": lambda: (K, qr.Poisson(mean=MEAN), sr.crps_poisson(K, MEAN)),
    "negative binomial": lambda: (
        K,
        qr.NegativeBinomial(mean=MEAN, size=3 * SD),
        sr.crps_negbinom(K, 3 * SD, mu=MEAN),
    ),
    "binomial": lambda: (
        K % 21,
        qr.Binomial(trials=20, prob=MEAN / 31),
        sr.crps_binomial(K % 21, np.full(40, 20), MEAN / 31),
    ),
    "censored": lambda: (
        Y,
        qr.Censored(qr.Normal(mean=MEAN, sd=9 * SD), 5, 25),
        sr.crps_cnormal(Y, MEAN, 9 * SD, 5.0, 25.0),
    ),
    "mixture": lambda: (
        Y,
        qr.Mixture([qr.Normal(mean=MEAN, sd=SD), qr.Normal(mean=9, sd=2)], [0.3, 0.7]),
        sr.crps_mixnorm(Y, np.c_[MEAN, 9 + 0 * SD], np.c_[SD, 2 + 0 * SD], ODDS),
    ),
    "scipy": lambda: (Y, stats.logistic(MEAN, SD), sr.crps_logistic(Y, MEAN, SD)),
}


def literal(y, dist, low, high, step):
    """The definition, on a grid so fine that whole numbers and y lie on its cells' edges."""
    x = np.arange(low, high, step)[:, None] + step / 2
    return ((stats.norm.cdf(dist.to_scores(x)) - (x >= y)) ** 2).sum(axis=0) * step


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_scoringrules(case):
    y, dist, expected = CASES[case]()
    np.testing.assert_allclose(qr.crps(y, dist), expected, rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_numerical_route_agrees_with_scoringrules(case):
    y, dist, expected = CASES[case]()
    disguised = qr.Mixture([qr.Censored(dist)])
    np.testing.assert_allclose(qr.crps(y, disguised), expected, rtol=3e-3)


def test_draws_are_scored_as_an_ensemble():
    expected = sr.crps_ensemble(Y, DRAWS, estimator="nrg")
    np.testing.assert_allclose(qr.crps(Y, qr.Empirical(DRAWS)), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: qr.Gamma(mean=[2, 3, 4, 1], shape=2),
        lambda: qr.LogNormal(meanlog=[0, 1, 0, 1], sdlog=0.5),
        lambda: qr.InverseGaussian(mean=[2, 3, 4, 1], dispersion=0.2),
        lambda: qr.Poisson(mean=[0.5, 0.01, 4, 0]),
        lambda: qr.NegativeBinomial(mean=[0.5, 3, 4, 9], size=[1, 60, 1e7, 49]),
        lambda: qr.Binomial(trials=[1, 1, 9, 2], prob=0.3),
        lambda: qr.ZeroInflated(qr.Poisson(mean=[2, 3, 9, 1]), 0.4),
        lambda: qr.Tweedie(mean=[2, 0.1, 4, 1], dispersion=1.5, power=1.5),
        lambda: qr.Censored(qr.Normal(mean=[1, -2, 3, 0], sd=1), low=0),
    ],
)
def test_definition_holds_on_and_off_the_support(make):
    y = np.array([-2, 0, 2.5, 40])
    expected = literal(y, make(), -5, 60, 1 / 64)
    np.testing.assert_allclose(qr.crps(y, make()), expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("family", ["normal", "censored", "poisson"])
@pytest.mark.parametrize("smooth", [True, False])
def test_recalibrated_forecasts(family, smooth):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=600)
    base = {
        "normal": qr.Normal(mean=3, sd=1),
        "censored": qr.Censored(qr.Normal(mean=1, sd=2), low=0),
        "poisson": qr.Poisson(mean=3),
    }[family]
    y = rng.gamma(2, 0.5 + 2 * x) - 1
    y = {"normal": y, "censored": y.clip(min=0), "poisson": np.floor(y + 1)}[family]
    fitted = qr.LocalRecalibrator(n_neighbors=200, smooth=smooth).fit(base, y, x)
    dist, outcomes = fitted.predict_dist(base, [0.1, 0.5, 0.9]), np.array([0.0, 2, 11])
    expected = literal(outcomes, dist, -10, 50, 1 / 512)
    np.testing.assert_allclose(qr.crps(outcomes, dist), expected, rtol=2e-3)


LEVELS = np.linspace(-3, 3, 13)
#: Shifted, skewed, and steeper in both tails.
KNOTS = 0.3 + LEVELS + 0.05 * LEVELS**2 + 0.02 * LEVELS**3


def by_quadrature(y, cdf, sf, points):
    """The definition, by SciPy's quadrature between `points`, beyond which the cdf is 0 or 1."""
    edges = np.union1d(points, y)
    below, above = edges[edges <= y], edges[edges >= y]
    left = integrate.tanhsinh(lambda x: cdf(x) ** 2, below[:-1], below[1:], rtol=1e-8)
    right = integrate.tanhsinh(lambda x: sf(x) ** 2, above[:-1], above[1:], rtol=1e-8)
    return left.integral.sum() + right.integral.sum()


@pytest.mark.parametrize(
    ("base", "reference"),
    [
        (qr.Normal(mean=1, sd=2), stats.norm(1, 2)),
        (qr.StudentT(loc=1, scale=2, df=8), stats.t(8, 1, 2)),
        (qr.LogNormal(meanlog=0, sdlog=1), stats.lognorm(1)),
    ],
)
def test_recalibrated_heavy_tails_and_far_outcomes(base, reference):
    levels = np.array([-9, *LEVELS, 9])
    slopes = np.diff(KNOTS) / np.diff(LEVELS)
    knots = np.array([KNOTS[0] - 6 * slopes[0], *KNOTS, KNOTS[-1] + 6 * slopes[-1]])

    def score(x):
        lower, upper = reference.cdf(x), reference.sf(x)
        inner = np.sign(lower - upper) * stats.norm.isf(np.minimum(lower, upper))
        return np.interp(inner, knots, levels)

    grid = np.union1d(KNOTS, np.linspace(-14, 14, 15) + 0.01)
    points = np.where(grid > 0, reference.isf(ndtr(-grid)), reference.ppf(ndtr(grid)))
    y = [-1e4, -3, 1.1, 9, 300, 1e7]
    expected = [
        by_quadrature(each, lambda x: ndtr(score(x)), lambda x: ndtr(-score(x)), points)
        for each in y
    ]
    np.testing.assert_allclose(qr.crps(y, Warped(base, LEVELS, KNOTS[:, None])), expected, 1e-5)


@pytest.mark.parametrize("mean", [0.2, 6])
def test_tweedie_from_its_quantiles_agrees_with_its_cdf(mean):
    dist = qr.Tweedie(mean=mean, dispersion=1.5, power=1.5)
    # With this power the amounts are exponential, and their total is a noncentral χ² with df 0.
    rate, scale = mean**0.5 / 0.75, 0.75 * mean**0.5

    def cdf(x):
        return stats.ncx2.sf(2 * rate, 2, 2 * x / scale)

    y = [0, 0.01, 4, 500]
    expected = [by_quadrature(each, cdf, lambda x: 1 - cdf(x), [0, 1, 10, 150]) for each in y]
    np.testing.assert_allclose(qr.crps(y, dist), expected, rtol=1e-5)


def test_counts_too_many_to_sum_one_by_one():
    wide = qr.NegativeBinomial(mean=[1e7, 1e5, 30], size=[5, 0.5, 0.05])
    y = [9e6, 12, 400]
    np.testing.assert_allclose(qr.crps(y, qr.Censored(wide)), qr.crps(y, wide), rtol=2e-3)


def test_cauchy_has_a_score_though_it_has_no_mean():
    score = qr.crps(0, qr.StudentT(loc=0, scale=1, df=1))
    assert score == pytest.approx(2 * np.log(2) / np.pi, rel=1e-3)


def test_blocks_change_nothing():
    rng = np.random.default_rng(2)
    y, mean = rng.poisson(5, 30_000), rng.uniform(0.1, 0.9, 30_000)
    for dist in (qr.Normal(mean=mean, sd=1), qr.Binomial(trials=3, prob=mean)):
        np.testing.assert_allclose(qr.crps(y, dist)[::997], qr.crps(y[::997], dist[::997]))


@given(st.floats(-50, 50), st.floats(1e-6, 1e6))
def test_score_has_the_units_of_y(y, unit):
    scaled = qr.crps(y * unit, qr.InverseGaussian(mean=2 * unit, dispersion=0.5 / unit))
    assert scaled == pytest.approx(unit * qr.crps(y, qr.InverseGaussian(mean=2, dispersion=0.5)))
