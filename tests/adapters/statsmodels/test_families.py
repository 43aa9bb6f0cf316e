"""Each model's forecast, against statsmodels' own predictions and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from quantrecal.adapters.registry import adapter_for

families, links = sm.families, sm.families.links


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x, z, e = rng.uniform(0, 1, rows), rng.normal(size=rows), rng.uniform(0.5, 3, rows)
    mean, n = np.exp(0.5 + x), rng.integers(1, 12, rows)
    count, s = rng.poisson(e * mean * rng.gamma(2, 0.5, rows)), rng.binomial(n, 0.2 + x / 2)
    kept = rng.random(rows) < stats.logistic.cdf(1 + z)
    columns = {"x": x, "z": z, "e": e, "n": n, "s": s, "f": n - s, "b": s % 2, "count": count}
    return pd.DataFrame(columns | {"y": rng.gamma(8, mean / 8), "zi": count * kept})


TRAIN, NEW = table(500, 0), table(200, 1)


@pytest.mark.parametrize("weighted", [False, True])
def test_least_squares_gives_statsmodels_prediction_interval(weighted):
    small = TRAIN[:12]
    fit = (smf.wls("y ~ x", small, weights=small.e) if weighted else smf.ols("y ~ x", small)).fit()
    weights = NEW.e.to_numpy() if weighted else None
    expected = fit.get_prediction(NEW, weights=weights).conf_int(obs=True, alpha=0.1)
    dist = qr.predict_dist(fit, NEW, var_weights=weights)
    assert isinstance(dist, qr.StudentT)
    assert_allclose(np.transpose(dist.interval(0.9)), expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
@pytest.mark.parametrize(
    ("family", "kind"),
    [
        (families.Gaussian(), "Normal"),
        (families.Gaussian(links.Log()), "Normal"),
        (families.Gamma(), "Gamma"),
        (families.Gamma(links.Log()), "Gamma"),
        (families.Gamma(links.Identity()), "Gamma"),
        (families.InverseGaussian(links.Log()), "InverseGaussian"),
        (families.Tweedie(var_power=1.4), "Tweedie"),
        (families.Tweedie(var_power=2), "Gamma"),
    ],
)
def test_glms_with_a_dispersion(family, kind):
    fit = smf.glm("y ~ x", TRAIN, family=family, var_weights=TRAIN.e, offset=TRAIN.z / 99).fit()
    dist = qr.predict_dist(fit, NEW, var_weights="e", offset=NEW.z / 99)
    mean = fit.predict(NEW, offset=NEW.z / 99)
    assert type(dist).__name__ == kind
    assert_allclose(dist.mean(), mean)
    assert_allclose(dist.var(), fit.scale * family.variance(mean) / NEW.e)


def test_a_constrained_fit():
    fit = smf.glm("count ~ x + z", TRAIN, family=families.Poisson()).fit_constrained("x = 1")
    assert_allclose(qr.predict_dist(fit, NEW).mean(), fit.predict(NEW))


def test_variance_weights_divide_the_scale():
    fit = smf.glm("y ~ x", TRAIN).fit(scale=4.0)
    assert_allclose(qr.predict_dist(fit, NEW[:2], var_weights=[1, 4]).std(), [2, 1])


@pytest.mark.parametrize("family", [families.Poisson(), families.NegativeBinomial(alpha=0.4)])
def test_count_glms(family):
    fit = smf.glm("count ~ x", TRAIN, family=family, exposure=TRAIN.e).fit()
    dist, mean = qr.predict_dist(fit, NEW, exposure="e"), fit.predict(NEW, exposure=NEW.e)
    assert_allclose(dist.logpdf(NEW["count"]), family.loglike_obs(NEW["count"], mean))


@pytest.mark.parametrize("link", [links.Logit(), links.CLogLog()])
@pytest.mark.parametrize(
    ("formula", "weights"),
    [("s + f ~ x", None), ("I(s / n) ~ x", "var_weights"), ("I(s / n) ~ x", "freq_weights")],
)
def test_binomial_glms_count_successes(formula, weights, link):
    keywords = {weights: TRAIN.n} if weights else {}
    fit = smf.glm(formula, TRAIN, family=families.Binomial(link), **keywords).fit()
    dist = qr.predict_dist(fit, NEW, trials="n")
    assert_allclose(dist.cdf(NEW.s), stats.binom.cdf(NEW.s, NEW.n, fit.predict(NEW)))
    with pytest.raises(ValueError, match="trials is needed"):
        qr.predict_dist(fit, NEW)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "s", trials="n")


def test_binary_outcomes_are_one_trial():
    glm = smf.glm("b ~ x", TRAIN, family=families.Binomial())
    weighted = smf.glm("b ~ x", TRAIN, family=families.Binomial(), var_weights=TRAIN.e)
    for model in (glm, weighted, smf.logit("b ~ x", TRAIN), smf.probit("b ~ x", TRAIN)):
        fit = model.fit(disp=False)
        assert_allclose(qr.predict_dist(fit, NEW).sf(0), fit.predict(NEW))
        with pytest.raises(ValueError, match="trained on"):
            qr.recalibrate(fit, TRAIN, "b")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (sm.Poisson, {}),
        (sm.NegativeBinomial, {"loglike_method": "nb1"}),
        (sm.NegativeBinomial, {"loglike_method": "nb2"}),
        (sm.NegativeBinomial, {"loglike_method": "geometric"}),
        (sm.NegativeBinomialP, {"p": 1}),
        (sm.NegativeBinomialP, {"p": 1.5}),
        (sm.ZeroInflatedPoisson, {"inflation": "probit"}),
        (sm.ZeroInflatedNegativeBinomialP, {"p": 1}),
        (sm.ZeroInflatedNegativeBinomialP, {"p": 2}),
    ],
)
def test_discrete_models_reproduce_their_likelihood(kind, options):
    def model(rows):
        return kind.from_formula("zi ~ x", rows, exposure=rows.e, offset=rows.z / 9, **options)

    fit = model(TRAIN).fit(disp=False, maxiter=500)
    dist = qr.predict_dist(fit, NEW, exposure="e", offset=NEW.z / 9)
    oracle = model(NEW)
    oracle._transparams = False  # Before a fit, NegativeBinomial expects the log of alpha.
    assert dist.logpdf(NEW.zi).sum() == pytest.approx(oracle.loglike(fit.params.to_numpy()))
    with pytest.raises(ValueError, match="exposure is needed"):
        qr.predict_dist(fit, NEW, offset=0)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "zi", exposure="e", offset=TRAIN.z / 9)


def test_the_zeros_own_covariates_are_found_by_name_or_in_the_first_matrix():
    def model(rows, zeros):
        return sm.ZeroInflatedPoisson.from_formula("zi ~ x", rows, exog_infl=zeros(rows))

    for zeros, features in (
        (lambda rows: sm.add_constant(rows[["z", "x"]]), ["x", "z"]),
        (lambda rows: sm.add_constant(rows.x.to_numpy()), ["x"]),
    ):
        fit = model(TRAIN, zeros).fit(disp=False, maxiter=500)
        forecast = adapter_for(fit).forecast(NEW)
        assert_allclose(
            forecast.base.logpdf(NEW.zi), model(NEW, zeros).loglikeobs(fit.params.values)
        )
        assert list(forecast.features) == features
    unnamed = model(TRAIN, lambda rows: sm.add_constant(2 * rows.z.to_numpy())).fit(disp=False)
    with pytest.raises(ValueError, match="exog_infl as a data frame"):
        qr.predict_dist(unnamed, NEW)


@pytest.mark.parametrize(
    ("side", "undo"),
    [
        ("np.log(y)", np.exp),
        ("I(np.log(Q('y')))", np.exp),
        ("np.log10(y)", lambda t: 10**t),
        ("np.log1p(y)", np.expm1),
        ("np.log2(y + 0.5)", lambda t: 2**t - 0.5),
    ],
)
def test_a_log_response_is_predicted_on_its_own_scale(side, undo):
    fit = smf.ols(f"{side} ~ x", TRAIN).fit()
    prediction = fit.get_prediction(NEW)
    expected = undo(prediction.predicted_mean + stats.norm.ppf(0.9) * prediction.se_obs)
    dist = qr.predict_dist(fit, NEW)
    assert_allclose(dist.ppf(0.9), expected)
    assert isinstance(dist, qr.LogNormal) == (side not in ("np.log1p(y)", "np.log2(y + 0.5)"))
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "y")


@pytest.mark.parametrize(("side", "offset"), [("np.sqrt(y)", 0), ("np.sqrt(3 + y)", 3)])
def test_a_root_response_is_predicted_on_its_own_scale(side, offset):
    fit = smf.ols(f"{side} ~ x", TRAIN).fit()
    prediction = fit.get_prediction(NEW)
    root = prediction.predicted_mean + stats.norm.ppf(0.9) * prediction.se_obs
    assert_allclose(qr.predict_dist(fit, NEW).ppf(0.9), root**2 - offset)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "y")


@pytest.mark.parametrize(
    ("side", "inverse"), [("I(y / 100)", lambda t: 100 * t), ("I(1 / y)", np.reciprocal)]
)
def test_arithmetic_on_the_response_is_undone(side, inverse):
    fit = smf.ols(f"{side} ~ x", TRAIN).fit()
    assert_allclose(qr.predict_dist(fit, NEW).ppf(0.5), inverse(fit.predict(NEW)))
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fit, TRAIN, "y")


def test_a_falling_transform_swaps_the_quantiles():
    fits = [smf.quantreg("I(-y) ~ x", TRAIN).fit(q) for q in (0.1, 0.5, 0.8)]
    assert_allclose(qr.predict_dist(fits, NEW).ppf(0.2), -fits[2].predict(NEW))


@pytest.mark.parametrize("side", ["np.tanh(y)", "np.log(y / e)", "I(y - y.mean())"])
def test_other_transforms_are_refused(side):
    with pytest.raises(ValueError, match="not recognised"):
        qr.predict_dist(smf.ols(f"{side} ~ x", TRAIN).fit(), NEW)


def test_quantile_fits_are_quantiles_and_not_least_squares():
    fits = [smf.quantreg("np.log(y) ~ x", TRAIN).fit(q) for q in (0.1, 0.5, 0.9)]
    expected = np.exp([fit.predict(NEW) for fit in fits]).T
    assert_allclose(qr.predict_dist(fits, NEW).quantiles([0.1, 0.5, 0.9]), expected)
    with pytest.raises(ValueError, match=r"dispersion|quantile"):
        qr.predict_dist(fits[0], NEW)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(fits, TRAIN, "y")


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: smf.ols("y ~ x", TRAIN), TypeError, "not fitted"),
        (lambda: smf.ols("y ~ x", TRAIN[:2]).fit(), ValueError, "degrees of freedom"),
        (lambda: smf.poisson("count ~ x", TRAIN).fit(maxiter=1, disp=0), ValueError, "converge"),
        (lambda: glm("count", families.Poisson()).fit(maxiter=1), ValueError, "converge"),
        (
            lambda: glm("count", families.Poisson()).fit(
                method="bfgs", maxiter=1, max_start_irls=0, disp=0
            ),
            ValueError,
            "converge",
        ),
        (lambda: glm("np.log1p(y)", families.Gamma(links.Log())).fit(), ValueError, "Gaussian"),
        (lambda: glm("I(b > 0)", families.Binomial()).fit(), ValueError, "0 and 1"),
        (lambda: glm("y", None, offset=TRAIN.z).fit(), ValueError, "offset is needed"),
        (lambda: smf.wls("y ~ x", TRAIN, weights=TRAIN.e).fit(), ValueError, "var_weights is need"),
    ],
)
def test_fits_that_cannot_be_read(make, error, message):
    fit = make()
    with pytest.raises(error, match=message):
        qr.predict_dist(fit, NEW)


def glm(response, family, **keywords):
    return smf.glm(f"{response} ~ x", TRAIN, family=family, **keywords)


def test_a_fit_without_its_data_is_refused():
    fit = glm("y", None, offset=TRAIN.z).fit()
    fit.remove_data()
    with pytest.raises(ValueError, match="remove_data"):
        qr.predict_dist(fit, NEW)


def test_row_inputs_are_checked():
    fit = glm("count", families.Poisson(), exposure=TRAIN.e).fit()
    with pytest.raises(ValueError, match="exposure must be positive, but row 1 has -1"):
        qr.predict_dist(fit, NEW[:2], exposure=[1, -1])
    with pytest.raises(TypeError, match="trials is not an input"):
        qr.predict_dist(fit, NEW, exposure="e", trials="n")


def test_a_mean_outside_the_familys_range_names_its_row():
    with pytest.warns(sm.tools.sm_exceptions.DomainWarning):
        fit = glm("y", families.Gamma(links.Identity())).fit()
    with pytest.raises(ValueError, match="mean must be positive, but row 1"):
        qr.predict_dist(fit, pd.DataFrame({"x": [0, -9]}))
