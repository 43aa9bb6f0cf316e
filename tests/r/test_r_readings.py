"""R's mixed models and rates from Python, and the files that read them as version 0.2.0 did."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from tests.r.conftest import PACKAGE

SAVED = PACKAGE / "tests" / "testthat" / "readings_0.2.0"
GLOBAL = qr.GlobalRecalibrator()
WITH_EFFECTS = """
train$id <- factor(1:30); new$id <- factor(1:20)
effects <- rnorm(30, sd = 1.5)
train$count <- rpois(300, exp(2 + effects[train$id]))
new$count <- rpois(200, exp(2 + effects[new$id]))
"""


@pytest.mark.parametrize(
    ("fit", "parameters"),
    [
        (
            "lme4::glmer(count ~ (1 | id), train, poisson)",
            "c(lme4::fixef(fit), sqrt(lme4::VarCorr(fit)$id))",
        ),
        (
            'mgcv::gam(count ~ s(id, bs = "re"), poisson, train, method = "REML")',
            "capture.output(sd <- mgcv::gam.vcomp(fit)); c(coef(fit)[[1]], sd[[1]])",
        ),
    ],
)
def test_a_new_groups_counts_are_poisson_lognormal(r, frame, tmp_path, fit, parameters):
    fit = r(f"{WITH_EFFECTS}; fit <- {fit}")
    intercept, sd = r(parameters)
    means = np.exp(intercept + sd * stats.norm.ppf(np.linspace(0, 1, 20_001)[1:-1]))
    counts = np.array([0, 3, 10, 100])
    expected = stats.poisson.cdf(counts[:, None], means).mean(axis=1)
    known = frame("new")
    qr.save(qr.recalibrate(fit, known, "count", GLOBAL), tmp_path / "model")
    model = qr.load(tmp_path / "model", fit)
    for rows in (known[:4].assign(id="other"), known[:4].drop(columns="id")):
        assert_allclose(qr.predict_dist(fit, rows).cdf(counts), expected, atol=1e-3)
        assert_allclose(model.predict_dist(rows).cdf(counts), expected, atol=1e-3)


@pytest.mark.parametrize("wrap", [lambda fit: fit, lambda fit: [fit, fit]])
def test_known_groups_keep_their_effects_after_calibration_on_new_ones(r, frame, wrap):
    fit = r(f"{WITH_EFFECTS}; fit <- lme4::lmer(count ~ (1 | id), train)")
    known = frame("new")
    others = known.assign(id=known["id"].astype(str) + "b")
    model = qr.recalibrate(wrap(fit), others, "count", GLOBAL, groups="id", bounds=None)
    assert_allclose(model.base_dist(known).mean(), r("predict(fit, new)"))


def test_a_rate_is_the_offset_form_over_its_exposure(r, frame):
    rates = r("glm(count / w ~ x, quasipoisson, train, weights = w)")
    counts = r("glm(count ~ x + offset(log(w)), quasipoisson, train)")
    new = frame("new")
    expected = qr.predict_dist(counts, new).interval(0.9) / new["w"].to_numpy()
    model = qr.recalibrate(rates, new, new["count"] / new["w"], GLOBAL)
    assert_allclose(model.base_dist(new).interval(0.9), expected)


def test_a_weighted_gamm_needs_its_weights(r, frame):
    fit, new = r("fit <- mgcv::gamm(y ~ s(x), data = train, weights = w)"), frame("new")
    with pytest.raises(ValueError, match="Pass var_weights"):
        qr.predict_dist(fit, new)
    assert_allclose(qr.predict_dist(fit, new, var_weights="w").var(), r("fit$lme$sigma^2 / new$w"))


def test_a_survival_fit_needs_the_events(r, frame):
    fit = r("fit <- survival::survreg(survival::Surv(amount, w > 1) ~ x, train)")
    with pytest.raises(ValueError, match="event is needed"):
        qr.recalibrate(fit, frame("new"), "amount")
    model = qr.recalibrate(
        fit, frame("new"), "amount", qr.GlobalRecalibrator(), event=frame("new")["w"] > 1
    )
    assert_allclose(
        model.base_dist(frame("new")).ppf(0.3), r("predict(fit, new, 'quantile', p = 0.3)")
    )


@pytest.mark.parametrize("name", ["poisson", "binomial", "smooth", "gamm"])
def test_a_saved_file_is_read_as_it_was_when_it_was_saved(r, frame, name):
    fit = r(f'saved <- readRDS("{(SAVED / name).as_posix()}.rds"); saved$fit')
    model = qr.load(SAVED / f"{name}.qr", fit)
    found = model.predict_dist(frame("saved$new")).quantiles([0.1, 0.5, 0.9])
    assert_allclose(found, np.load(SAVED / "quantiles.npz")[name], rtol=1e-6)
