"""For each step of the default, a problem that it alone solves, so no step can go unnoticed."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from quantrecal.corrections.refined import coarse

BASE = qr.Normal(mean=0, sd=1)


def forecast(y, X, new):
    fitted = qr.AutoRecalibrator(n_jobs=1).fit(BASE, y, X)
    return fitted.predict_dist(BASE, new)


def test_global_mends_what_no_feature_explains():
    rng = np.random.default_rng(0)
    fitted = qr.AutoRecalibrator().fit(BASE, rng.exponential(size=1000), rng.random(1000))
    assert fitted.summary()["gain"]["global"] > 0.2
    found = fitted.predict_dist(BASE, [0.5]).quantiles([0.1, 0.5, 0.9])[0]
    np.testing.assert_allclose(found, stats.expon.ppf([0.1, 0.5, 0.9]), atol=0.2)


def test_location_follows_a_centre_that_neighbours_blur():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(600, 8)), rng.normal(size=(200, 8))
    dist = forecast(X.sum(axis=1) + 0.1 * rng.normal(size=600), X, new)
    assert np.std(dist.mean() - new.sum(axis=1)) < 0.1


def test_scale_follows_a_spread_among_idle_columns():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(1500, 12)), rng.normal(size=(200, 12))
    fitted = qr.AutoRecalibrator().fit(BASE, rng.normal(0, np.exp(X[:, 0])), X)
    assert fitted.summary()["gain"].idxmax() == "scale"
    assert np.std(np.log(fitted.predict_dist(BASE, new).std()) - new[:, 0]) < 0.4


def test_shape_follows_a_skew_that_turns_with_the_centre():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2000, 6)), rng.normal(size=(300, 6))
    centre, new_centre = 3 * X.sum(axis=1), 3 * new.sum(axis=1)
    y = centre + np.sign(centre) * (rng.exponential(size=2000) - np.log(2))
    low, middle, high = forecast(y, X, new).quantiles([0.05, 0.5, 0.95]).T
    # Bowley's skewness is ±0.56 in truth, and 0 for one shape shared by all rows.
    skew = (high + low - 2 * middle) / (high - low)
    assert np.mean(np.sign(new_centre) * skew) > 0.3


def test_shape_follows_what_neither_centre_nor_scale_betrays():
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    # Alternate stripes have two sharp humps and one peak, with the same mean and mean |y|.
    humps = rng.choice([-1, 1], 3000) + 0.02 * rng.normal(size=3000)
    y = np.where(x * 6 % 2 < 1, humps, rng.laplace(size=3000))
    fitted = qr.AutoRecalibrator().fit(BASE, y, x)
    assert fitted.summary()["share"]["shape"] >= 0.5
    middles = (np.arange(6)[:, None] + np.linspace(0.25, 0.75, 20)) / 6
    upper = fitted.predict_dist(BASE, middles.ravel()).ppf(0.975).reshape(6, -1).mean(axis=1)
    # The true quantiles are 1.03 and 3.0, and one shape for all rows would give both 2.3.
    assert upper[::2].max() < 1.6 < 2.3 < upper[1::2].min()


def two_humps(rng, rows):
    """A right mean, as a normal base, for a y that always lies near 0 or near 1."""
    chance = rng.uniform(0.2, 0.8, rows)
    y = (rng.random(rows) < chance) + 0.002 * rng.normal(size=rows)
    return qr.Normal(mean=chance, sd=0.5), y, chance


def test_neighbours_find_humps_that_do_not_move_with_the_base():
    rng = np.random.default_rng(0)
    fitted = qr.AutoRecalibrator().fit(*two_humps(rng, 2000))
    base, _, x = two_humps(rng, 300)
    ends = np.column_stack(fitted.predict_dist(base, x).interval(0.9))
    assert np.median(abs(ends - [0, 1])) < 0.01


def test_neighbours_do_not_hold_back_a_base_that_extrapolates():
    fitted = qr.AutoRecalibrator().fit(*two_humps(np.random.default_rng(0), 2000))
    assert fitted.summary()["share"]["neighbours"] >= 0.5
    far = fitted.predict_dist(qr.Normal(mean=[100, 0.5], sd=[0.5, 100]), [0.5, 0.5])
    assert abs(far.mean()[0] - 100) < 1
    assert far.std()[1] > 50


def test_neighbours_find_a_ceiling_that_a_normal_base_lacks():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 3000)
    y = np.minimum(x + rng.normal(0, 0.5, 3000), 2)
    # The base is a wiggly model of y, which does not stay on the ceiling.
    base = qr.Normal(mean=np.minimum(x, 2) + rng.normal(0, 0.1, 3000), sd=0.3)
    fitted = qr.AutoRecalibrator().fit(base[:2000], y[:2000], x[:2000])
    lower, upper = fitted.predict_dist(base[2000:], x[2000:]).interval(0.9)
    assert np.median((upper - lower)[x[2000:] > 4]) < 1e-4


def test_neighbours_far_wider_than_both_the_base_and_the_scale_give_way():
    fitted = qr.AutoRecalibrator().fit(*two_humps(np.random.default_rng(0), 2000))
    neighbourhoods = coarse(fitted.fitted_.correction).neighbourhoods
    usual = np.tile([[-0.2], [0.0], [0.2]], 3)
    # The base's own 95% interval reaches 2 on each side.
    found = np.outer([-1, 0, 1], [0.001, 2, 20])
    kept = neighbourhoods._if_plausible(found, usual, scale=0.1, spread=np.ones(3))
    assert_allclose(kept[-1], [0.001, 2, 0.2])
