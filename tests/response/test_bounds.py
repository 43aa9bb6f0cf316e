"""`bounds=`: bounds that are found, bounds that are not there, and bounds that are given."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import Ridge

import quantrecal as qr
from quantrecal.response.bounds import learn_bounds

NORMAL = qr.Normal(mean=0, sd=1)
GLOBAL = qr.GlobalRecalibrator()


def found(y, dist=NORMAL):
    return learn_bounds(None, y, dist.broadcast(len(y)))[:2]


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
def test_a_rounded_response_seldom_gets_a_bound(rows, sd):
    samples = np.random.default_rng(0).normal(500.3, sd, (200, rows)).round()
    assert np.mean([found(y) != (None, None) for y in samples]) < 0.05


def test_a_well_filled_scale_stops_at_both_ends():
    assert found(np.arange(1.0, 6).repeat([80, 100, 150, 300, 250])) == (1, 5)


@pytest.mark.parametrize("dist", [qr.Poisson(mean=1), qr.Tweedie(mean=1, dispersion=1, power=1.5)])
def test_a_family_with_its_own_zeros_needs_no_bound(dist):
    assert found(np.arange(5.0).repeat([50, 9, 5, 2, 1]), dist) == (None, None)


def test_two_chance_zeros_among_temperatures_are_no_floor():
    rng, means = np.random.default_rng(0), []
    while len(means) < 20:
        x = rng.normal(5, 2.5, (60, 1))
        y = np.round(x[:, 0] + rng.normal(size=60))
        if y.min() == 0 and (y == 0).sum() == 2:
            means.append(qr.recalibrate(np.ravel, x, y, GLOBAL).predict(np.array([[-5.0]])))
    assert np.ravel(means) == pytest.approx(-5, abs=0.6)


def test_a_few_exact_zeros_among_amounts_that_never_tie_are_a_floor():
    assert found(np.append(np.random.default_rng(0).normal(9, 1, 50), [0, 0, 0])) == (0, None)


@pytest.mark.parametrize("dist", [qr.Normal(mean=10, sd=100), qr.Normal(mean=-5, sd=1)], ids=repr)
def test_a_too_wide_or_biased_forecast_is_no_evidence_of_a_floor(dist):
    assert found(np.random.default_rng(0).normal(10, 1, 500), dist) == (None, None)


def test_a_ceiling_is_found_as_a_floor_is():
    amounts = np.random.default_rng(0).exponential(size=300)
    assert found(amounts) == (0, None)
    assert found(-amounts) == (None, 0)
    assert found(100 - amounts) == (None, 100)


def line_through(draw, kind):
    """A straight line fitted to curved outcomes, with calibration rows and new rows."""
    rng = np.random.default_rng(0)
    train, known, new = (sm.add_constant(x) for x in rng.uniform(-2.5, 2.5, (3, 600)))
    y = draw(rng, train[:, 1])
    fit = sm.OLS(y, train).fit() if kind == "own distribution" else Ridge().fit(train, y)
    assert fit.predict(new * [1, 1.2]).min() < 0
    return fit, known, draw(rng, known[:, 1]), new * [1, 1.2]


def sales(rng, x):
    return rng.lognormal(2 + x, 0.5)


def proportions(rng, x):
    return rng.beta(12 * expit(x), 12 * expit(-x))


@pytest.mark.parametrize("kind", ["point", "own distribution"])
class TestBoundsOutOfReach:
    def test_positive_amounts_stay_positive(self, kind):
        *calibration, new = line_through(sales, kind)
        dist = qr.recalibrate(*calibration, qr.LocalRecalibrator(100)).predict_dist(new)
        assert min(dist.interval(0.999)[0].min(), dist.mean().min()) > 0

    def test_one_refund_is_no_error_and_leaves_no_floor(self, kind):
        fit, X, y, new = line_through(sales, kind)
        y[0] = -3
        assert np.isfinite(qr.recalibrate(fit, X, y, GLOBAL).predict_dist(new).logpdf(-3)).all()

    @pytest.mark.parametrize("bounds", ["auto", (0, 1)], ids=str)
    def test_proportions_get_no_mass_on_the_ends(self, kind, bounds):
        *calibration, new = line_through(proportions, kind)
        model = qr.recalibrate(*calibration, qr.LocalRecalibrator(100), bounds=bounds)
        dist = model.predict_dist(new)
        quantiles = dist.quantiles([1e-9, 1 - 1e-9])
        assert 0 < quantiles.min() < quantiles.max() < 1
        assert "bounds=(0, 1)" in repr(model)
        new = new / [1, 1.2]
        y = proportions(np.random.default_rng(1), new[:, 1])
        assert qr.coverage(y, model.predict_dist(new), level=0.9) == pytest.approx(0.9, abs=0.04)


def test_a_given_bound_is_censored_where_too_few_rows_could_show_its_atom():
    X = np.linspace(3, 6, 20)[:, None]
    model = qr.recalibrate(np.ravel, X, X[:, 0] + np.tile([-1, 1], 10), GLOBAL, bounds=(0, None))
    assert model.base_dist(np.zeros((1, 1))).cdf(0) == pytest.approx(0.5)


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
