import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr

MEAN = 'mu <- predict(fit, new, type = "response"); phi <- summary(fit)$dispersion'
LINEAR = "m <- predict(fit, new, se.fit = TRUE); s <- sqrt(m$se.fit^2 + sigma(fit)^2 / {w})"
# A fit, its response, and the name and arguments of R's own p and q functions for it.
FAMILIES = {
    "gaussian": (
        "glm(y ~ splines::bs(x, 4, Boundary.knots = c(1, 5)) + grade, data = train, weights = w)",
        "y",
        "norm(., mu, sqrt(phi / new$w))",
    ),
    "Gamma": (
        'glm(amount ~ poly(x, 2) * group, Gamma("log"), train, weights = w)',
        "amount",
        "gamma(., new$w / phi, scale = mu * phi / new$w)",
    ),
    "poisson": ("glm(count ~ x + offset(log(w)), poisson, train)", "count", "pois(., mu)"),
    "offset=": ("glm(count ~ x, poisson, train, offset = log(w))", "count", "pois(., mu)"),
    "quasipoisson": (
        "glm(count ~ x, quasipoisson, train)",
        "count",
        "nbinom(., mu / (phi - 1), mu = mu)",
    ),
    "cbind": (
        "glm(cbind(wins, size - wins) ~ x, binomial, train)",
        "wins",
        "binom(., new$size, mu)",
    ),
    "proportion": (
        'glm(wins / size ~ x, binomial("probit"), train, weights = size)',
        "wins",
        "binom(., new$size, mu)",
    ),
    "binary": ("glm(wins > 3 ~ x, binomial, train, weights = size)", "wins > 3", "binom(., 1, mu)"),
    "glm.nb": (
        "MASS::glm.nb(count ~ x * grade + offset(log(w)), train)",
        "count",
        "nbinom(., fit$theta, mu = mu)",
    ),
    "gam": (
        'mgcv::gam(amount ~ s(x, by = group) + group, Gamma("log"), train)',
        "amount",
        "gamma(., 1 / phi, scale = mu * phi)",
    ),
    "gam nb": (
        "mgcv::gam(count ~ s(x), mgcv::nb(), train)",
        "count",
        "nbinom(., fit$family$getTheta(TRUE), mu = mu)",
    ),
    "gam offset=": (
        "mgcv::gam(count ~ s(x), poisson, train, offset = log(w))",
        "count",
        "pois(., mu * new$w)",
    ),
}


def assert_same_distribution(r, dist, y, cdf, quantile):
    assert_allclose(dist.cdf(np.array(r(y), dtype=float)), r(cdf.replace("AT", y)), rtol=1e-8)
    for p in (0.001, 0.3, 0.975):
        assert_allclose(dist.ppf(p), r(quantile.replace("AT", str(p))), rtol=1e-8)


@pytest.mark.parametrize(("fit", "y", "family"), FAMILIES.values(), ids=FAMILIES)
def test_each_family_matches_rs_own_functions(r, frame, fit, y, family):
    r(f"fit <- {fit}; {MEAN}")
    dist = qr.predict_dist(r("fit"), frame("new"))
    family = family.replace("(.,", "(AT,")
    assert_same_distribution(r, dist, f"as.numeric(new${y})", f"p{family}", f"q{family}")
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(r("fit"), frame("train"), np.array(r(f"as.numeric(train${y})")))


def test_lm_is_students_t(r, frame):
    r("fit <- lm(y ~ splines::ns(x, 3) + group:z, train, weights = 1 / w, offset = z)")
    r(LINEAR.format(w="(1 / new$w)"))
    dist = qr.predict_dist(r("fit"), frame("new"))
    cdf, quantile = "pt((AT - m$fit) / s, m$df)", "m$fit + s * qt(AT, m$df)"
    assert_same_distribution(r, dist, "new$y", cdf, quantile)


@pytest.mark.parametrize(("log", "unit"), [("log", "1"), ("log2", "log(2)"), ("log10", "log(10)")])
def test_a_log_response_is_lognormal(r, frame, log, unit):
    r(f"fit <- lm({log}(amount) ~ x, train); {LINEAR.format(w=1)}")
    dist = qr.predict_dist(r("fit"), frame("new"))
    assert isinstance(dist, qr.LogNormal)
    family = f"lnorm(AT, m$fit * {unit}, s * {unit})"
    assert_same_distribution(r, dist, "new$amount", f"p{family}", f"q{family}")


@pytest.mark.parametrize(
    ("response", "inverse"),
    [("log1p(count)", np.expm1), ("log(count + 1)", np.expm1), ("sqrt(count)", np.square)],
)
def test_other_transforms_are_undone(r, frame, response, inverse):
    fit = r(f"fit <- lm({response} ~ x, train)")
    median = qr.predict_dist(fit, frame("new")).ppf(0.5)
    assert_allclose(median, inverse(r("predict(fit, new)")), rtol=1e-8)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, frame("train"), "count")


def test_inverse_gaussian_matches_its_formula_in_r(r, frame):
    r(f'fit <- glm(amount ~ x, inverse.gaussian("log"), train); {MEAN}')
    cdf = r("""function(y) pnorm((y / mu - 1) / sqrt(phi * y)) +
        exp(2 / (phi * mu)) * pnorm(-(y / mu + 1) / sqrt(phi * y))""")
    dist = qr.predict_dist(r("fit"), frame("new"))
    assert_allclose(dist.cdf(r("new$amount")), cdf(r("new$amount")), rtol=1e-8)
    assert_allclose(cdf(r("unlist")(dist.ppf(0.9).tolist())), 0.9, rtol=1e-8)


def test_tweedie_matches_mgcvs_density(r, frame):
    r(f"library(mgcv); fit <- gam(loss ~ x, tw(), train); {MEAN}; detach('package:mgcv')")
    expected = r("mgcv::ldTweedie(new$loss, mu, fit$family$getTheta(TRUE), phi)[, 1]")
    dist = qr.predict_dist(r("fit"), frame("new"))
    assert_allclose(dist.logpdf(r("new$loss")), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ("glm(wins / size ~ x, quasibinomial, train)", "'quasibinomial' has no distribution"),
        ("glm(y ~ x, quasi, train)", "'quasi' has no distribution"),
        ("glm(count ~ x, poisson, train, control = list(maxit = 1))", "did not converge"),
        ("MASS::glm.nb(wins ~ x + log(size), train)", "did not converge"),
        ("lm(sin(y) ~ x, train)", "not recognised"),
        ("lm(y ~ I(x - mean(x)), train)", "depends on the other rows"),
        ("lm(y ~ x, train, weights = w / sum(w))", "depends on the other rows"),
        ("lm(cbind(y, z) ~ x, train)", "reads 2 columns"),
        ("MASS::rlm(y ~ x, train)", "dispersion is needed"),
        ("lm(y ~ x, train, weights = train$w)", "pass var_weights"),
        ("do.call(lm, list(y ~ x, train, weights = train$w))", "pass var_weights"),
    ],
)
def test_fits_without_a_trustworthy_distribution_are_refused(r, frame, fit, message):
    with pytest.raises(ValueError, match=message):
        qr.predict_dist(r(f"suppressWarnings({fit})"), frame("new"))


def test_row_inputs_replace_the_fits_own(r, frame):
    new = frame("new")
    weighted = r("glm(y ~ x, data = train, weights = train$w)")
    sd = qr.predict_dist(weighted, new.iloc[[0, 0]], var_weights=[1, 4]).std()
    assert_allclose(sd[0], 2 * sd[1])
    rates = r("glm(count ~ x, poisson, train, offset = log(w))")
    doubled = qr.predict_dist(rates, new.drop(columns="w"), exposure=2 * new["w"])
    assert_allclose(doubled.mean(), 2 * qr.predict_dist(rates, new).mean())
    with pytest.raises(ValueError, match="trials is not an input"):
        qr.predict_dist(rates, new, trials=3)


@pytest.mark.parametrize("fit", ["lm(y ~ group, train)", "mgcv::gam(y ~ group, data=train)"])
def test_an_unseen_level_is_named(r, fit):
    with pytest.raises(ValueError, match="'group' has the new level 'zebra'"):
        qr.predict_dist(r(fit), pd.DataFrame({"group": ["a", "zebra"]}))


@pytest.mark.parametrize("stray", ["new$z", "2"])
@pytest.mark.parametrize("term", ["z", "I(x * z)", "offset(z)"])
@pytest.mark.parametrize("keep", ["", "rm(train)"])
def test_a_missing_column_is_not_taken_from_the_workspace(r, frame, term, stray, keep):
    r(f"fit <- lm(y ~ x + {term}, train); z <- {stray}; {keep}")
    with pytest.raises(ValueError, match="missing the column 'z'"):
        qr.predict_dist(r("fit"), frame("new").drop(columns="z"))


def test_weights_that_read_the_outcome_are_refused_unless_others_are_passed(r, frame):
    fit, new = r("fit <- lm(amount ~ x, train, weights = 1 / amount^2)"), frame("new")
    with pytest.raises(ValueError, match=r"reads the outcome.* Pass var_weights"):
        qr.recalibrate(fit, new, "amount")
    found = qr.predict_dist(fit, new.drop(columns="amount"), var_weights="w").interval(0.95)
    expected = r('predict(fit, new, interval = "prediction", weights = new$w)[, -1]')
    assert_allclose(np.column_stack(found), expected)


def test_settings_in_a_formula_are_not_columns(r, frame):
    r("k <- 3; fit <- lm(y ~ poly(x, k) + sin(pi * z), train)")
    assert_allclose(qr.predict_dist(r("fit"), frame("new")).mean(), r("predict(fit, new)"))


def test_column_names_stay_names(r, frame):
    name = "x`); stop('run') #"
    r("assign")("name", name, envir=r("globalenv()"))
    r('fit <- lm(y ~ ., setNames(train[c("y", "x")], c("y", name)))')
    new = frame("new").rename(columns={"x": name})
    expected = r("predict(lm(y ~ x, train), new)")
    assert_allclose(qr.predict_dist(r("fit"), new).mean(), expected)


def test_frames_as_users_have_them_give_the_clean_result(r, frame):
    fit, clean = r("lm(y ~ x + group + grade + factor(size), train)"), frame("new")
    local = qr.LocalRecalibrator(fraction=0.3)
    expected = qr.recalibrate(fit, clean, "y", local).predict_interval(clean).to_numpy()
    untidy = clean.iloc[:, ::-1].astype({"group": str, "grade": str, "size": "Float64"})
    untidy = untidy.set_axis(clean.index[::-1] // 2).assign(notes=None)
    for rows in (untidy, pl.DataFrame(untidy.drop(columns="notes").to_dict("list"))):
        found = qr.recalibrate(fit, rows, "y", local).predict_interval(rows)
        assert_allclose(found.to_numpy(), expected)
    with pytest.raises(ValueError, match="'x' has a missing value in row 3"):
        qr.predict_dist(fit, clean.assign(x=clean["x"].mask(clean.index == 3)))
    with pytest.raises(TypeError, match="'x' holds durations"):
        qr.predict_dist(fit, clean.assign(x=np.ones(len(clean), "m8[s]")))
    with pytest.raises(TypeError, match="must be a data frame"):
        qr.predict_dist(fit, np.ones((3, 4)))


def test_dates_flags_and_an_intercept_alone_predict_as_in_r(r, frame):
    r('dated <- function(rows) transform(rows, day = as.Date("2020-01-01") + size, up = z > 0)')
    for formula in ("y ~ day + up", "y ~ as.numeric(day)", "y ~ 1"):
        fit = r(f"fit <- lm({formula}, dated(train))")
        found = qr.predict_dist(fit, frame("dated(new)")).mean()
        assert_allclose(found, r("predict(fit, dated(new))"))


def test_rs_warnings_are_pythons(r):
    with pytest.warns(UserWarning, match="beyond boundary knots"):
        qr.predict_dist(r("lm(y ~ splines::bs(x), train)"), pd.DataFrame({"x": [9.0]}))


def test_the_callers_converters_and_workspace_are_left_alone(r, frame):
    from rpy2.robjects import conversion, default_converter, pandas2ri

    fit, new = r("fit <- glm(count ~ x, poisson, train, offset = log(w))"), frame("new")
    r("before <- deparse(fit); names <- c(ls(), 'names')")
    outside = qr.predict_dist(fit, new).mean()
    assert conversion.get_conversion() is default_converter
    with (default_converter + pandas2ri.converter).context():
        assert_allclose(qr.predict_dist(fit, new).mean(), outside)
        converted = r("fit")
    assert r("identical(before, deparse(fit)) && setequal(names, ls())")[0]
    with pytest.raises(TypeError, match="outside the pandas"):
        qr.predict_dist(converted, new)


def test_a_recalibrated_r_fit_saves_and_pickles(r, frame, tmp_path):
    fit, new = r("lm(y ~ x + group, train)"), frame("new")
    model = qr.recalibrate(fit, new, "y", qr.LocalRecalibrator())
    qr.save(model, tmp_path / "model")
    for copy in (qr.load(tmp_path / "model", fit), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.predict_interval(new), model.predict_interval(new))


READ = """
import quantrecal as qr, rbridge
for name in ("spline", "gam"):
    print(*qr.predict_dist(rbridge.read_rds(f"{name}.rds"), {"x": [2.0]}).mean())
"""


def test_a_colleagues_file_works_where_its_packages_are_not_attached(rscript, tmp_path):
    code = """
    library(splines); suppressMessages(library(mgcv))
    rows <- data.frame(x = cars$speed / 5, y = cars$dist)
    saveRDS(spline <- lm(y ~ ns(x, 3), rows), "spline.rds")
    saveRDS(smooth <- gam(y ~ s(x), data = rows), "gam.rds")
    cat(sprintf("%.15g", sapply(list(spline, smooth), predict, data.frame(x = 2))))
    """
    expected = rscript(code, tmp_path)
    found = subprocess.check_output([sys.executable, "-c", READ], cwd=tmp_path, text=True)
    assert_allclose(np.float64(found.split()), np.float64(expected.split()), rtol=1e-10)


def test_several_threads_can_predict_at_once(r, frame):
    fit, new = r('glm(amount ~ poly(x, 2) + group, Gamma("log"), train)'), frame("new")
    model = qr.recalibrate(fit, new, "amount", qr.GlobalRecalibrator())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, [new] * 100))
    assert_allclose(results, np.tile(model.predict(new), (100, 1)))
