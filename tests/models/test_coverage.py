"""On the dissertation's first problem, every kind of model covers 95% at both ends of x."""

import pickle
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.linear_model import BayesianRidge, LinearRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, QuantileTransformer, StandardScaler

import quantrecal as qr
from quantrecal.datasets import simulate_quadratic

with warnings.catch_warnings():
    # NGBoost's import runs SymPy, which calls a deprecated part of mpmath.
    warnings.filterwarnings("ignore", "bitcount function", DeprecationWarning)
    from ngboost import NGBRegressor

X, y, _ = simulate_quadratic(1000, 0)
CALIBRATION = simulate_quadratic(10_000, 1)
TEST = simulate_quadratic(2000, 2)
LEVELS = (0.1, 0.5, 0.9)
SMALL = {"n_estimators": 30, "max_depth": 3, "n_jobs": 1}
QUIET = {"verbose": -1, "num_leaves": 8, "num_threads": 1}


def with_target(transformer):
    return TransformedTargetRegressor(transformer=transformer, check_inverse=False).fit(X, y)


def too_narrow_draws(X):
    return 110 * X.to_numpy() - 400 + np.linspace(-50, 50, 20)


def resampled(seed):
    rows = np.random.default_rng(seed).integers(1000, size=100)
    return LinearRegression().fit(X.iloc[rows], y[rows])


MODELS = {
    "linear": lambda: LinearRegression().fit(X, y),
    "search": lambda: GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 10]}
    ).fit(X, y),
    "forest": lambda: RandomForestRegressor(20, min_samples_leaf=20, random_state=0).fit(X, y),
    "neighbours": lambda: KNeighborsRegressor(30).fit(X, y),
    "lightgbm": lambda: lightgbm.LGBMRegressor(**SMALL, verbose=-1).fit(X, y),
    "lightgbm booster": lambda: lightgbm.train(QUIET, lightgbm.Dataset(X, y), 30),
    "xgboost": lambda: xgboost.XGBRegressor(**SMALL).fit(X, y),
    "xgboost booster": lambda: xgboost.train({"max_depth": 2}, xgboost.DMatrix(X, y), 20),
    "draws": lambda: too_narrow_draws,
    "bayesian": lambda: make_pipeline(StandardScaler(), BayesianRidge()).fit(X, y),
    "gaussian process": lambda: GaussianProcessRegressor(
        RBF(10) + WhiteKernel(0.3), optimizer=None, normalize_y=True
    ).fit(X[:200], y[:200]),
    "power target": lambda: with_target(PowerTransformer()),
    "quantile target": lambda: with_target(
        QuantileTransformer(n_quantiles=100, output_distribution="normal")
    ),
    "ngboost": lambda: NGBRegressor(
        n_estimators=20, learning_rate=0.1, verbose=False, random_state=0
    ).fit(X, y),
    "ensemble": lambda: [resampled(seed) for seed in range(10)],
    "quantile dict": lambda: {
        p: QuantileRegressor(quantile=p, alpha=0).fit(X[:300], y[:300]) for p in LEVELS
    },
    "quantile list": lambda: [
        HistGradientBoostingRegressor(loss="quantile", quantile=p, max_iter=30, max_depth=2).fit(
            X, y
        )
        for p in LEVELS
    ],
    "quantreg": lambda: [smf.quantreg("y ~ x", X.assign(y=y)).fit(q=p) for p in LEVELS],
    "xgboost quantiles": lambda: xgboost.XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=np.array(LEVELS), **SMALL
    ).fit(X, y),
}


def exact_coverage(intervals, truth):
    lower, upper = np.asarray(intervals).T
    return truth.cdf(upper) - truth.cdf(lower)


def assert_covers_both_ends(model):
    """An end holds 1,700 calibration rows, so its coverage has a standard error of 0.005.

    The lower bound is four of those below 95%. The upper one asks for half the nominal misses.
    """
    covered = exact_coverage(model.predict_interval(TEST.X), TEST.truth)
    for end in (TEST.X["x"] < 5, TEST.X["x"] > 17):
        assert 0.93 < covered[end].mean() < 0.975


@pytest.mark.parametrize("kind", MODELS)
def test_both_ends_are_covered(kind):
    assert_covers_both_ends(qr.recalibrate(MODELS[kind](), CALIBRATION.X, CALIBRATION.y))


def test_cross_validation_covers_both_ends():
    model = qr.RecalibratedRegressor(LinearRegression())
    assert_covers_both_ends(model.fit(CALIBRATION.X, CALIBRATION.y))


@pytest.mark.parametrize("kind", ["search", "forest", "lightgbm", "xgboost", "power target"])
def test_the_model_is_left_unchanged(kind):
    model = MODELS[kind]()
    before = pickle.dumps(model)
    qr.recalibrate(model, TEST.X, TEST.y, qr.GlobalRecalibrator()).predict(X)
    assert pickle.dumps(model) == before


def test_weights_restore_coverage_under_a_shift():
    # New rows have a density in x that rises as x³, and calibration rows a flat one.
    model, truth = MODELS["linear"](), TEST.truth

    def shifted_coverage(weights):
        recalibrated = qr.recalibrate(
            model, *CALIBRATION[:2], qr.GlobalRecalibrator(), sample_weight=weights
        )
        covered = exact_coverage(recalibrated.predict_interval(TEST.X), truth)
        return np.average(covered, weights=TEST.X["x"] ** 3)

    assert shifted_coverage(None) < 0.9
    assert shifted_coverage(CALIBRATION.X["x"] ** 3) == pytest.approx(0.95, abs=0.01)


def test_a_registered_adapter_is_used():
    class Lookup:
        slope = 110

    class LookupAdapter(qr.Adapter):
        def forecast(self, X):
            return qr.Forecast(qr.PointPrediction(self.model.slope * X["x"]), pd.DataFrame(X))

    with pytest.raises(TypeError, match="Distribution"):
        qr.recalibrate(Lookup(), X, y)
    qr.register_adapter(Lookup, LookupAdapter)
    assert_covers_both_ends(qr.recalibrate(Lookup(), CALIBRATION.X, CALIBRATION.y))
