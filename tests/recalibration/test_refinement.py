"""Means are unbiased and far tails hold their probability, under every smooth method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import ndtr

import quantrecal as qr

ROWS = 2000
QUICK = {"global": qr.GlobalRecalibrator, "local": lambda: qr.LocalRecalibrator(fraction=0.8)}
METHODS = QUICK | {"default": qr.AutoRecalibrator}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
each_quick_method = pytest.mark.parametrize("method", QUICK.values(), ids=QUICK)


def amount(X):
    return 1000 * np.exp(0.5 * X[:, 0] + 0.3 * X[:, 1])


def chance(X):
    return ndtr(X[:, 0] - 1)


def first(X):
    return X[:, 0]


def claims(mean, rng):
    """One row in twenty claims, and sizes are log-normal."""
    return 20 * mean * (rng.random(len(mean)) < 0.05) * rng.lognormal(-1.125, 1.5, len(mean))


def skewed(mean, rng):
    return mean * rng.lognormal(-0.5, 1, len(mean))


def events(mean, rng):
    return 1.0 * (rng.random(len(mean)) < mean)


def humps(mean, rng):
    return mean + rng.choice([-3, 3], len(mean)) + rng.normal(0, 0.3, len(mean))


def censored_normal(mean, sd, high=None):
    return qr.Censored(qr.Normal(mean=mean, sd=sd), low=0, high=high)


#: The right mean, outcomes about it, their variance, and a base with that mean.
PROBLEMS = {
    "claims, normal": (amount, claims, lambda m: 189 * m**2, lambda m: censored_normal(m, 15_000)),
    "claims, Tweedie": (
        amount,
        claims,
        lambda m: 189 * m**2,
        lambda m: qr.Tweedie(mean=m, dispersion=5000, power=1.5),
    ),
    "skewed": (amount, skewed, lambda m: 1.72 * m**2, lambda m: qr.Normal(mean=m, sd=1800)),
    "events": (chance, events, lambda m: m * (1 - m), lambda m: qr.Binomial(trials=1, prob=m)),
    "humps": (first, humps, lambda m: 9.09, lambda m: qr.Normal(mean=m, sd=3)),
}


def assert_between(found, one, other, allowed):
    assert min(one, other) - allowed < found < max(one, other) + allowed


@each_method
@pytest.mark.parametrize("problem", PROBLEMS.values(), ids=PROBLEMS)
def test_a_right_mean_keeps_its_total_and_its_squared_error(method, problem):
    truth, draw, variance, base = problem
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 2))
    mean = truth(X)
    y = draw(mean, rng)
    found = method().fit(base(mean), y, X).predict_dist(base(mean), X).mean()
    assert_between(found.mean(), mean.mean(), y.mean(), allowed=0.02 * abs(y).mean())
    assert np.mean((found - mean) ** 2) < 0.02 * np.mean(variance(mean))


@each_quick_method
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("truth", "draw"), [(amount, claims), (chance, events)])
def test_totals_hold_under_a_normal_family_with_inferred_bounds(method, truth, draw, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1000, 2))
    y = draw(truth(X), rng)
    total = qr.recalibrate(truth, X, y, method(), family="normal").predict(X).sum()
    assert_between(total, truth(X).sum(), y.sum(), allowed=0.02 * y.sum())


@each_quick_method
def test_the_total_is_the_weighted_one(method):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(ROWS, 2))
    y = skewed(amount(X), rng) * np.where(X[:, 0] > 0, 3, 1)
    base, weights = qr.Gamma(mean=amount(X), shape=5), np.exp(X[:, 0])
    found = method().fit(base, y, X, weights).predict_dist(base, X).mean()
    error = np.sqrt(np.sum((weights * (y - amount(X))) ** 2))
    assert_between(weights @ found, weights @ y - 3 * error, weights @ y, 0.02 * weights @ y)


def test_the_mean_is_the_area_under_the_sf_of_a_heavy_tail():
    rng = np.random.default_rng(2)
    base = qr.Gamma(mean=1000, shape=1)
    y = skewed(np.full(ROWS, 1000.0), rng)
    dist = qr.GlobalRecalibrator().fit(base, y).predict_dist(base)
    grid = np.geomspace(1e-3, dist.ppf(1 - 1e-12)[0], 4000)
    assert_allclose(dist.mean(), integrate.trapezoid(dist.sf(grid), grid), rtol=2e-3)


@each_quick_method
@pytest.mark.parametrize("wild", [50, 1e6])
def test_a_wild_outcome_does_not_pull_the_total_back_to_a_biased_model(method, wild):
    x, y = np.random.default_rng(3).normal([[0], [10]], 1, (2, 200))
    base = qr.Normal(mean=12, sd=1)
    before = method().fit(base, y, x).predict_dist(base, x).summary()
    y[0] = 10 + wild
    after = method().fit(base, y, x).predict_dist(base, x).summary()
    assert abs(after.mean - before.mean).mean() < 0.1
    assert abs(after.upper - before.upper).mean() < 0.5


def intervals(method, errors, rows, level, runs):
    """The mean probability that an interval misses, and its mean width over the true one's."""
    found = []
    for rng in map(np.random.default_rng, range(runs)):
        x, y = rng.normal(size=rows), errors.rvs(rows, random_state=rng)
        base = qr.Normal(mean=0, sd=y.std())
        lower, upper = method().fit(base, y, x).predict_dist(base, x[:50]).interval(level)
        found.append([errors.cdf(lower) + errors.sf(upper), upper - lower])
    miss, width = np.mean(found, axis=(0, 2))
    return miss, width / np.diff(errors.interval(level))[0]


@each_quick_method
@pytest.mark.parametrize("df", [2, 3])
@pytest.mark.parametrize(("rows", "level", "most"), [(200, 0.99, 0.015), (2000, 0.999, 0.002)])
def test_heavy_tails_are_covered(method, df, rows, level, most):
    miss, width = intervals(method, stats.t(df), rows, level, runs=20)
    assert miss < most
    assert width < 1.4


def test_the_default_covers_heavy_tails():
    assert intervals(qr.AutoRecalibrator, stats.t(2), 2000, 0.999, runs=2)[0] < 0.002


@each_quick_method
@pytest.mark.parametrize("rows", [200, 2000])
def test_normal_tails_stay_normal(method, rows):
    assert intervals(method, stats.norm(), rows, 0.999, runs=100)[1] == pytest.approx(1, abs=0.08)


def test_scales_that_differ_between_rows_are_not_taken_for_a_heavy_tail():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 3, 4000)
    base, new = qr.Normal(mean=0, sd=1), np.linspace(0.5, 2.5, 40)
    fitted = qr.LocalRecalibrator(400).fit(base, rng.normal(0, np.exp(x)), x)
    upper = fitted.predict_dist(base, new).ppf(0.9995)
    assert np.mean(upper / np.exp(new)) == pytest.approx(stats.norm.ppf(0.9995), rel=0.15)


@pytest.mark.parametrize("rows", [200, 2000])
def test_a_heavy_tail_of_log_y_does_not_make_the_mean_explode(rows):
    for rng in map(np.random.default_rng, range(10)):
        logs = rng.standard_t(3, rows) / 2
        base, y = qr.LogNormal(meanlog=0, sdlog=logs.std()), np.exp(logs)
        mean = qr.GlobalRecalibrator().fit(base, y).predict_dist(base).mean()
        assert_between(mean, base.mean(), y.mean(), allowed=0.02 * y.mean())


@each_method
@pytest.mark.parametrize("slope", [0, 0.1])
@pytest.mark.parametrize(("usual", "other", "count"), [(0, 10, 1), (0, 10, 3), (5, 1, 2)])
def test_a_value_that_y_nearly_always_has_stays_in_the_interval(method, slope, usual, other, count):
    X = np.random.default_rng(2).normal(size=(600, 2))
    y = np.tile(np.where(np.isin(np.arange(300), [40, 150, 260][:count]), other, usual), 2)
    base = qr.Normal(mean=y.mean() + slope * X[:, 0], sd=0.7)
    dist = method().fit(base[:300], y[:300], X[:300]).predict_dist(base[300:], X[300:])
    lower, upper = dist.interval()
    assert np.mean((lower <= usual) & (usual <= upper)) > 0.9
    assert qr.crps(y[300:], dist).mean() < 0.7 * qr.crps(y[300:], base[300:]).mean()
