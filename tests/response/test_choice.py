"""The family of a point prediction, where the user names none."""

import io

import numpy as np
import pytest
from catboost import CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor, Ridge, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import quantrecal as qr

GLOBAL = qr.GlobalRecalibrator()


def growing(level, rate=0.5):
    return lambda x: level * np.exp(rate * x)


def claims(rng, mean):
    return mean / 0.05 * (rng.random(len(mean)) < 0.05) * rng.lognormal(-1.125, 1.5, len(mean))


def whole_dollars(draw):
    return lambda rng, mean: draw(rng, mean).round()


def gamma(rng, mean):
    return rng.gamma(2, mean / 2)


def poisson(rng, mean):
    return rng.poisson(mean)


# The family that should be found, the true mean at x, and a draw given that mean.
RESPONSES = {
    "rare counts": (qr.Poisson, growing(0.2), poisson),
    "counts far from zero": (qr.Poisson, growing(60, 0.3), poisson),
    "counts of one size": (qr.Poisson, growing(60, 0.02), poisson),
    "overdispersed": (qr.NegativeBinomial, growing(9), lambda rng, m: rng.poisson(gamma(rng, m))),
    "0 or 1": (qr.Binomial, expit, lambda rng, m: rng.binomial(1, m)),
    "claims": (qr.Tweedie, growing(1000), claims),
    "claims in whole dollars": (qr.Tweedie, growing(1000), whole_dollars(claims)),
    "prices in whole dollars": (qr.Gamma, growing(4000), whole_dollars(gamma)),
    "skewed amounts": (qr.LogNormal, growing(5), lambda rng, m: m * rng.lognormal(-0.5, 1, len(m))),
    "proportions": (qr.Beta, expit, lambda rng, m: rng.beta(6 * m, 6 * (1 - m))),
    "real values": (qr.Normal, np.sin, lambda rng, m: rng.normal(m)),
    "positive by far": (qr.Normal, growing(80, 0.1), lambda rng, m: rng.normal(m, 5)),
    "whole degrees": (qr.Normal, lambda x: 20 + 3 * x, lambda rng, m: rng.normal(m, 2).round()),
}
BOUNDED = [name for name, (family, *_) in RESPONSES.items() if family is not qr.Normal]


def problem(name, rows=600, seed=0):
    """Rows whose only column is the true mean, and their outcomes."""
    _, mean_at, draw = RESPONSES[name]
    rng = np.random.default_rng(seed)
    mean = mean_at(rng.normal(size=rows))
    return mean[:, None], draw(rng, mean).astype(float)


@pytest.mark.parametrize("name", RESPONSES)
def test_the_family_is_found_and_its_mean_is_the_prediction(name):
    model = qr.recalibrate(np.ravel, *problem(name), GLOBAL)
    new, _ = problem(name, seed=1)
    assert type(model.base_dist(new)) is RESPONSES[name][0]
    assert_allclose(model.base_dist(new).mean(), new[:, 0])


@pytest.mark.parametrize("name", BOUNDED)
@pytest.mark.parametrize("in_calibration", [False, True])
def test_predictions_outside_the_familys_range_are_no_error(name, in_calibration):
    X, y = problem(name)
    if in_calibration:
        X[X.argsort(axis=0)[[0, 1, 2], 0], 0] = [-0.1, 0, -0.02]
        X[X.argmax()] *= 1.1
    model = qr.recalibrate(np.ravel, X, y, GLOBAL)
    dist = model.predict_dist(np.array([[-1e3], [0], [1e-300], [1], [1.5]]))
    assert type(model.base_dist(X)) is RESPONSES[name][0]
    assert np.isfinite(dist.summary()).all()
    assert dist.interval()[0].min() >= 0
    assert (np.diff(dist.mean()) >= -1e-15 * dist.mean().max()).all()


@pytest.mark.parametrize("name", ["0 or 1", "proportions", "rare counts", "claims"])
@pytest.mark.parametrize("prediction", [-5, 50])
def test_a_model_that_is_out_of_range_on_every_row_is_no_error(name, prediction):
    _, y = problem(name)
    X = np.full((len(y), 1), prediction)
    dist = qr.recalibrate(np.ravel, X, y, GLOBAL).predict_dist(X[:1])
    assert dist.cdf(0.5) == pytest.approx(np.mean(y <= 0.5), abs=0.03)


def test_rows_predicted_below_zero_get_the_mean_of_their_outcomes():
    X, y = problem("rare counts", 4000)
    is_low = X[:, 0] < 0.1
    X[is_low] = -1
    base = qr.recalibrate(np.ravel, X, y, GLOBAL).base_dist(X)
    assert_allclose(base.mean()[is_low], y[is_low].mean(), rtol=0.1)


def test_predictions_that_are_valid_but_far_too_near_zero_are_raised():
    X, y = problem("prices in whole dollars")
    X[X.argsort(axis=0)[:5, 0], 0] = 1
    base = qr.recalibrate(np.ravel, X, y, GLOBAL).base_dist(X)
    assert base.mean().min() == pytest.approx(y[X[:, 0] == 1].mean(), rel=0.3)


def test_a_model_that_is_too_low_throughout_keeps_its_predictions():
    X, y = problem("overdispersed")
    assert_allclose(qr.recalibrate(np.ravel, X / 5, y, GLOBAL).base_dist(X / 5).mean(), X[:, 0] / 5)


def test_a_model_of_the_uncensored_value_keeps_the_normal():
    rng = np.random.default_rng(0)
    X = rng.normal(1, 2, (500, 1))
    model = qr.recalibrate(np.ravel, X, rng.normal(X[:, 0]).clip(0), GLOBAL)
    assert "family=normal, bounds=(0, None)" in repr(model)


@settings(max_examples=15)
@given(
    name=st.sampled_from(["claims", "skewed amounts", "positive by far", "real values"]),
    unit=st.floats(1e-6, 1e6),
)
def test_the_choice_ignores_row_order_and_units(name, unit):
    X, y = problem(name, 1200)
    original = qr.recalibrate(np.ravel, X, y, GLOBAL).base_dist(X[:9])
    other = qr.recalibrate(np.ravel, unit * X[::-1], unit * y[::-1], GLOBAL).base_dist(unit * X[:9])
    assert_allclose(other.quantiles([0.3, 0.99]), unit * original.quantiles([0.3, 0.99]), rtol=1e-6)


@pytest.mark.parametrize("odd", [-4, 0.5])
def test_a_row_without_weight_neither_decides_nor_fails(odd):
    X, y = problem("rare counts")
    y[0] = odd
    model = qr.recalibrate(np.ravel, X, y, GLOBAL, sample_weight=np.arange(len(y)) > 0)
    assert type(model.base_dist(X)) is qr.Poisson
    assert qr.diagnose(np.ravel, X, y, sample_weight=np.arange(len(y)) > 0).calibrated


@pytest.mark.parametrize(
    "keywords", [{"family": "normal"}, {"dispersion": 2}, {"bounds": None}], ids=str
)
def test_the_user_can_keep_the_normal(keywords):
    model = qr.recalibrate(np.ravel, *problem("rare counts"), GLOBAL, **keywords)
    assert "family=normal" in repr(model)


@pytest.mark.parametrize("name", ["0 or 1", "claims", "proportions"])
def test_the_choice_is_saved(name):
    model, file = qr.recalibrate(np.ravel, *problem(name), GLOBAL), io.BytesIO()
    qr.save(model, file)
    loaded, new = qr.load(io.BytesIO(file.getvalue()), np.ravel), np.array([[-1], [0.4], [2]])
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict_dist(new).summary(), model.predict_dist(new).summary())


def test_diagnose_reads_a_raw_model_as_recalibrate_does():
    diagnosis = qr.diagnose(np.ravel, *problem("rare counts"))
    assert diagnosis.calibrated
    assert "judged as poisson" in str(diagnosis)


def lightgbm(objective, **options):
    return LGBMRegressor(objective=objective, n_estimators=3, verbose=-1, n_jobs=1, **options)


def xgboost(objective, **options):
    return XGBRegressor(objective=objective, n_estimators=3, n_jobs=1, **options)


def catboost(loss):
    return CatBoostRegressor(
        20, 0.02, loss_function=loss, thread_count=1, verbose=0, allow_writing_files=False
    )


def fitted_and_recalibrated(model, observe):
    """On outcomes from about 70 to 130, which on their own would stay normal."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    y = observe(rng.normal(100 + 20 * np.tanh(X[:, 0]), 6))
    return qr.recalibrate(model.fit(X[:200], y[:200]), X[200:], y[200:], GLOBAL)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Ridge(), "normal"),
        (lightgbm("regression"), "normal"),
        (lightgbm("poisson", learning_rate=1), "poisson"),
        (lightgbm("gamma"), "gamma"),
        (lightgbm("tweedie"), "tweedie, power=1.5"),
        (lightgbm("tweedie", tweedie_variance_power=1.3), "tweedie, power=1.3"),
        (xgboost("count:poisson"), "poisson"),
        (xgboost("reg:gamma"), "gamma"),
        (xgboost("reg:tweedie", tweedie_variance_power=1.3), "tweedie, power=1.3"),
        (catboost("Tweedie:variance_power=1.3"), "tweedie, power=1.3"),
        (lightgbm("tweedie", tweedie_variance_power=1.01), "tweedie, power=1.01"),
        (lightgbm("tweedie", tweedie_variance_power=1.99), "tweedie, power=1.99"),
        (make_pipeline(StandardScaler(), PoissonRegressor()), "poisson"),
        (GammaRegressor(alpha=0), "gamma"),
        (TweedieRegressor(power=0, alpha=0), "normal"),
        (TweedieRegressor(power=1.7), "tweedie, power=1.7"),
        (TweedieRegressor(power=3), "inverse_gaussian"),
        (HistGradientBoostingRegressor(loss="gamma", max_iter=3), "gamma"),
        (DecisionTreeRegressor(criterion="poisson", max_depth=3), "poisson"),
        (
            TransformedTargetRegressor(GammaRegressor(), func=np.sqrt, inverse_func=np.square),
            "normal",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_family_follows_the_models_loss(model, expected):
    assert f"family={expected}," in repr(fitted_and_recalibrated(model, np.round))


def test_a_poisson_model_of_overdispersed_rare_counts_gets_a_negative_binomial():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 1))
    y = rng.poisson(0.3 * np.exp(X[:, 0] / 2) * rng.gamma(1, 1, 6000))
    model = PoissonRegressor(alpha=0).fit(X[:3000], y[:3000])
    base = qr.recalibrate(model, X[3000:], y[3000:], GLOBAL).base_dist(X)
    mean = model.predict(X)
    assert_allclose(base.var(), mean + mean**2, rtol=0.2)


@pytest.mark.parametrize("observe", [np.asarray, np.ceil])
def test_a_family_whose_variance_grows_with_the_mean_is_not_chosen_for_even_errors(observe):
    rng = np.random.default_rng(0)
    level = 300 * rng.random(1000) ** 3
    y = observe(level + rng.gamma(2, 5, 1000))
    model = qr.recalibrate(np.ravel, level[:, None] + 10, y, GLOBAL, bounds=(0, None))
    width = np.diff(model.predict_interval(np.array([[300.0]]), level=0.9))
    assert width == pytest.approx(np.ptp(stats.gamma(2, scale=5).interval(0.9)), rel=0.2)


def test_counts_that_are_predicted_all_but_exactly_get_no_poissons_width():
    rng = np.random.default_rng(0)
    y = rng.poisson(2, 400).astype(float)
    X = (y + rng.normal(0, 0.05, 400))[:, None]
    assert np.diff(qr.recalibrate(np.ravel, X, y, GLOBAL).predict_interval(X)).max() < 0.3


def test_a_loss_that_y_does_not_allow_is_set_aside():
    rates = fitted_and_recalibrated(PoissonRegressor(alpha=0), lambda y: y / 7)
    assert "family=normal" in repr(rates)
    for model in (GammaRegressor(), TweedieRegressor(power=1.5), PoissonRegressor()):
        X, y = problem("skewed amounts")
        model.fit(X, y)
        X, y = problem("skewed amounts", seed=1)
        y[0] = -1
        assert "family=normal" in repr(qr.recalibrate(model, X, y, GLOBAL))
    y[:50] = 0
    assert "family=tweedie" in repr(
        qr.recalibrate(GammaRegressor().fit(X[50:], y[50:]), X, y, GLOBAL)
    )


@pytest.mark.parametrize("name", ["0 or 1", "rare counts"])
def test_the_chance_of_an_event_and_the_total_are_right(name):
    X, y = problem(name, 3000)
    dist = qr.recalibrate(np.ravel, X, y, GLOBAL).predict_dist(X)
    assert dist.sf(0).mean() == pytest.approx(np.mean(y > 0), rel=0.05)
    assert dist.mean().sum() == pytest.approx(y.sum(), rel=0.05)


def test_a_poisson_model_needs_no_keyword_for_its_own_distribution():
    X, y = problem("rare counts")
    model = PoissonRegressor(alpha=0).fit(X, y)
    assert_allclose(qr.predict_dist(model, X).cdf(0), np.exp(-model.predict(X)))
