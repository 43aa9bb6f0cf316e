"""Each package's fit, saved by one R session, and read by another and from Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr
import rbridge
from tests.r.conftest import ROWS

# Each fit and its response. The formulas use a constant and a function of the first session.
FITS = {
    "lm": ("lm(log(amount + knot) ~ hinge(x) + ns(z, 2), train, weights = w^knot)", "amount"),
    "gam": ("mgcv::gam(y ~ s(z, k = 4) + pmax(x, knot), mgcv::scat(), train)", "y"),
    "nls": ("nls(y ~ a + b * hinge(x)^knot, train, list(a = 1, b = 1))", "y"),
    "lmer": ("lme4::lmer(y ~ pmax(x, knot) + hinge(z + 3) + (1 | id), train)", "y"),
    "glmer": ("lme4::glmer(cbind(wins, size - wins) ~ z + (1 | id), train, binomial)", "wins"),
    "glmmTMB": (
        "glmmTMB::glmmTMB(count ~ pmax(x, knot) + (1 | id), train, poisson, ~1, weights = size)",
        "count",
    ),
    "lme": ("nlme::lme(y ~ x + grade, train, ~ 1 | id)", "y"),
    "betareg": ("betareg::betareg(I(amount / 20) ~ hinge(x) | z, train)", "amount"),
    "hurdle": ("pscl::hurdle(count ~ pmax(x, knot) | w, train)", "count"),
    "rq": ("quantreg::rq(y ~ hinge(x), c(0.1, 0.5, 0.9), train)", "y"),
    "ranger": ("ranger::ranger(y ~ x + group, train, num.trees = 5, num.threads = 1)", "y"),
    "parsnip": ("parsnip::fit(parsnip::linear_reg(), y ~ hinge(x) + group, train)", "y"),
    "workflow": (
        "parsnip::fit(workflows::workflow(recipes::recipe(y ~ x + group, train), "
        "parsnip::linear_reg()), train)",
        "y",
    ),
    "rlm": ("MASS::rlm(y ~ hinge(x), train)", "y"),
}
SETTING = """
knot <- 2
hinge <- function(x) pmax(x - knot, 0)
train$id <- 100000L * (train$size + 10L * as.integer(train$group))
new$id <- 100000L * (new$size + 10L * as.integer(new$group) + 50L)
"""
START = 'suppressWarnings(loadNamespace("glmmTMB")); library(quantrecal)'
SAVE = """
library(splines)
fits <- list({fits})
models <- lapply(fits, recalibrate, new, "global")
intervals <- lapply(models, predict, new, interval = "prediction")
saveRDS(list(models = models, new = new, intervals = intervals), "models.rds", compress = FALSE)
saveRDS(new, "new.rds")
for (name in names(fits)) {{
  saveRDS(fits[[name]], paste0(name, ".rds"), compress = FALSE)
  saveRDS(as.data.frame(intervals[[name]]), paste0(name, "_intervals.rds"))
}}
"""
READ = """
options(warn = 1)
library(quantrecal)
knot <- 4
saved <- readRDS("models.rds")
same <- function(model, expected) {
  isTRUE(all.equal(predict(model, saved$new, interval = "prediction"), expected))
}
cat(names(which(mapply(same, saved$models, saved$intervals))))
"""


@pytest.fixture(scope="module")
def folder(rscript, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    fits = ", ".join(f"{name} = {fit}" for name, (fit, _) in FITS.items())
    rscript("\n".join([START, ROWS, SETTING, SAVE.format(fits=fits)]), folder)
    return folder


def test_saved_models_need_nothing_from_the_session_that_made_them(rscript, folder):
    assert rscript(READ, folder).split() == list(FITS)


@pytest.mark.parametrize("name", FITS)
def test_python_gets_the_numbers_that_r_does(r, folder, name):
    r(f'suppressWarnings(loadNamespace("glmmTMB")); loadNamespace("MASS"); {SETTING}')
    fit, new, expected = (
        rbridge.read_rds(folder / f"{file}.rds") for file in (name, "new", f"{name}_intervals")
    )
    model = qr.recalibrate(fit, new, FITS[name][1], qr.GlobalRecalibrator())
    found = np.column_stack([model.predict(new), model.predict_interval(new)])
    assert_allclose(found, expected, rtol=1e-6)
    assert model.labels.get("groups") == ("id" if "| id" in FITS[name][0] else None)


def test_an_r_function_is_a_point_model_of_the_columns_that_it_reads(r, frame):
    new = frame("new").assign(note=None, gap=np.nan)
    model = qr.recalibrate(r("function(rows) 2 * rows$x + (rows$group == 'a')"), new, "y")
    assert "features=['x', 'group']" in repr(model)
    assert_allclose(model.base_dist(new).mean(), 2 * new["x"] + (new["group"] == "a"))


def test_a_mixed_model_that_was_shown_known_groups_forecasts_new_ones(r, frame, tmp_path):
    r("train$y <- train$y + train$size; new$y <- new$y + new$size")
    fit, known = r("fit <- lme4::lmer(y ~ x + (1 | size), train)"), frame("new")
    model = qr.recalibrate(fit, known, "y", qr.GlobalRecalibrator())
    assert_allclose(model.base_dist(known).mean(), r("predict(fit, new)"))
    qr.save(model, tmp_path / "model")
    dist = qr.load(tmp_path / "model", fit).predict_dist(known.assign(size=99))
    assert_allclose(dist.mean(), r("predict(fit, new, re.form = NA)"))
    assert_allclose(dist.var(), r("sum(as.data.frame(lme4::VarCorr(fit))$vcov)")[0], rtol=1e-3)


def test_a_forest_that_has_lost_its_rows_still_knows_them(r, frame):
    forest = r("ranger::ranger(y ~ x + group, identity(train), num.trees = 50, num.threads = 1)")
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(forest, frame("train"), "y")


def test_crossed_effects_need_groups_and_training_rows_are_refused(r, frame):
    fit = r("suppressMessages(lme4::lmer(y ~ x + (1 | group) + (1 | size), train))")
    with pytest.raises(ValueError, match="crossed"):
        qr.recalibrate(fit, frame("new"), "y")
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, frame("train"), "y", groups="size")
