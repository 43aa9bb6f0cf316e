import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)

import quantrecal as qr
from quantrecal.response.target_transform import read_transform

rng = np.random.default_rng(0)
X = rng.uniform(0, 2, (3000, 1))
SKEWED = np.exp(X[:, 0] + 0.5 * rng.normal(size=3000))
ROOTISH = (3 + X[:, 0] + 0.7 * rng.normal(size=3000)) ** 2
RECIPROCAL = 100 / (1.2 - 0.2 * X[:, 0] + 0.15 * rng.normal(size=3000))


def raised(power, y):
    return y**power


CASES = {
    "log": (FunctionTransformer(np.log, np.exp), SKEWED),
    "log1p": (FunctionTransformer(np.log1p, np.expm1), SKEWED),
    "log10": (FunctionTransformer(np.log10, special.exp10), SKEWED),
    "sqrt": (FunctionTransformer(np.sqrt, np.square), ROOTISH),
    "cube root": (FunctionTransformer(partial(raised, 1 / 3), partial(raised, 3)), SKEWED),
    "negated": (FunctionTransformer(np.negative, np.negative), ROOTISH),
    "scaled": (MinMaxScaler(), ROOTISH),
    "log, scaled": (make_pipeline(FunctionTransformer(np.log, np.exp), StandardScaler()), SKEWED),
    "box-cox, positive": (PowerTransformer("box-cox"), ROOTISH),
    "box-cox, negative": (PowerTransformer("box-cox"), RECIPROCAL),
    "box-cox, raw": (PowerTransformer("box-cox", standardize=False), RECIPROCAL),
    "yeo-johnson": (PowerTransformer(), ROOTISH - 15),
    "yeo-johnson, negative": (PowerTransformer(), SKEWED),
    "yeo-johnson, above two": (PowerTransformer(), -SKEWED),
    "yeo-johnson, far from zero": (PowerTransformer(), 40 - SKEWED.clip(max=15)),
    "yeo-johnson, large values": (PowerTransformer(), 1e6 * (60 - ROOTISH)),
    "quantile, normal": (
        QuantileTransformer(n_quantiles=200, output_distribution="normal"),
        SKEWED,
    ),
    "quantile, uniform": (QuantileTransformer(n_quantiles=200), SKEWED),
}


def fit(name, regressor=None):
    transformer, y = CASES[name]
    model = TransformedTargetRegressor(regressor, transformer=transformer, check_inverse=False)
    return model.fit(X[:1000], y[:1000]), y


@pytest.mark.parametrize("name", CASES)
class TestEachTransform:
    def test_median_and_density_are_on_the_scale_of_y(self, name):
        model, y = fit(name)
        usual = np.flatnonzero(abs(stats.rankdata(y) / len(y) - 0.5) < 0.45)[-50:]
        rows, y = X[usual], y[usual]
        dist = qr.predict_dist(model, rows, dispersion=0.3**2)
        assert dist.ppf(0.5) == pytest.approx(model.predict(rows), rel=1e-6)

        def forward(y):
            return model.transformer_.transform(y[:, None])[:, 0]

        if name == "quantile, uniform":
            assert dist.logpdf(y) == pytest.approx(stats.norm.logpdf(y, model.predict(rows), 0.3))
            return
        jacobian = abs(forward(y * (1 + 1e-7)) - forward(y * (1 - 1e-7))) / abs(2e-7 * y)
        normal = stats.norm.logpdf(forward(y), model.regressor_.predict(rows), 0.3)
        assert dist.logpdf(y) == pytest.approx(normal + np.log(jacobian), abs=1e-3)

    def test_every_score_has_a_finite_y(self, name):
        dist = qr.predict_dist(fit(name)[0], X[:3], dispersion=4)
        quantiles = pickle.loads(pickle.dumps(dist)).quantiles([1e-9, 0.01, 0.5, 0.99, 1 - 1e-9])
        assert np.isfinite(quantiles).all()
        assert (np.diff(quantiles) >= 0).all()

    def test_recalibrated_mean_and_coverage(self, name):
        model, y = fit(name)
        recalibrated = qr.recalibrate(model, X[1000:2000], y[1000:2000], qr.GlobalRecalibrator())
        dist = recalibrated.predict_dist(X[2000:])
        lower, upper = dist.interval()
        assert np.mean((lower <= y[2000:]) & (y[2000:] <= upper)) == pytest.approx(0.95, abs=0.025)
        assert dist.mean().mean() == pytest.approx(y.mean(), abs=0.1 * y.std())


@given(st.floats(-1e6, 1e6), st.sampled_from(["quantile, normal", "yeo-johnson, negative"]))
def test_transforms_that_flatten_stay_invertible(y, name):
    transformer, training = CASES[name]
    transform = read_transform(make_pipeline(transformer).fit(training[:, None]))
    assert transform.inverse(transform.forward(np.array([y]))) == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize("transform", ["log", (np.log, np.exp), [lambda y: np.log(y), np.exp]])
def test_a_log_response_gives_a_lognormal(transform):
    model = LinearRegression().fit(X[:1000], np.log(SKEWED[:1000]))
    rows, y = X[1000:], SKEWED[1000:]
    base = qr.recalibrate(model, rows, y, qr.GlobalRecalibrator(), target_transform=transform)
    dist = base.base_dist(rows)
    assert isinstance(dist, qr.LogNormal)
    assert dist.params["meanlog"] == pytest.approx(model.predict(rows))
    assert dist.params["sdlog"] == pytest.approx(np.mean((np.log(y / dist.ppf(0.5))) ** 2) ** 0.5)


def test_a_whole_distribution_is_transformed_too():
    model, _ = fit("log", BayesianRidge())
    mean, sd = model.regressor_.predict(X[:4], return_std=True)
    wrapped = qr.predict_dist(model, X[:4])
    told = qr.predict_dist(model.regressor_, X[:4], target_transform="log")
    assert wrapped.mean() == pytest.approx(np.exp(mean + sd**2 / 2))
    assert told.mean() == pytest.approx(wrapped.mean())


def test_a_log_t_becomes_a_lognormal():
    dist = read_transform("log").restore(qr.StudentT(loc=1, scale=0.5, df=30))
    assert dist.mean() == pytest.approx(np.exp(1.125))
    decimal = read_transform((np.log10, special.exp10)).restore(qr.StudentT(loc=1, scale=1, df=9))
    assert decimal.mean() == pytest.approx(10 * np.exp(np.log(10) ** 2 / 2))


def test_another_family_describes_y_itself():
    model, _ = fit("log")
    dist = qr.predict_dist(model, X[:4], family="gamma", dispersion=0.2)
    assert dist.mean() == pytest.approx(model.predict(X[:4]))


def test_a_power_that_rounds_y_away_takes_errors_on_the_scale_of_y():
    y = 40 + SKEWED
    model = TransformedTargetRegressor(transformer=PowerTransformer(), check_inverse=False)
    model.fit(X[:1000], y[:1000])
    recalibrated = qr.recalibrate(model, X[1000:], y[1000:], qr.GlobalRecalibrator())
    assert recalibrated.base_dist(X[:9]).mean() == pytest.approx(model.predict(X[:9]))
    assert recalibrated.predict(X).mean() == pytest.approx(y.mean(), abs=0.2)


def test_a_root_puts_what_is_below_zero_on_zero():
    dist = read_transform((np.sqrt, np.square)).restore(qr.Normal(mean=[1, -1], sd=1))
    assert dist.cdf(0) == pytest.approx(stats.norm.cdf([-1, 1]))
    assert dist.ppf(0.1) == pytest.approx([0, 0])


def test_a_quantile_transform_with_tied_zeros():
    y = np.maximum(ROOTISH - 15, 0)
    transformer = QuantileTransformer(n_quantiles=100, output_distribution="normal")
    model = TransformedTargetRegressor(transformer=transformer, check_inverse=False)
    model = qr.recalibrate(
        model.fit(X[:1000], y[:1000]), X[1000:2000], y[1000:2000], qr.LocalRecalibrator()
    )
    dist = model.predict_dist(X[2000:])
    assert dist.cdf(0).mean() == pytest.approx(np.mean(y == 0), abs=0.06)
    assert dist.mean().mean() == pytest.approx(y[1000:2000].mean(), rel=0.05)
    assert dist.ppf(0.001).min() == 0


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("exp", 'must be "log", "log1p"'),
        (np.log, "a pair of functions"),
        (KBinsDiscretizer(), "KBinsDiscretizer"),
        ((np.log, np.square), "monotone function and its inverse"),
        ((np.reciprocal, np.reciprocal), "PowerTransformer"),
        ((np.arcsin, np.sin), "monotone"),
        (StandardScaler(), "not fitted"),
        (StandardScaler().fit(np.eye(2)), "y alone"),
    ],
)
def test_unrecognised_transforms_are_refused(transform, message):
    with pytest.raises(ValueError, match=message):
        qr.predict_dist(np.ravel, X[:3], dispersion=1, target_transform=transform)


def test_y_outside_the_domain_names_the_row():
    with pytest.raises(ValueError, match="domain of the target transform, but row 1 has 0"):
        qr.recalibrate(np.ravel, X[:3], [1, 0, 2], target_transform="log")
