import pickle
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from scipy.special import expit
from sklearn.linear_model import BayesianRidge, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor

import quantrecal as qr

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": rng.random(1200), "years": rng.uniform(0.1, 6, 1200)})
TABLE["log_years"] = np.log(TABLE["years"])
TABLE["claims"] = rng.poisson(np.exp(TABLE["age"]) * TABLE["years"])
TABLE["level"] = 50 + 5 * TABLE["age"] + TABLE["years"] + rng.normal(size=1200)
TRAIN, HELD = TABLE[:800], TABLE[800:]
X, NEW, RATE = TRAIN[["age"]], HELD[["age"]], TRAIN["claims"] / TRAIN["years"]
BY_NAME = [{"exposure": "years"}, {"offset": "log_years"}]


def calibrate(model, y="claims", X=HELD, **keywords):
    return qr.recalibrate(model, X, HELD[y], qr.GlobalRecalibrator(), **keywords)


def means(recalibrated, X=HELD, **inputs):
    return recalibrated.base_dist(X, **inputs).mean()


def xgb(**params):
    params = {"objective": "count:poisson", "n_estimators": 30, "max_depth": 2} | params
    return xgboost.XGBRegressor(**params, n_jobs=1)


def lgbm(objective, leaves=4):
    return lightgbm.LGBMRegressor(objective=objective, num_leaves=leaves, verbose=-1, n_jobs=1)


def lightgbm_margin():
    model = lgbm("poisson").fit(X, TRAIN["claims"], init_score=TRAIN["log_years"])
    return model, np.exp(model.predict(NEW, raw_score=True) + HELD["log_years"])


def xgboost_margin(**params):
    model = xgb(**params).fit(X, TRAIN["claims"], base_margin=TRAIN["log_years"])
    return model, model.predict(NEW, base_margin=HELD["log_years"])


def xgboost_file():
    model, own = xgboost_margin(subsample=0.7)
    return xgboost.Booster(model_file=model.get_booster().save_raw()), own


def catboost_margin():
    model = catboost.CatBoostRegressor(
        20, 0.05, 2, loss_function="Poisson", verbose=0, allow_writing_files=False, thread_count=1
    ).fit(X, TRAIN["claims"], baseline=TRAIN["log_years"].to_numpy())
    return model, model.predict(catboost.Pool(NEW, baseline=HELD["log_years"].to_numpy()))


def on_rate(model):
    model.fit(X, RATE, sample_weight=TRAIN["years"])
    return model, model.predict(NEW) * HELD["years"]


MODELS = {
    "lightgbm margin": lightgbm_margin,
    "lightgbm rate": lambda: on_rate(lgbm("poisson")),
    "xgboost margin": xgboost_margin,
    "xgboost margin, own base score": lambda: xgboost_margin(base_score=0.5),
    "xgboost margin, from a file": xgboost_file,
    "xgboost rate": lambda: on_rate(xgb()),
    "xgboost rate, sampled": lambda: on_rate(xgb(subsample=0.5)),
    "xgboost rate, own base score": lambda: on_rate(xgb(base_score=0.3)),
    "xgboost rate, squared error": lambda: on_rate(xgb(objective="reg:squarederror")),
    "catboost margin": catboost_margin,
    "glm": lambda: on_rate(PoissonRegressor(alpha=0)),
    "ridge": lambda: on_rate(Ridge()),
    "function": lambda: (lambda X: np.exp(X["age"]), np.exp(HELD["age"]) * HELD["years"]),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_rate_or_a_margin_gives_the_models_own_total(kind, tmp_path):
    model, own = MODELS[kind]()
    for given in BY_NAME:
        qr.save(calibrate(model, **given), tmp_path / "model.qr")
        loaded = qr.load(tmp_path / "model.qr", model=model)
        assert means(loaded) == pytest.approx(np.asarray(own), rel=1e-5)
        assert means(loaded, pl.from_pandas(HELD[:1])) == pytest.approx(np.asarray(own)[:1], 1e-5)


def test_xgboost_tells_a_rate_from_a_margin_where_a_few_outcomes_cannot():
    """The base score is near 1 either way, and the outcomes favour the other reading."""
    few = HELD[:20]
    rate = xgb().fit(X, RATE / 1.5, sample_weight=TRAIN["years"])
    margin = xgb().fit(X, TRAIN["claims"] / 4.5, base_margin=TRAIN["log_years"])
    totals = rate.predict(few[["age"]]) * few["years"].to_numpy()
    others = margin.predict(few[["age"]], base_margin=few["log_years"])
    noise = np.resize([0.2, 1.8], 20)
    for model, own, other in ((rate, totals, totals / 1.1), (margin, others, others * 1.1)):
        found = qr.recalibrate(model, few, other * noise, qr.GlobalRecalibrator(), exposure="years")
        assert means(found, few) == pytest.approx(own, rel=1e-5)


def test_a_margin_that_already_matches_the_total_is_still_a_margin():
    """Another model's prediction leaves the first root no gradient, as the base score would."""
    start = np.log(TABLE["years"] * TRAIN["claims"].sum() / TRAIN["years"].sum()).to_numpy()
    model = xgb().fit(X, TRAIN["claims"], base_margin=start[:800])
    found = means(calibrate(model, offset=start[800:]), offset=start[800:])
    assert found == pytest.approx(model.predict(NEW, base_margin=start[800:]), rel=1e-5)


def test_without_outcomes_xgboost_must_be_told():
    model, own = xgboost_margin()
    with pytest.raises(ValueError, match="trained_with_margin is needed"):
        qr.predict_dist(model, HELD, exposure="years")
    found = qr.predict_dist(model, HELD, exposure="years", trained_with_margin=True)
    assert found.mean() == pytest.approx(own, rel=1e-5)


@pytest.mark.parametrize("with_margin", [True, False])
def test_an_offset_under_squared_error_is_added(with_margin):
    model = xgb(objective="reg:squarederror")
    if with_margin:
        model.fit(X, TRAIN["level"], base_margin=TRAIN["years"])
        own = model.predict(NEW, base_margin=HELD["years"])
    else:
        own = model.fit(X, TRAIN["level"] - TRAIN["years"]).predict(NEW) + HELD["years"]
    assert means(calibrate(model, "level", offset="years")) == pytest.approx(np.asarray(own), 1e-5)


def test_an_offset_under_cross_entropy_is_on_the_logit_scale():
    model = lgbm("cross_entropy").fit(X, TRAIN["claims"] > 3, init_score=TRAIN["log_years"])
    found = qr.predict_dist(model, HELD, offset="log_years", dispersion=1).mean()
    assert found == pytest.approx(expit(model.predict(NEW, raw_score=True) + HELD["log_years"]))


def test_the_link_may_be_named_or_follow_from_the_family():
    for keywords in ({"offset_link": "log", "dispersion": 1}, {"family": "poisson"}):
        found = qr.predict_dist("age", HELD, offset="log_years", **keywords).mean()
        assert found == pytest.approx(HELD["age"] * HELD["years"])


@pytest.mark.parametrize("given", BY_NAME)
def test_an_exposure_multiplies_y_and_not_its_transform(given):
    model = Ridge().fit(X, np.log(TRAIN["level"]))
    found = qr.predict_dist(model, HELD, target_transform="log", dispersion=1, **given).ppf(0.5)
    assert found == pytest.approx(np.exp(model.predict(NEW)) * HELD["years"])


def test_spreads_quantiles_and_members_scale_too():
    years, bayes = HELD["years"].to_numpy(), BayesianRidge().fit(X, RATE)
    sd = bayes.predict(NEW, return_std=True)[1]
    assert qr.predict_dist(bayes, HELD, exposure="years").std() == pytest.approx(sd * years)
    members = [lambda X: X["age"], lambda X: X["age"] + 1, lambda X: X["age"] + 3]
    for model in (members, dict(zip((0.1, 0.5, 0.9), members, strict=True))):
        found = qr.predict_dist(model, HELD, exposure="years").ppf(0.5)
        assert found == pytest.approx((HELD["age"] + 1) * years)


def test_xgboost_quantiles_with_a_margin():
    levels = [0.1, 0.9]
    models = [xgb(objective="reg:quantileerror", quantile_alpha=p) for p in levels]
    for model in models:
        model.fit(X, TRAIN["level"], base_margin=TRAIN["years"] + 50)
    offset = HELD["years"] + 50
    own = np.column_stack([model.predict(NEW, base_margin=offset) for model in models])
    found = calibrate(models, "level", offset=offset).base_dist(HELD, offset=offset)
    assert found.quantiles(levels) == pytest.approx(np.sort(own), rel=1e-5)


def test_the_correction_learns_from_the_exposure():
    """Short policies claim at three times the rate, which the model does not know."""
    truth = np.exp(TABLE["age"]) * TABLE["years"] * np.where(TABLE["years"] < 2, 3, 1)
    claims = np.random.default_rng(1).poisson(truth)
    model = qr.recalibrate(lambda X: np.exp(X["age"]), TRAIN, claims[:800], exposure="years")
    short = HELD[HELD["years"].between(0.5, 1.7)]
    assert model.predict(short).sum() == pytest.approx(truth[short.index].sum(), rel=0.15)


def test_a_model_without_names_is_not_handed_the_exposure():
    ridge = Ridge().fit(X.to_numpy(), RATE)
    own = ridge.predict(NEW.to_numpy()) * HELD["years"]
    model = calibrate(ridge, X=HELD[["years", "age"]], exposure="years")
    assert means(model) == pytest.approx(own)
    assert np.isfinite(model.predict(NEW.to_numpy(), exposure=HELD["years"].to_numpy())).all()


@pytest.mark.parametrize("exposure", ["years", HELD["years"]])
@pytest.mark.parametrize(
    "model",
    [
        Ridge().fit(TRAIN[["age", "years"]], TRAIN["claims"]),
        Ridge().fit(TRAIN[["age", "log_years"]], TRAIN["claims"]),
        lambda X: np.exp(X["age"]) * X["years"],
        lambda X: np.exp(X["age"] + X["log_years"]),
    ],
)
def test_an_exposure_that_the_model_reads_is_refused(model, exposure):
    with pytest.raises(ValueError, match="exposure would count twice"):
        calibrate(model, exposure=exposure)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: calibrate(model, exposure=HELD["years"] * 365),
        lambda model: calibrate(model, exposure=HELD["years"], features=["age"]),
        lambda model: qr.diagnose(model, HELD, "claims", exposure=HELD["years"]),
        lambda model: qr.predict_dist(model, HELD, exposure="years", family="poisson"),
    ],
)
def test_a_function_that_reads_the_exposure_is_refused_however_it_comes(call):
    for model in (lambda X: X["age"] * X["years"], lambda X: np.exp(X["age"] + X["log_years"])):
        with pytest.raises(ValueError, match="exposure would count twice"):
            call(model)


def test_an_exposure_is_not_taken_beside_its_own_log():
    with pytest.raises(ValueError, match="offset is its log"):
        calibrate("age", exposure="years", offset="log_years")


def test_a_function_of_an_array_may_be_handed_the_exposure_but_not_read_it():
    array, years = HELD[["age", "years"]].to_numpy(), HELD["years"].to_numpy()
    model = calibrate(lambda X: X[:, 0], X=array, exposure=years, family="poisson")
    assert means(model, array, exposure=years) == pytest.approx(array.prod(axis=1))
    with pytest.raises(ValueError, match="reads it as the column 1"):
        calibrate(lambda X: X[:, 0] * X[:, 1], X=array, exposure=years)


@pytest.mark.parametrize("method", [qr.GlobalRecalibrator, qr.AutoRecalibrator])
def test_a_guarantees_ranked_outcomes_have_no_say_in_the_link(method, monkeypatch):
    """Every row's y adds the offset, but for those that are not ranked."""
    unranked = np.arange(len(HELD)) < 80
    monkeypatch.setattr("quantrecal.sample.ranked._draw", lambda *_: ~unranked)
    rows = HELD.assign(start=HELD["age"] + 3)
    scaled = rows["start"] * rows["years"]
    y = np.where(unranked, scaled, rows["start"] + rows["log_years"]) + rows["level"] / 1000
    model = qr.recalibrate("start", rows, y, method(guarantee=True), offset="log_years")
    assert model.base_dist(rows).ppf(0.5) == pytest.approx(scaled, rel=0.05)
    (ranking,) = model.recalibrator.fitted_.correction.rankings
    assert len(ranking.scores) == np.count_nonzero(~unranked)


def test_training_rows_of_a_rate_are_refused():
    model = KNeighborsRegressor().fit(X, RATE)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(model, TRAIN, "claims", exposure="years")


@pytest.mark.parametrize("given", BY_NAME)
@pytest.mark.parametrize(
    "fit",
    [
        lambda: lgbm("poisson", 31).fit(X, TRAIN["claims"], init_score=TRAIN["log_years"]),
        lambda: lgbm("poisson", 31).fit(X, RATE, sample_weight=TRAIN["years"]),
        lambda: xgb(max_depth=6).fit(X, TRAIN["claims"], base_margin=TRAIN["log_years"]),
    ],
)
def test_a_boosters_training_rows_are_refused_with_their_exposure(fit, given):
    model = fit()
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(model, TRAIN, "claims", qr.GlobalRecalibrator(), **given)


@pytest.mark.parametrize("given", BY_NAME)
@pytest.mark.parametrize("term", ["np.log(years)", "log_years"])
def test_a_covariate_of_statsmodels_is_an_exposure_too_only_if_it_was_in_the_fit(term, given):
    model = partial(smf.glm, f"claims ~ age + {term}", TRAIN, family=sm.families.Poisson())
    for call in (calibrate, partial(qr.predict_dist, X=HELD)):
        with pytest.raises(ValueError, match=f"{next(iter(given))} would count twice"):
            call(model().fit(), **given)
    fit = model(**{name: TRAIN[column] for name, column in given.items()}).fit()
    expected = fit.predict(HELD, exposure=HELD["years"])
    assert means(calibrate(fit, **given)) == pytest.approx(expected.to_numpy())


def test_a_point_predictor_is_told_what_to_do_with_var_weights():
    with pytest.raises(TypeError, match="List its column in features"):
        calibrate(Ridge().fit(X, TRAIN["level"]), "level", var_weights="years")


def test_a_function_may_need_the_exposures_column_without_reading_it():
    def model(X):
        return X[["age", "years"]].to_numpy()[:, 0]

    found = calibrate(model, exposure="years", family="poisson")
    assert means(found) == pytest.approx(HELD["age"] * HELD["years"])
    with pytest.raises(ValueError, match="exposure would count twice"):
        calibrate(lambda X: X["age"] * X["years"], X=HELD.assign(years=2), exposure="years")


def test_new_rows_need_what_calibration_had_and_nothing_else():
    ridge = Ridge().fit(X, RATE)
    model = calibrate(ridge, exposure=HELD["years"])
    with pytest.raises(ValueError, match="exposure is needed"):
        model.predict(HELD)
    with pytest.raises(ValueError, match="exposure must be positive"):
        model.predict(HELD, exposure=0)
    with pytest.raises(TypeError, match="calibration had none"):
        calibrate(ridge).predict(HELD, exposure="years")


def test_a_recalibrated_model_applies_its_exposure_once():
    model = calibrate(Ridge().fit(X, RATE), exposure="years")
    again = qr.predict_dist(pickle.loads(pickle.dumps(model)), TRAIN, exposure="years")
    assert again.mean() == pytest.approx(model.predict(TRAIN))
