"""Each survival model against its library's own curve."""

import io
from functools import cache

import catboost
import lifelines
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantrecal as qr


def followed(seed, count=300):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": rng.normal(size=count), "b": rng.integers(3, size=count)})
    y, limit = np.exp(rows["a"] / 2) * rng.weibull(2, count), rng.uniform(0, 2.5, count)
    return rows.assign(days=np.minimum(y, limit), died=y <= limit)


TRAIN, HELD = followed(0), followed(1)
X, NEW = TRAIN[["a", "b"]], HELD[["b", "a"]][:20].set_axis([7] * 20)
TIMES = np.sort(TRAIN["days"][TRAIN["died"]])[10::30]
UPPER = TRAIN["days"].where(TRAIN["died"], np.inf)
GLOBAL = qr.GlobalRecalibrator()

LIFELINES = {
    "Cox": (lifelines.CoxPHFitter, {}),
    "Cox with strata": (lifelines.CoxPHFitter, {"strata": "b"}),
    "Cox with a formula": (lifelines.CoxPHFitter, {"formula": "a * C(b)"}),
    "Weibull": (lifelines.WeibullAFTFitter, {"ancillary": True}),
    "log-normal": (lifelines.LogNormalAFTFitter, {}),
    "log-logistic": (lifelines.LogLogisticAFTFitter, {}),
    "piecewise": (lambda: lifelines.PiecewiseExponentialRegressionFitter([0.5, 1]), {}),
    "spline": (lambda: lifelines.CoxPHFitter("spline", n_baseline_knots=3), {}),
}


@cache
def fitter(name):
    make, options = LIFELINES[name]
    return make().fit(TRAIN, "days", "died", **options)


@pytest.mark.filterwarnings("ignore:Approximating using")
@pytest.mark.parametrize("name", LIFELINES)
def test_lifelines(name):
    model, rows = fitter(name), NEW.reset_index(drop=True)
    own = model.predict_survival_function(rows, times=TIMES)[rows.index].T
    recalibrated = qr.recalibrate(model, HELD, "days", qr.AutoRecalibrator(n_jobs=1), event="died")
    assert_allclose(recalibrated.base_dist(NEW).survival(TIMES), own, atol=1e-3)
    assert abs(recalibrated.predict_survival(NEW, TIMES).to_numpy() - own).mean(None) < 0.06
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(model, TRAIN, "days", GLOBAL, event="died")


@pytest.mark.parametrize("formula", [True, False])
def test_statsmodels(formula):
    model = sm.PHReg(TRAIN["days"], X, TRAIN["died"])
    if formula:
        model = smf.phreg("days ~ a + C(b)", TRAIN, status=TRAIN["died"].to_numpy())
    fit = model.fit()
    own = [
        model.predict(fit.params, endog=np.full(len(X), time), pred_type="surv").predicted_values
        for time in TIMES
    ]
    assert_allclose(qr.predict_dist(fit, X).survival(TIMES).T, own, atol=1e-4)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "days", GLOBAL, event="died")


def boosted(errors="normal", scale=0.6, X=X):
    rows = xgboost.DMatrix(X, label_lower_bound=TRAIN["days"], label_upper_bound=UPPER)
    law = {"aft_loss_distribution": errors, "aft_loss_distribution_scale": scale}
    return xgboost.train({"objective": "survival:aft", "nthread": 1} | law, rows, 30), rows


def cat_boosted(errors, X):
    loss = f"SurvivalAft:dist={errors.title()};scale=0.6"
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(100, 0.3, loss_function=loss, **options)
    return model.fit(X, np.c_[TRAIN["days"], UPPER.replace(np.inf, -1)])


@pytest.mark.parametrize("errors", ["normal", "logistic", "extreme"])
def test_xgboost_has_the_likelihood_that_it_reports(errors):
    # XGBoost 3.4 reports it at a scale of 1, whatever it trained with.
    model, rows = boosted(errors, scale=1)
    scores = qr.log_score(TRAIN["days"], qr.predict_dist(model, X), event=TRAIN["died"])
    assert scores.mean() == pytest.approx(float(model.eval(rows).rpartition(":")[2]), rel=1e-4)


@pytest.mark.parametrize("errors", ["normal", "logistic", "extreme"])
@pytest.mark.parametrize("train", [cat_boosted, lambda errors, X: boosted(errors, X=X)[0]])
def test_a_booster_converges_to_the_likeliest_times_under_the_law_that_is_read(train, errors):
    dist = qr.predict_dist(train(errors, X[["b"]]), X[["b"]])

    def loss_if_longer_by(factor):
        scores = qr.log_score(TRAIN["days"] / factor, dist, event=TRAIN["died"])
        return (scores + TRAIN["died"] * np.log(factor)).mean()

    assert loss_if_longer_by(1) < min(loss_if_longer_by(0.98), loss_if_longer_by(1.02))


class Curves(BaseEstimator):
    """Has scikit-survival's interface. Like a forest's, its curves are flat and may reach zero."""

    def fit(self, X, y):
        self.n_features_in_, self.unique_times_ = X.shape[1], np.unique(y[y.dtype.names[1]])
        return self

    def predict(self, X):
        return -X[:, 0]

    def predict_survival_function(self, X, return_array=False):
        assert return_array
        return np.exp(-np.square(self.unique_times_ / np.exp(X[:, :1] / 2))).round(1)


def test_curves_in_scikit_survivals_form_are_read_inside_a_pipeline():
    y, held = (rows[["died", "days"]].to_records(index=False) for rows in (TRAIN, HELD))
    model = make_pipeline(StandardScaler(), Curves()).fit(X, y)
    own = model[-1].predict_survival_function(model[0].transform(NEW[["a", "b"]]), True)
    recalibrated = qr.recalibrate(model, HELD, held, qr.AutoRecalibrator(n_jobs=1))
    times = model[-1].unique_times_
    assert_allclose(recalibrated.base_dist(NEW).survival(times), own, atol=1e-3)
    assert abs(recalibrated.predict_survival(NEW, times) - own).mean(None) < 0.05
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(model, X, y, GLOBAL)
    assert qr.diagnose(model, X, y, cv=3).calibrated is not False


def test_a_cox_curve_has_no_tail():
    later = HELD.assign(days=2 * HELD["days"])
    model = qr.recalibrate(fitter("Cox"), later, "days", GLOBAL, event="died")
    healthy, end = NEW[:1].assign(a=4), TRAIN["days"].max()
    at_end, beyond = model.predict_survival(healthy, [end, 99]).iloc[0]
    assert at_end == beyond > 0.5
    assert model.predict_quantiles(healthy, [0.5]).iloc[0, 0] == np.inf
    with pytest.raises(ValueError, match="Use predict_survival"):
        model.predict(healthy, entry=1)
    with pytest.raises(ValueError, match="entry must be below"):
        model.predict_survival(healthy, [99], entry=end + 1)

    file = io.BytesIO()
    qr.save(model, file)
    assert qr.load(file, fitter("Cox")).predict_interval(NEW).equals(model.predict_interval(NEW))
    with pytest.raises(ValueError, match="differ"):
        qr.load(file, fitter("Cox with strata"))


@pytest.mark.parametrize("make", [lambda: fitter("Cox"), lambda: boosted()[0]])
def test_a_survival_model_needs_the_events(make):
    with pytest.raises(ValueError, match="event is needed"):
        qr.recalibrate(make(), HELD, "days")
    with pytest.raises(ValueError, match="event is needed"):
        qr.recalibrate([make(), make()], HELD, "days")
    with pytest.raises(ValueError, match="event is needed"):
        qr.diagnose(make(), HELD, "days")


def refit_cox(X, y):
    return lifelines.CoxPHFitter().fit(X, "days", "died")


def refit_booster(X, y):
    rows = xgboost.DMatrix(X, label_lower_bound=y.lower, label_upper_bound=y.upper)
    settings = {"objective": "survival:aft", "aft_loss_distribution_scale": 0.3, "nthread": 1}
    return xgboost.train(settings, rows, 30)


def test_cross_validation_widens_a_booster_that_overfits_and_leaves_a_cox_model_alone():
    outcome = qr.Outcome(TRAIN["days"], UPPER)

    def gain(model, refit):
        recalibrated = qr.recalibrate(model, TRAIN, outcome, GLOBAL, cv=5, refit=refit)
        forecasts = {"base": recalibrated.base_dist(HELD), "new": recalibrated.predict_dist(HELD)}
        before, after = qr.compare(HELD["days"], forecasts, event=HELD["died"])["brier"]
        with pytest.raises(ValueError, match="calibrated on"):
            qr.diagnose(recalibrated, TRAIN, outcome)
        return 1 - after / before

    assert abs(gain(fitter("Cox"), refit_cox)) < 0.01
    assert gain(refit_booster(X, outcome), refit_booster) > 0.01
    with pytest.raises(ValueError, match="Pass refit="):
        qr.recalibrate(fitter("Cox"), TRAIN, outcome, cv=5)
