"""`bounds=`: walls that are found, walls that are not there, and walls that are given."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import quantrecal as qr
from quantrecal.response.bounds import learn_bounds

NORMAL = qr.Normal(mean=0, sd=1)


def found(y, dist=NORMAL):
    return learn_bounds(None, y, np.ones(len(y), dtype=bool), dist)


def ridge_problem(observe):
    """A fitted model, with calibration rows and new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = observe(2 + 3 * X[:, 0] + rng.normal(0, 2, 1500))
    return Ridge().fit(X[:500], y[:500]), X[500:1000], y[500:1000], 2 * X[1000:]


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-np.inf, 7.5), (-1, 6)])
def test_nothing_is_predicted_beyond_a_pile(low, high):
    *calibration, new = ridge_problem(lambda y: y.round(1).clip(low, high))
    dist = qr.recalibrate(*calibration).predict_dist(new)
    assert dist[0].ppf([0, 1]).tolist() == [low, high]
    for values in dist.mean(), *dist.interval(), dist.sample(20, rng=0):
        assert low <= values.min() < values.max() <= high


def test_none_leaves_the_forecast_open():
    *calibration, new = ridge_problem(lambda y: y.clip(0))
    assert qr.recalibrate(*calibration, bounds=None).predict_interval(new).min() < 0


@pytest.mark.parametrize("rows", [15, 40, 200, 3000])
@pytest.mark.parametrize("sd", [0.8, 3, 30])
def test_a_rounded_response_seldom_gets_a_wall(rows, sd):
    samples = np.random.default_rng(0).normal(500.3, sd, (200, rows)).round()
    assert np.mean([found(y) != (None, None) for y in samples]) < 0.05


def test_zero_is_a_wall_even_where_it_is_not_the_commonest_value():
    assert found(np.random.default_rng(0).poisson(3, 200).astype(float)) == (0, None)


def test_a_well_filled_scale_stops_at_both_ends():
    assert found(np.arange(1.0, 6).repeat([80, 100, 150, 300, 250])) == (1, 5)


@pytest.mark.parametrize("dist", [qr.Poisson(mean=1), qr.Tweedie(mean=1, dispersion=1, power=1.5)])
def test_a_family_with_its_own_zeros_needs_no_wall(dist):
    assert found(np.arange(5.0).repeat([50, 9, 5, 2, 1]), dist) == (None, None)


def test_a_row_that_is_set_aside_can_only_take_a_wall_down():
    y = np.array([0, 0, 0, 1.5, 2.5, -1])
    assert learn_bounds(None, y, y >= 0, NORMAL) == (None, None)
    assert learn_bounds(None, y[:-1], y[:-1] > 0, NORMAL) == (None, None)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((0, None), r"y must be at least 0, the lower of bounds, but row \d+ has -"),
        ((-np.inf, 3), "y must be at most 3, the upper of bounds"),
        ((3, 1), "bounds must have low below high"),
        ((np.nan, 1), "bounds must be a single finite number"),
        (0, r"bounds must be \(low, high\)"),
    ],
)
def test_bounds_that_cannot_hold_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        qr.recalibrate(*ridge_problem(lambda y: y)[:3], bounds=bounds)
