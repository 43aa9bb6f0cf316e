"""Models beyond the plain regressions, against statsmodels' own predictions."""

from functools import cache

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.gam.api import BSplines, CyclicCubicSplines, GLMGam
from statsmodels.othermod.betareg import BetaModel

import quantrecal as qr

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
POISSON = sm.families.Poisson()


def table(seed, groups=40, size=8):
    rng, rows = np.random.default_rng(seed), groups * size
    unit = np.arange(rows) // size
    x, z, e = rng.uniform(0, 1, rows), rng.uniform(1, 3, rows), rng.uniform(0.5, 3, rows)
    effect = rng.normal(size=groups)[unit] + 0.7 * z * rng.normal(size=groups)[unit]
    share, kind = special.expit(x - 1), rng.choice(["a", "b", "c"], rows)
    columns = {
        "unit": [f"{seed}-{each}" for each in unit],
        "y": 20 + 2 * x + np.sin(3 * z) + effect + 0.5 * rng.normal(size=rows),
        "visits": rng.poisson(e * np.exp(1 + x) * rng.gamma(4, 0.25, groups)[unit]),
        "share": rng.beta(9 * z * share, 9 * z * (1 - share)),
    }
    return pd.DataFrame(columns | {"x": x, "z": z, "e": e, "kind": kind}, np.arange(rows)[::-1])


TRAIN, CALIBRATION = table(0), table(1)
NEW = table(2).query("1.05 < z < 2.95")


def splines(values=TRAIN[["z"]]):
    return BSplines(values, df=[6], degree=[3])


def poisson_glm(**keywords):
    return smf.glm("visits ~ x", TRAIN, family=POISSON, exposure=TRAIN.e, **keywords)


FITS = {
    "rlm": lambda: smf.rlm("y ~ x + kind", TRAIN).fit(),
    "mixed": lambda: smf.mixedlm("y ~ x + kind", TRAIN, groups=TRAIN.unit).fit(),
    "slopes": lambda: smf.mixedlm("y ~ x", TRAIN, groups="unit", re_formula="~z").fit(),
    "components": lambda: smf.mixedlm(
        "y ~ x", TRAIN, groups="unit", vc_formula={"a": "0 + kind", "b": "0 + z"}
    ).fit(),
    "gee": lambda: smf.gee("y ~ x", "unit", TRAIN, cov_struct=sm.cov_struct.Exchangeable()).fit(),
    "gee counts": lambda: smf.gee("visits ~ x", "unit", TRAIN, family=POISSON, exposure="e").fit(),
    "gam": lambda: GLMGam.from_formula("y ~ x + kind", TRAIN, smoother=splines()).fit(),
    "cyclic": lambda: GLMGam.from_formula(
        "y ~ 0 + x", TRAIN, smoother=CyclicCubicSplines(TRAIN.z.to_numpy(), df=[5])
    ).fit(),
    "beta": lambda: BetaModel.from_formula("share ~ x", TRAIN, "z + kind").fit(disp=0),
    # These give only a mean.
    "gls": lambda: smf.gls("y ~ x + kind", TRAIN).fit(),
    "lasso": lambda: smf.ols("y ~ x", TRAIN).fit_regularized(alpha=0.01),
    "lasso counts": lambda: poisson_glm().fit_regularized(alpha=0.01),
    "quasi": lambda: poisson_glm().fit(scale="X2"),
    "weighted counts": lambda: poisson_glm(var_weights=TRAIN.z).fit(),
    "fractional": lambda: smf.glm("share ~ x", TRAIN, family=sm.families.Binomial()).fit(),
    "generalised poisson": lambda: sm.GeneralizedPoisson.from_formula(
        "visits ~ x", TRAIN, exposure=TRAIN.e
    ).fit(disp=0),
    "lost precision": lambda: BetaModel.from_formula("share ~ x", TRAIN, "np.log(z)").fit(disp=0),
}


@cache
def fitted(name):
    return FITS[name]()


@pytest.mark.parametrize("name", FITS)
def test_the_base_is_the_fits_own_prediction_before_and_after_saving(name, tmp_path):
    fit = fitted(name)
    y = fit.model.endog_names
    inputs = {"exposure": "e"} if y == "visits" else {}
    own = {"exposure": 1, "offset": np.log(NEW.e)} if inputs else {}
    if isinstance(fit.model, GLMGam):
        own["exog_smooth"] = NEW[["z"]].to_numpy()
    model = qr.recalibrate(fit, CALIBRATION, y, qr.GlobalRecalibrator(), bounds=None, **inputs)
    assert_allclose(model.base_dist(NEW).mean(), fit.predict(NEW, **own), rtol=1e-6)

    qr.save(model, tmp_path / "model")
    untidy = pl.DataFrame(NEW.drop(columns=["unit", y]).iloc[:, ::-1].to_dict("list"))
    loaded = qr.load(tmp_path / "model", model=fit)
    assert_allclose(loaded.predict_interval(untidy), model.predict_interval(NEW))
    assert_allclose(model.predict(NEW[3:4]), model.predict(NEW)[3:4])
    assert len(model.predict(NEW[:0])) == 0
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, y, **inputs)


def test_each_spread_is_the_fits_own():
    assert_allclose(qr.predict_dist(fitted("rlm"), NEW).std(), fitted("rlm").scale)
    assert_allclose(qr.predict_dist(fitted("gee"), NEW).var(), fitted("gee").scale)
    fit = fitted("beta")
    precision = np.column_stack([np.ones(len(NEW)), NEW.kind == "b", NEW.kind == "c", NEW.z])
    variance = fit.predict(NEW, exog_precision=precision, which="var")
    assert_allclose(qr.predict_dist(fit, NEW).var(), variance)
    with pytest.raises(ValueError, match="'kind' has the level 'd'"):
        qr.predict_dist(fit, NEW.assign(kind="d"))


def variance_of_mean(fit):
    """statsmodels' own, for the linear combination of fixed effects that each new row has."""
    design = patsy.dmatrix(fit.model.formula.partition("~")[2], NEW)
    return fit.t_test(design).sd.ravel() ** 2


def test_a_new_group_gets_the_variance_of_the_random_and_fixed_effects():
    fit = fitted("slopes")
    (intercept, both), (_, slope) = np.asarray(fit.cov_re)
    variance = fit.scale + intercept + 2 * both * NEW.z + slope * NEW.z**2 + variance_of_mean(fit)
    assert_allclose(qr.predict_dist(fit, NEW).var(), variance)
    fit = fitted("components")
    variance = fit.scale + fit.vcomp[0] + fit.vcomp[1] * NEW.z**2 + variance_of_mean(fit)
    assert_allclose(qr.predict_dist(fit, NEW).var(), variance)


def test_a_known_group_gets_its_own_effects():
    fit = fitted("slopes")
    dist = qr.predict_dist(fit, TRAIN)
    assert_allclose(dist.mean(), fit.fittedvalues)
    z = np.array([1, TRAIN.z.iloc[0]])
    assert_allclose(dist.var()[0], fit.scale + z @ fit.random_effects_cov["0-0"] @ z)
    unlabelled = TRAIN.drop(columns="unit")
    assert_allclose(qr.predict_dist(fit, unlabelled).mean(), fit.predict(TRAIN))
    assert_allclose(qr.predict_dist(fit, unlabelled, groups=TRAIN.unit).mean(), fit.fittedvalues)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, unlabelled, "y")


def test_calibration_on_known_groups_holds_for_new_ones():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"unit": np.arange(2400) % 100, "x": rng.uniform(0, 1, 2400)})
    rows["y"] = rng.normal(0, 2, 100)[rows.unit] + rng.normal(0, 0.1 + rows.x)
    fit = smf.mixedlm("y ~ x", rows[:1200], groups="unit").fit()
    model = qr.recalibrate(fit, rows[1200:], "y")
    new = pd.DataFrame({"unit": -1, "x": [0.05, 0.5, 0.95]})
    truth = stats.norm(0, np.hypot(2, 0.1 + new.x))
    ends = model.predict_interval(new, 0.9)
    assert_allclose(truth.cdf(ends.upper) - truth.cdf(ends.lower), 0.9, atol=0.06)


@pytest.mark.parametrize(
    "make",
    [
        FITS["mixed"],
        lambda: smf.gee("y ~ x", "unit", TRAIN.assign(x=TRAIN.x.mask(TRAIN.e < 0.6))).fit(),
        lambda: sm.MixedLM(TRAIN.y, sm.add_constant(TRAIN[["x"]]), TRAIN.unit).fit(),
    ],
)
def test_the_fits_groups_are_those_of_calibration(make):
    fit, method = make(), qr.GlobalRecalibrator()
    declared = qr.recalibrate(fit, CALIBRATION, "y", method, groups="unit")
    model = qr.recalibrate(fit, CALIBRATION, "y", method)
    assert model.labels == {"groups": "unit"}
    assert_allclose(model.predict_interval(NEW), declared.predict_interval(NEW))


def test_a_gam_of_arrays_takes_its_smoothed_variables_last():
    linear, new = (sm.add_constant(rows.x.to_numpy()) for rows in (TRAIN, NEW))
    fit = GLMGam(TRAIN.y.to_numpy(), linear, splines(TRAIN.z.to_numpy())).fit()
    dist = qr.predict_dist(fit, np.column_stack([new, NEW.z]))
    assert_allclose(dist.mean(), fit.predict(new, NEW.z))
    with pytest.raises(ValueError, match="2 columns of exog and then"):
        qr.predict_dist(fit, new)
    alone = GLMGam(TRAIN.y, smoother=splines()).fit()
    assert_allclose(qr.predict_dist(alone, NEW).mean(), alone.predict(exog_smooth=NEW.z))


def test_a_spline_is_level_beyond_its_knots():
    far, edge = (qr.predict_dist(fitted("gam"), NEW.assign(z=z)) for z in (9, TRAIN.z.max()))
    assert_allclose(far.mean(), edge.mean())


@pytest.mark.parametrize(
    "make",
    [lambda y: sm.tsa.SARIMAX(y, trend="c").fit(disp=0), lambda y: sm.tsa.AutoReg(y, 1).fit()],
)
def test_the_advice_for_a_time_series_works(make):
    y = np.random.default_rng(0).normal(10, 1, 400)
    fit, rows = make(y[:200]), pd.DataFrame({"day": np.arange(200)})
    with pytest.raises(TypeError, match=r"np.asarray\(fit.forecast\(len\(table\)\)\)"):
        qr.recalibrate(fit, rows, y[200:])
    rows["forecast"] = np.asarray(fit.forecast(len(rows)))
    model = qr.recalibrate("forecast", rows, y[200:], qr.GlobalRecalibrator(), time="day")
    ends = model.predict_interval(rows[-1:].assign(day=200))
    assert_allclose(ends, [[8.04, 11.96]], atol=0.6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: smf.mnlogit("I(visits % 3) ~ x", TRAIN).fit(disp=0),
        lambda: sm.OrdinalGEE(TRAIN.visits % 3, TRAIN[["x"]], np.arange(320) // 8).fit(),
        lambda: sm.ZeroInflatedGeneralizedPoisson(
            TRAIN.visits * (TRAIN.e > 1), sm.add_constant(TRAIN.x), TRAIN[["z"]]
        ).fit(disp=0, maxiter=200),
    ],
)
def test_a_fit_that_predicts_no_mean_from_its_rows_is_refused(make):
    with pytest.raises(TypeError, match="Pass a function of X"):
        qr.recalibrate(make(), CALIBRATION, "y")
