"""A model's prediction is read through its loss, or else the model is refused by name."""

import io

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantrecal as qr
from quantrecal.storage import models

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
y = np.exp(1 + X["a"] / 2 + rng.normal(size=300) / 4).to_numpy()
GRADES, SHARES = np.digitize(y, [2, 4]), y / (3 + y)
QUIET = {"iterations": 10, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def cat(loss, y=y, **params):
    return catboost.CatBoost(QUIET | {"loss_function": loss, **params}).fit(X, y)


def xgb(objective, y=y):
    return xgboost.XGBRegressor(objective=objective, n_estimators=3, n_jobs=1).fit(X, y)


def lgbm(objective, y=y):
    return lightgbm.LGBMRegressor(objective=objective, n_estimators=3, n_jobs=1, verbose=-1).fit(
        X, y
    )


def log_link(y, margin):
    return np.exp(margin) - y, np.exp(margin)


def means(model):
    return qr.predict_dist(model, X, dispersion=1).mean()


NO_FORECAST = {
    "lambdarank": lambda: lightgbm.LGBMRanker(n_estimators=2, verbose=-1).fit(
        X, GRADES, group=[300]
    ),
    "rank:ndcg": lambda: (
        xgboost.XGBRanker(n_estimators=2).fit(X, GRADES, group=[300]).get_booster()
    ),
    "YetiRank": lambda: catboost.CatBoostRanker(**QUIET).fit(
        X, GRADES, group_id=np.arange(300) // 30
    ),
    "Logloss": lambda: cat("Logloss", y > 3),
    "binary": lambda: lgbm("binary", y > 3),
    "binary:logitraw": lambda: xgb("binary:logitraw", SHARES),
    "cross_entropy_lambda": lambda: lgbm("xentlambda", SHARES),
    "custom": lambda: lgbm(log_link),
    "'custom'": lambda: xgb(log_link),
    r"Poisson \+ RMSE": lambda: catboost.sum_models([cat("Poisson"), cat("RMSE")]),
}


@pytest.mark.parametrize("name", NO_FORECAST)
def test_a_loss_that_forecasts_no_y_is_refused_by_name(name):
    with pytest.raises(TypeError, match=f"{name}.*pass a function of X"):
        qr.recalibrate(NO_FORECAST[name](), X, y)


class Hazards(Ridge):
    """scikit-survival's models are scikit-learn estimators whose `predict` is a risk."""

    def predict_survival_function(self, X):
        raise NotImplementedError


SURVIVAL = {
    "survival:cox": lambda: xgb("survival:cox"),
    "Cox": lambda: cat("Cox"),
    "PHReg": lambda: smf.phreg("y ~ a", X.assign(y=y), strata=y > 3).fit(),
    "Hazards": lambda: make_pipeline(StandardScaler(), Hazards()).fit(X, y),
    "Fitter": type("Fitter", (), {"__module__": "lifelines.fitters"}),
}


@pytest.mark.parametrize("name", SURVIVAL)
@pytest.mark.parametrize("call", [qr.recalibrate, qr.diagnose])
def test_a_survival_model_without_curves_is_refused_and_no_other_route_is_offered(call, name):
    with pytest.raises(TypeError, match=f"{name}.* is a survival model") as refusal:
        call(SURVIVAL[name](), X, y)
    assert "function" not in str(refusal.value)


def test_catboosts_log_scales_are_undone():
    members = [cat("Poisson", random_seed=seed) for seed in (0, 1)]
    predicted = [member.predict(X, prediction_type="Exponent") for member in members]
    averaged = catboost.sum_models(members, [0.5, 0.5])
    assert_allclose(qr.predict_dist(averaged, X).var(), np.sqrt(np.prod(predicted, axis=0)))

    pair = [cat(f"LogLinQuantile:alpha={p}", iterations=300, learning_rate=0.1) for p in (0.2, 0.8)]
    low, high = qr.predict_dist(pair, X).quantiles([0.2, 0.8]).T
    assert [np.mean(y < low), np.mean(y < high)] == pytest.approx([0.2, 0.8], abs=0.08)


def test_a_regressor_with_a_binary_loss_predicts_proportions():
    model = xgb("binary:logistic", SHARES)
    assert_allclose(means(model), model.predict(X), rtol=1e-6)


def test_a_lightgbm_file_without_its_parameters_still_shows_its_loss():
    def stripped(model):
        text = model.booster_.model_to_string().partition("parameters:")[0]
        return lightgbm.Booster(model_str=text)

    booster = stripped(lgbm("gamma"))
    base = qr.recalibrate(booster, X + 1, y, qr.GlobalRecalibrator()).base_dist(X)
    assert isinstance(base, qr.Gamma)
    with pytest.raises(TypeError, match="lambdarank"):
        means(stripped(NO_FORECAST["lambdarank"]()))


def test_lightgbms_aliases_are_read():
    booster = lightgbm.train({"loss": "mae", "verbose": -1}, lightgbm.Dataset(X, y), 3)
    assert_allclose(means(booster), booster.predict(X))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "make",
    [
        NO_FORECAST["lambdarank"],
        NO_FORECAST["custom"],
        SURVIVAL["survival:cox"],
        lambda: cat("SurvivalAft", np.c_[y, y]),
        SURVIVAL["Hazards"],
        lambda: cat("LogLinQuantile"),
        lambda: catboost.sum_models([cat("Poisson"), cat("Poisson")]),
    ],
)
def test_an_old_file_keeps_the_plain_prediction_that_it_corrects(make, version):
    model, fresh = make(), X + 1
    then = qr.recalibrate(model.predict, fresh, y, qr.GlobalRecalibrator())
    saved = models.describe(then)
    del saved["settings"]["conventions"]
    saved["settings"]["read_as_version_1"] = version == 1

    file = io.BytesIO()
    qr.save(models.restore(saved, "old.qr", model, {}), file)
    assert qr.load(file, model).predict_interval(X).equals(then.predict_interval(X))
