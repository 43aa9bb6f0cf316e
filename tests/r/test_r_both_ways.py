"""One diamonds GLM: fitted in R or statsmodels, and recalibrated from R or Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr
import rbridge
from tests.examples import ROOT, blocks

JOB = """
library(quantrecal)
part <- function(name) ggplot2::diamonds[scan(name, quiet = TRUE), ]
train <- part("train")
# glm's own iteration diverges on these data, and mgcv's Newton steps do not.
formula <- price ~ carat + cut + color + clarity + depth + table + x + y + z
start <- coef(mgcv::gam(formula, Gamma("log"), train, method = "REML"))
fit <- glm(formula, Gamma("log"), train, start = start)
saveRDS(fit, "fit.rds", compress = FALSE)
save_intervals <- function(method, ...) {
  rec <- recalibrate(fit, part("calibration"), method, ...)
  saveRDS(as.data.frame(predict(rec, part("test"), interval = "prediction")), method)
}
save_intervals("auto")
save_intervals("local", fraction = 0.2)
save_intervals("global")
"""
METHODS = {
    "auto": None,
    "local": qr.LocalRecalibrator(fraction=0.2),
    "global": qr.GlobalRecalibrator(),
}
DOCS = ROOT / "docs" / "r.md"


@pytest.fixture(scope="module")
def parts():
    """Some of each part's rows, since the languages agree or not at any size."""
    train, calibration, test = qr.datasets.split_diamonds(0)
    return train[:4000], calibration[:1000], test[:300]


@pytest.fixture(scope="module")
def from_r(parts, rscript, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diamonds")
    for name, rows in zip(("train", "calibration", "test"), parts, strict=True):
        np.savetxt(folder / name, rows.index + 1, fmt="%d")
    rscript(JOB, folder)
    return {name: rbridge.read_rds(folder / name) for name in ("fit.rds", *METHODS)}


def forecast(fit, parts, method):
    _, calibration, test = parts
    summary = (
        qr.recalibrate(fit, calibration, "price", METHODS[method]).predict_dist(test).summary()
    )
    return np.column_stack([summary.mean, summary.lower, summary.upper])


@pytest.mark.parametrize("method", METHODS)
def test_the_same_fit_gives_the_same_numbers_from_either_language(from_r, parts, method):
    assert_allclose(forecast(from_r["fit.rds"], parts, method), from_r[method], rtol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_rs_glm_and_statsmodels_give_the_same_intervals(from_r, parts, method):
    fit = qr.datasets.fit_diamonds_glm(parts[0])
    assert_allclose(forecast(fit, parts, method), from_r[method], rtol=1e-5)


def test_the_manuals_examples_run(rscript, tmp_path, monkeypatch):
    code = [*blocks(ROOT / "README.md", "r"), "rm(list = ls())", *blocks(DOCS, "r")]
    assert rscript("\n".join(code), tmp_path).count("lwr") >= 2
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(DOCS, "python r")
    exec(example, {})
