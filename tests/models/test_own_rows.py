"""`recalibrate(fit)` and `diagnose(fit)` for statsmodels, against statsmodels' own refits."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.model_selection import GroupKFold, KFold
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.othermod.betareg import BetaModel

import quantrecal as qr
from quantrecal.models import calibration

GLOBAL = qr.GlobalRecalibrator()
FAMILIES = sm.families


def table(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    x, unit = rng.uniform(1, 3, rows), np.arange(rows) % 20
    years, trials = rng.uniform(0.5, 2, rows), rng.integers(2, 9, rows)
    wins = rng.binomial(trials, x / 4)
    columns = {
        "x": x,
        "kind": rng.choice(list("abc"), rows),
        "unit": unit,
        "years": years,
        "log_years": np.log(years),
        "trials": trials,
        "wins": wins,
        "losses": trials - wins,
        "won": rng.binomial(1, x / 4),
        "share": rng.beta(2 * x, 3),
        "claims": rng.poisson(years * x * rng.gamma(2, 0.5, rows)),
        "visits": rng.poisson(2 * x) * rng.binomial(1, 0.7, rows),
        "price": np.exp(x + 0.3 * rng.normal(size=rows)),
        "y": x + rng.normal(size=20)[unit] + rng.normal(size=rows),
    }
    nested = rng.normal(size=60)[3 * unit + pd.factorize(columns["kind"])[0]]
    return pd.DataFrame(columns).assign(nested=columns["y"] + nested)


DATA = table()
BASIS = BSplines(DATA[["x"]], df=[6], degree=[3])


def gam(d):
    knots = [{"all_knots": BASIS.smoothers[0].knots}]
    smoother = BSplines(d[["x"]], df=[6], degree=[3], knot_kwds=knots)
    return GLMGam.from_formula("y ~ kind", d, smoother=smoother, alpha=1).fit()


def glm(formula, family, **keywords):
    return lambda d: smf.glm(
        formula, d, family=family(), **{name: d[column] for name, column in keywords.items()}
    ).fit()


#: Each fit as a function of the data, its response, and its row inputs.
FITS = {
    "ols": (lambda d: smf.ols("y ~ x * kind", d).fit(), "y", {}),
    "log": (lambda d: smf.ols("np.log(price) ~ x", d).fit(), "price", {}),
    "wls": (lambda d: smf.wls("y ~ x", d, weights=d.years).fit(), "y", {"var_weights": "years"}),
    "arrays": (lambda d: sm.OLS(d.y, sm.add_constant(d[["x"]])).fit(), "y", {}),
    "robust": (lambda d: smf.rlm("y ~ x", d, M=sm.robust.norms.Hampel()).fit(), "y", {}),
    "quantile": (lambda d: smf.quantreg("y ~ x", d).fit(q=0.7), "y", {}),
    "exposure": (
        glm("claims ~ x", FAMILIES.Poisson, exposure="years"),
        "claims",
        {"exposure": "years"},
    ),
    "offset": (
        glm("claims ~ x", FAMILIES.Poisson, offset="log_years"),
        "claims",
        {"offset": "log_years"},
    ),
    "quasi": (
        lambda d: smf.glm("claims ~ x", d, family=FAMILIES.Poisson()).fit(scale="X2"),
        "claims",
        {},
    ),
    "gamma": (
        glm("price ~ x", lambda: FAMILIES.Gamma(FAMILIES.links.Log()), var_weights="years"),
        "price",
        {"var_weights": "years"},
    ),
    "two columns": (glm("wins + losses ~ x", FAMILIES.Binomial), "wins", {"trials": "trials"}),
    "proportion": (
        glm("I(wins / trials) ~ x", FAMILIES.Binomial, var_weights="trials"),
        "wins",
        {"trials": "trials"},
    ),
    "frequencies": (glm("claims ~ x", FAMILIES.Poisson, freq_weights="trials"), "claims", {}),
    "logit": (lambda d: smf.logit("won ~ x", d).fit(disp=0), "won", {}),
    "negative binomial": (
        lambda d: smf.negativebinomial("claims ~ x", d, exposure=d.years).fit(disp=0),
        "claims",
        {"exposure": "years"},
    ),
    "nb1": (
        lambda d: sm.NegativeBinomialP.from_formula("claims ~ x", d, p=1).fit(disp=0),
        "claims",
        {},
    ),
    "generalised poisson": (
        lambda d: sm.GeneralizedPoisson.from_formula("claims ~ x", d).fit(disp=0),
        "claims",
        {},
    ),
    "zeros": (
        lambda d: sm.ZeroInflatedPoisson(
            d.visits, sm.add_constant(d[["x"]]), exog_infl=sm.add_constant(d[["years"]])
        ).fit(disp=0, maxiter=200),
        "visits",
        {},
    ),
    "beta": (lambda d: BetaModel.from_formula("share ~ x", d).fit(disp=0), "share", {}),
    "gee": (
        lambda d: smf.gee("y ~ x", "unit", d, cov_struct=sm.cov_struct.Exchangeable()).fit(),
        "y",
        {},
    ),
    "gam": (gam, "y", {}),
    "mixed": (lambda d: smf.mixedlm("y ~ x", d, groups="unit").fit(), "y", {}),
    "components": (
        lambda d: smf.mixedlm(
            "nested ~ x", d, groups="unit", re_formula="1", vc_formula={"kind": "0 + C(kind)"}
        ).fit(),
        "nested",
        {},
    ),
}


def quietly(fit, data):
    with warnings.catch_warnings(action="ignore"):
        return fit(data)


@pytest.fixture
def held(monkeypatch):
    """The out-of-fold forecasts of each call."""
    made, original = [], calibration.CrossValidation.out_of_fold

    def recording(*arguments):
        made.append(original(*arguments))
        return made[-1]

    monkeypatch.setattr(calibration.CrossValidation, "out_of_fold", recording)
    return made


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("name", FITS)
def test_folds_are_forecast_as_statsmodels_own_refits_forecast_them(name, held):
    train, response, inputs = FITS[name]
    splitter = GroupKFold(3) if name == "gee" else KFold(3)
    fit, folds = quietly(train, DATA), list(splitter.split(DATA, groups=DATA["unit"]))
    before = qr.recalibrate(fit, table(seed=1), response, GLOBAL, **inputs).base_dist(DATA).mean()
    model = qr.recalibrate(fit, recalibrator=GLOBAL, cv=folds)
    prediction = held[0].forecast.prediction
    for rows, test in folds:
        refit, y = quietly(train, DATA.iloc[rows]), DATA[response].to_numpy()
        if prediction.own_distribution is None:
            expected = refit.predict(DATA.iloc[test]).to_numpy()
            assert prediction.centre()[test] == pytest.approx(expected, rel=2e-3)
        else:
            expected = qr.predict_dist(refit, DATA.iloc[test], **inputs).cdf(y[test])
            assert prediction.own_distribution[test].cdf(y[test]) == pytest.approx(
                expected, abs=2e-3
            )
    # New rows bring their inputs under the names that the data had, and the fit is as it was.
    assert model.model is fit
    after = model.base_dist(DATA.drop(columns=response)).mean()
    assert after == pytest.approx(before, rel=1e-6 if prediction.own_distribution else 0.05)


@pytest.mark.parametrize("name", ["gee", "two columns", "mixed", "gam"])
def test_the_fit_is_not_changed(name):
    fit = quietly(FITS[name][0], DATA)
    state = vars(getattr(fit.model, "family", fit.model)) | vars(
        getattr(fit.model, "cov_struct", fit.model)
    )
    numbers = {n: v for n, v in state.items() if isinstance(v, float | list | np.ndarray)}
    before = pickle.dumps([fit.params.to_numpy(), numbers])
    qr.recalibrate(fit, recalibrator=GLOBAL)
    assert pickle.dumps([fit.params.to_numpy(), numbers]) == before


def test_a_robust_covariance_is_no_other_model():
    fit = smf.ols("price ~ x", DATA[:40]).fit(cov_type="HC3")
    assert qr.recalibrate(fit, recalibrator=GLOBAL).recalibrator.fitted_.rows == 40


def test_giving_the_rows_in_any_order_changes_nothing():
    data = DATA.drop(columns="unit")
    fit = smf.ols("np.log(price) ~ bs(x, 4) + kind", data).fit()
    alone = qr.recalibrate(fit, recalibrator=GLOBAL).predict_interval(data)
    given = qr.recalibrate(fit, data.sample(frac=1, random_state=0), "price", GLOBAL, cv=5)
    assert given.predict_interval(data).to_numpy() == pytest.approx(alone.to_numpy())


@pytest.mark.parametrize("index", [np.arange(240)[::-1], np.zeros(240, int)])
def test_rows_that_the_fit_dropped_are_left_out(index):
    data = DATA.assign(x=DATA.x.mask(DATA.index % 8 == 0)).set_axis(index)
    model = qr.recalibrate(smf.ols("price ~ x", data).fit(), recalibrator=GLOBAL)
    assert model.recalibrator.fitted_.rows == 210


@pytest.mark.parametrize("name", ["ols", "logit", "mixed", "gee"])
def test_a_level_with_one_row_only_loses_that_row(name, held):
    # The level comes first in order, so it is the reference against which the others are coded.
    data = DATA.assign(kind=DATA.kind.mask(DATA.index == 7, "_rare"))
    fits = {
        "ols": lambda d: smf.ols("y ~ x + kind", d).fit(),
        "logit": lambda d: smf.logit("won ~ x + kind", d).fit(disp=0, method="bfgs", maxiter=200),
        "mixed": lambda d: smf.mixedlm("y ~ x + kind", d, groups="unit").fit(),
        "gee": lambda d: smf.gee("y ~ x + kind", "unit", d).fit(),
    }
    qr.recalibrate(quietly(fits[name], data), recalibrator=GLOBAL)
    assert np.flatnonzero(held[0].weights == 0).tolist() == [7]


def test_the_row_that_keeps_a_fold_of_full_rank_changes_no_forecast(held):
    data = DATA.assign(flag=(DATA.index < 3).astype(float))
    folds = list(KFold(2).split(data))
    qr.recalibrate(smf.ols("y ~ x + flag", data).fit(), recalibrator=GLOBAL, cv=folds)
    expected = qr.predict_dist(smf.ols("y ~ x", data[120:]).fit(), data[3:120]).interval()
    assert np.allclose(held[0].forecast.prediction.own_distribution[3:120].interval(), expected)


def test_a_mixed_model_gets_corrections_for_known_and_for_new_groups():
    rng = np.random.default_rng(0)

    def draw(units, effects):
        x = rng.uniform(0, 1, len(units))
        y = effects[units] + (0.1 + 2 * x) * rng.normal(size=len(units))
        return pd.DataFrame({"unit": units, "x": x, "y": y})

    effects = 0.8 * rng.normal(size=2040)
    fit = smf.mixedlm("y ~ x", draw(np.arange(1200) % 40, effects), groups="unit").fit()
    model = qr.recalibrate(fit)
    for units in (np.arange(2000) % 40, 40 + np.arange(2000)):
        new = draw(units, effects)
        forecast, base = model.predict_dist(new), model.base_dist(new)
        assert qr.coverage(new.y, forecast) == pytest.approx(0.95, abs=0.025)
        assert qr.interval_score(new.y, forecast).mean() < qr.interval_score(new.y, base).mean()


def test_it_saves_loads_and_updates(tmp_path):
    data = DATA.assign(day=np.arange(240))
    model = qr.recalibrate(smf.ols("price ~ x", data[:200]).fit(), time="day")
    qr.save(model, tmp_path / "model.qr")
    loaded = qr.load(tmp_path / "model.qr", model=model.model)
    before = model.predict_interval(data[230:])
    for each in (model, loaded):
        each.update(data[200:230], "price")
    assert loaded.predict_interval(data[230:]).equals(model.predict_interval(data[230:]))
    assert not before.equals(model.predict_interval(data[230:]))


def test_a_fit_is_diagnosed_out_of_fold():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 800)
    data = pd.DataFrame({"x": x, "right": rng.poisson(np.exp(x))})
    data["wide"] = rng.poisson(np.exp(x) * rng.gamma(1, 1, 800))
    right, wide = (smf.poisson(f"{y} ~ x", data).fit(disp=0) for y in ("right", "wide"))
    assert qr.diagnose(right).calibrated is not False
    assert qr.diagnose(wide).calibrated is False
    assert "fitted without it" in qr.diagnose(wide).verdict


def test_a_diagnosis_sees_overfitting_that_the_residuals_hide():
    rng = np.random.default_rng(0)
    X = sm.add_constant(rng.normal(size=(300, 100)))
    fit = sm.GLM(rng.normal(size=300), X).fit()
    assert "too narrow" in qr.diagnose(fit).verdict


@pytest.mark.parametrize("column", ["x", "y"])
def test_data_that_have_changed_are_refused(column):
    data = DATA.copy()
    fit = smf.ols("y ~ x", data).fit()
    data[column] = data[column].round()
    with pytest.raises(ValueError, match="have changed"):
        qr.recalibrate(fit)


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: smf.ols("y ~ x + years", d).fit_regularized(alpha=0.3),
        lambda d: smf.glm("y ~ x + years", d).fit_constrained("x = 0"),
    ],
)
def test_what_a_fit_does_not_record_needs_refit(fit):
    with pytest.raises(ValueError, match=r"cannot be refitted faithfully.*refit="):
        qr.recalibrate(fit(DATA))
    model = qr.recalibrate(fit(DATA), recalibrator=GLOBAL, refit=lambda X, y: fit(X))
    assert model.recalibrator.fitted_.rows == 240


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: qr.recalibrate(fit, DATA, "y"), "pass cv=5"),
        (lambda fit: qr.recalibrate(fit, table(seed=1), "y", cv=5), "not the 240 rows"),
        (lambda fit: qr.recalibrate(fit, DATA[:100], "y", cv=5), "not the 240 rows"),
        (lambda fit: qr.recalibrate(fit, DATA), "X and y go together"),
        (lambda fit: qr.recalibrate(fit, cv=1), "cv must be a whole number"),
        (lambda fit: qr.recalibrate(fit, groups="x", cv=[]), "at least one row"),
        (lambda fit: qr.recalibrate(fit, recalibrator=qr.AutoRecalibrator(True)), "guarantee=True"),
        (lambda fit: qr.diagnose(qr.recalibrate(fit, recalibrator=GLOBAL), DATA, "y"), "calibrat"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(smf.ols("y ~ x", DATA).fit())
