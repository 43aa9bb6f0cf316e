"""Fits that can be written in several ways give the forecast of their plainest form."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from quantrecal.storage import models

# At the power 1, statsmodels' Tweedie deviance takes the log of a zero outcome.
pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.ModelWarning", "ignore::RuntimeWarning:statsmodels"
)

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=900), "g": np.tile(np.arange(30), 30)})
ROWS["n"], ROWS["wave"] = rng.integers(5, 100, 900), np.arange(900) // 100
ROWS["y"] = ROWS.x * (1 + rng.normal(size=30)[ROWS.g]) + rng.normal(0, 2, 30)[ROWS.g]
ROWS["y"] += rng.normal(size=900)
ROWS["wins"] = rng.binomial(ROWS.n, stats.logistic.cdf(ROWS.x))
ROWS["claims"] = rng.poisson(ROWS.n * np.exp(ROWS.x / 2 - 2) * rng.gamma(5, 0.2, 900))
ROWS["amount"] = rng.gamma(5, np.exp(ROWS.x / 3))
ROWS = ROWS.assign(losses=ROWS.n - ROWS.wins, share=ROWS.wins / ROWS.n, rate=ROWS.claims / ROWS.n)
TRAIN, HELD = ROWS[:450], ROWS[450:]
BINOMIAL, POISSON = sm.families.Binomial(), sm.families.Poisson()


def mixed(**keywords):
    return smf.mixedlm("y ~ x", TRAIN, **{"groups": "g", **keywords}).fit()


@pytest.mark.parametrize("groups", ["g", TRAIN.g, "shop " + TRAIN.g.astype(str)])
@pytest.mark.parametrize("re_formula", [None, "~x", "0 + x"])
def test_dropping_missing_rows_keeps_a_mixed_models_groups(groups, re_formula):
    fit = mixed(groups=groups, re_formula=re_formula, missing="drop")
    rows = HELD if isinstance(fit.model.groups[0], np.integer) else HELD.assign(g=groups.array)
    design = {None: [1], "~x": [1, rows.x], "0 + x": [rows.x]}[re_formula]
    effects = np.array([fit.random_effects[label] for label in rows.g])
    expected = fit.predict(rows) + sum(z * u for z, u in zip(design, effects.T, strict=True))
    assert_allclose(qr.predict_dist(fit, rows).mean(), expected)
    model = qr.recalibrate(fit, rows, "y", qr.GlobalRecalibrator())
    assert_allclose(model.base_dist(rows[:1]).mean(), expected[:1])


def test_groups_that_cannot_be_told_from_another_column_are_asked_for():
    fit = mixed(groups=TRAIN.g, missing="drop")
    with pytest.raises(ValueError, match=r"groups is needed.*'g'"):
        qr.predict_dist(fit, HELD[:3])
    found = qr.predict_dist(fit, HELD[:3], groups="g").mean()
    assert_allclose(found, qr.predict_dist(mixed(), HELD[:3]).mean())


WITH_TRIALS = {
    "penalised": lambda: smf.glm("wins + losses ~ x", TRAIN, family=BINOMIAL).fit_regularized(
        alpha=1e-3
    ),
    "ridge of shares": lambda: smf.glm(
        "share ~ x", TRAIN, family=BINOMIAL, var_weights=TRAIN.n
    ).fit_regularized(alpha=1e-3, L1_wt=0),
    "GEE": lambda: smf.gee(
        "share ~ x", "g", TRAIN, family=BINOMIAL, weights=TRAIN.n.to_numpy()
    ).fit(),
}


@pytest.mark.parametrize("name", WITH_TRIALS)
def test_any_binomial_fit_with_trials_counts_successes(name):
    fit = WITH_TRIALS[name]()
    expected = stats.binom(HELD.n, stats.logistic.cdf(np.asarray(fit.params) @ [HELD.x**0, HELD.x]))
    model = qr.recalibrate(fit, HELD, "wins", qr.GlobalRecalibrator(), trials="n")
    assert_allclose(model.base_dist(HELD).cdf(HELD.wins), expected.cdf(HELD.wins))
    with pytest.raises(ValueError, match="trials is needed"):
        qr.recalibrate(fit, HELD, "wins")
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "wins", trials="n")


RATES = {
    "var_weights": lambda: smf.glm("rate ~ x", TRAIN, family=POISSON, var_weights=TRAIN.n).fit(),
    "freq_weights": lambda: smf.glm("rate ~ x", TRAIN, family=POISSON, freq_weights=TRAIN.n).fit(),
    "quotient": lambda: smf.glm(
        "I(claims / n) ~ x", TRAIN, family=POISSON, var_weights=TRAIN.n
    ).fit(),
    "GEE": lambda: smf.gee(
        "rate ~ x", "g", TRAIN, family=POISSON, weights=TRAIN.n.to_numpy()
    ).fit(),
}


@pytest.mark.parametrize("name", RATES)
def test_a_rate_with_its_exposure_as_weights_is_the_count_over_the_exposure(name):
    counts = smf.glm("claims ~ x", TRAIN, family=POISSON, exposure=TRAIN.n).fit()
    expected = stats.poisson.ppf(0.9, counts.predict(HELD, exposure=HELD.n)) / HELD.n
    model = qr.recalibrate(RATES[name](), HELD, "rate", qr.GlobalRecalibrator(), var_weights="n")
    assert_allclose(model.base_dist(HELD).ppf(0.9), expected)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(RATES[name](), TRAIN, "rate", var_weights="n")


@pytest.mark.parametrize(
    ("response", "family", "scale"),
    [
        ("rate", POISSON, "X2"),
        ("rate", sm.families.Tweedie(), None),
        ("rate", sm.families.NegativeBinomial(alpha=0.5), None),
        ("amount", sm.families.Tweedie(var_power=2.5), None),
        ("amount", sm.families.Tweedie(var_power=4), None),
    ],
)
def test_the_forecast_has_the_fits_mean_and_variance(response, family, scale):
    fit = smf.glm(f"{response} ~ x", TRAIN, family=family, var_weights=TRAIN.n).fit(scale=scale)
    dist, mean = qr.predict_dist(fit, HELD, var_weights="n"), fit.predict(HELD).to_numpy()
    assert_allclose([dist.mean(), dist.var()], [mean, fit.scale * family.variance(mean) / HELD.n])


def test_tweedies_default_power_is_a_quasi_poisson():
    fit = smf.glm("claims ~ x", TRAIN, family=sm.families.Tweedie()).fit()
    dist = qr.recalibrate(fit, HELD, "claims", qr.GlobalRecalibrator()).base_dist(HELD)
    assert dist.is_count
    assert_allclose(dist.mean(), fit.predict(HELD))


@pytest.mark.parametrize("family", [POISSON, sm.families.Gaussian()])
def test_an_elastic_nets_refit_is_the_plain_fit_on_its_columns(family):
    model = smf.glm("claims ~ x + n", TRAIN, family=family)
    refit = qr.predict_dist(model.fit_regularized(alpha=0.01, refit=True), HELD)
    assert_allclose(refit.ppf(0.9), qr.predict_dist(model.fit(), HELD).ppf(0.9))


def test_a_formula_may_tame_an_infinite_feature():
    rows = ROWS.assign(ratio=ROWS.amount / ROWS.wave.mod(3))
    fit = smf.ols("y ~ np.arctan(ratio)", rows[:450]).fit()
    model = qr.recalibrate(fit, rows[450:600], "y")
    assert_allclose(model.base_dist(rows[600:]).mean(), fit.predict(rows[600:]))
    assert np.isfinite(model.predict_interval(rows[600:])).all(axis=None)


@pytest.mark.parametrize(
    ("make", "response"),
    [
        (WITH_TRIALS["penalised"], "share"),
        (WITH_TRIALS["GEE"], "share"),
        (RATES["var_weights"], "rate"),
    ],
)
def test_an_old_file_keeps_the_point_prediction_that_it_corrects(make, response):
    fit = make()
    then = qr.recalibrate(fit.predict, HELD, response, qr.GlobalRecalibrator(), family="normal")
    saved = models.describe(then)
    saved["settings"]["conventions"] = 2
    file = io.BytesIO()
    qr.save(models.restore(saved, "old.qr", fit, {}), file)
    assert_allclose(qr.load(file, fit).predict_interval(HELD), then.predict_interval(HELD))


def test_an_old_file_keeps_a_mixed_model_without_its_groups():
    then = qr.recalibrate(mixed(), HELD[["x", "y"]], "y", qr.GlobalRecalibrator())
    saved = models.describe(then)
    saved["settings"]["conventions"] = 2
    now = models.restore(saved, "old.qr", mixed(missing="drop"), {})
    assert_allclose(now.predict_interval(HELD), then.predict_interval(HELD[["x"]]))
