import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import quantrecal as qr
from quantrecal.response.point import PointPrediction

MEAN = np.random.default_rng(0).uniform(2, 10, 20_000)


def tweedie(rng, mean, phi=0.8, p=1.5):
    claims = rng.poisson(mean ** (2 - p) / (phi * (2 - p)))
    return rng.gamma(claims * (2 - p) / (p - 1), phi * (p - 1) * mean ** (p - 1))


# Each family's dispersion, draws and variance, written without the package.
FAMILIES = {
    "normal": (4, lambda rng, m: rng.normal(m, 2), lambda m: 4 + 0 * m),
    "gamma": (0.25, lambda rng, m: rng.gamma(4, m / 4), lambda m: m**2 / 4),
    "lognormal": (
        0.36,
        lambda rng, m: rng.lognormal(np.log(m) - 0.18, 0.6),
        lambda m: m**2 * np.expm1(0.36),
    ),
    "inverse_gaussian": (0.05, lambda rng, m: rng.wald(m, 20), lambda m: m**3 / 20),
    "negative_binomial": (
        0.5,
        lambda rng, m: rng.negative_binomial(2, 2 / (2 + m)),
        lambda m: m + m**2 / 2,
    ),
    "tweedie": (0.8, tweedie, lambda m: 0.8 * m**1.5),
}


def draw(family, rows=None):
    return FAMILIES[family][1](np.random.default_rng(1), MEAN[:rows]).astype(float)


def estimate(family, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return PointPrediction(MEAN[: len(y)]).estimate_dispersion(family, y, weights)


def first_column(X):
    return X[:, 0]


@pytest.mark.parametrize("family", FAMILIES)
class TestFamiliesWithDispersion:
    def test_prediction_is_the_mean(self, family):
        phi, _, variance = FAMILIES[family]
        dist = qr.predict_dist(first_column, MEAN[:5, None], family=family, dispersion=phi)
        assert dist.mean() == pytest.approx(MEAN[:5])
        assert dist.var() == pytest.approx(variance(MEAN[:5]))

    def test_dispersion_is_recovered(self, family):
        assert estimate(family, draw(family)) == pytest.approx(FAMILIES[family][0], rel=0.05)

    def test_weights_act_as_repeats(self, family):
        y, weights = draw(family, 300), np.arange(300) % 3
        repeated = PointPrediction(MEAN[:300].repeat(weights))
        expected = repeated.estimate_dispersion(family, y.repeat(weights), np.ones(300))
        assert estimate(family, y, weights / 2) == pytest.approx(expected)

    def test_an_outlier_hardly_moves_it(self, family):
        y = draw(family, 500)
        with_outlier = np.append(y[:-1], 1e15)
        assert estimate(family, with_outlier) == pytest.approx(estimate(family, y), rel=0.05)

    def test_a_perfect_fit_has_a_small_positive_one(self, family):
        assert 0 < estimate(family, MEAN[:50]) < 1e-6

    def test_predict_dist_asks_for_it(self, family):
        with pytest.raises(ValueError, match="dispersion is needed"):
            qr.predict_dist(first_column, MEAN[:5, None], family=family)


def test_heavy_tails_keep_the_mean_squared_error():
    errors = np.random.default_rng(0).standard_t(2, 5000)
    assert estimate("normal", MEAN[:5000] + errors) == pytest.approx(np.mean(errors**2))


@given(st.floats(1e-30, 1e30))
def test_dispersion_follows_the_units(unit):
    y, ones = draw("gamma", 100), np.ones(100)
    scaled = PointPrediction(unit * MEAN[:100])
    for family, power in [("normal", 2), ("gamma", 0), ("inverse_gaussian", -1)]:
        expected = estimate(family, y) * unit**power
        assert scaled.estimate_dispersion(family, unit * y, ones) == pytest.approx(
            expected, rel=1e-9, abs=0
        )


def test_poisson_and_binomial_need_no_dispersion():
    X = np.array([[0.2], [0.7]])
    poisson = qr.predict_dist(first_column, X, family="poisson")
    assert poisson.cdf(1) == pytest.approx(stats.poisson.cdf(1, X[:, 0]))
    binomial = qr.predict_dist(first_column, X, family="binomial", trials=[5, 9])
    assert binomial.cdf(3) == pytest.approx(stats.binom.cdf(3, [5, 9], X[:, 0]))


def test_tweedie_takes_a_power():
    dist = qr.predict_dist(first_column, MEAN[:3, None], family="tweedie", dispersion=2, power=1.2)
    assert dist.var() == pytest.approx(2 * MEAN[:3] ** 1.2)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"family": "gamma", "dispersion": 1}, "positive under family='gamma', but row 1 has -3"),
        ({"family": "binomial", "trials": 4}, "a probability.*row 1"),
        ({"family": "binomial"}, "trials and family"),
        ({"trials": 4, "dispersion": 1}, "trials and family"),
        ({"family": "cauchy", "dispersion": 1}, "family must be one of 'normal'"),
        ({"dispersion": -1}, "dispersion must be positive"),
        ({"power": 1.5, "dispersion": 1}, "power goes with"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        qr.predict_dist(first_column, np.array([[0.5], [-3]]), **keywords)


def test_poisson_refuses_a_dispersion():
    with pytest.raises(ValueError, match="negative_binomial"):
        qr.predict_dist(first_column, np.ones((2, 1)), family="poisson", dispersion=2)


def test_a_zero_under_a_gamma_names_the_row_and_a_family():
    with pytest.raises(ValueError, match=r"row 2 has 0.*tweedie"):
        qr.recalibrate(first_column, np.ones((3, 1)), [1, 2, 0], family="gamma")


def test_a_perfect_fit_predicts_itself():
    X = np.arange(200.0)[:, None]
    model = qr.recalibrate(lambda X: 2 * X[:, 0] + 1, X, 2 * X[:, 0] + 1)
    assert model.predict_interval(X[[7]])[0] == pytest.approx([15, 15], abs=0.01)
