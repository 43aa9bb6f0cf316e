"""`cv=` and `refit=` for models that were trained on the rows given."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import quantrecal as qr
from quantrecal.sample.cross_validation import forward_folds

GLOBAL = qr.GlobalRecalibrator()
FEATURES = ["a", "b"]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=FEATURES)
    return data.assign(y=data.a + np.sin(2 * data.b) + 0.5 * rng.normal(size=rows))


TRAIN, NEW = table(400, 0), table(3000, 1)
X, y = TRAIN[FEATURES], TRAIN["y"]


def dispersion(model):
    return model.reader.description.dispersion


def coverage(model, new=NEW):
    return qr.coverage(new["y"], model.predict_dist(new.drop(columns="y")))


def booster(**params):
    return lightgbm.LGBMRegressor(verbosity=-1, n_jobs=1, **params)


def xgboost():
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=20, n_jobs=1)


def catboost():
    from catboost import CatBoostRegressor

    return CatBoostRegressor(20, verbose=False, allow_writing_files=False, thread_count=1)


def glum():
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(alpha=0.01)


@pytest.mark.parametrize(
    "make",
    [KNeighborsRegressor, booster, xgboost, catboost, glum],
)
def test_the_errors_are_those_of_cross_val_predict(make):
    fit = make().fit(X, y)
    before = fit.predict(X)
    # The table's other columns, y among them, must not reach the copies.
    model = qr.recalibrate(fit, TRAIN.assign(leak=2 * y), "y", GLOBAL, cv=KFold(4))
    errors = y - cross_val_predict(make(), X, y, cv=KFold(4))
    assert dispersion(model) == pytest.approx(np.mean(errors**2), rel=1e-4)
    assert model.model is fit
    assert np.array_equal(fit.predict(X), before)


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_a_forest_without_a_fixed_seed_covers_and_gives_the_same_result_twice(seed):
    fit = ExtraTreesRegressor(20, min_samples_leaf=5, random_state=seed).fit(X, y)
    first, second = (qr.recalibrate(fit, TRAIN, "y", cv=5) for _ in range(2))
    assert coverage(first) == pytest.approx(0.95, abs=0.025)
    assert first.predict_interval(NEW[:9]).equals(second.predict_interval(NEW[:9]))


@pytest.mark.parametrize("library", ["lightgbm", "catboost", "glum"])
def test_copies_read_categories_as_the_model_did(library):
    def train(rows, y):
        if library == "glum":
            return glum().set_params(formula="y ~ a + kind").fit(rows.assign(y=y))
        if library == "catboost":
            return catboost().fit(rows, y, cat_features=["kind"])
        return booster().fit(rows, y)

    data = X.assign(kind=pd.cut(X.b, [-9, -1, 0, 1, 9], labels=list("sqpr"))).drop(columns="b")
    fit, rows = train(data, y), data.assign(y=y)
    cloned = qr.recalibrate(fit, rows, "y", GLOBAL, cv=3)
    by_hand = qr.recalibrate(fit, rows, "y", GLOBAL, cv=3, refit=train)
    assert dispersion(cloned) == pytest.approx(dispersion(by_hand), rel=0.01)


def test_copies_get_the_weights_and_the_transformed_target():
    weights, price = np.exp(2 * X.b.to_numpy()), np.exp(y)
    fit = LinearRegression().fit(X, y, sample_weight=weights)
    keywords = {"cv": KFold(3), "target_transform": "log"}
    model = qr.recalibrate(fit, X, price, GLOBAL, sample_weight=weights, **keywords)
    predicted = cross_val_predict(LinearRegression(), X, y, cv=3, params={"sample_weight": weights})
    assert dispersion(model) == pytest.approx(np.average((y - predicted) ** 2, weights=weights))
    with pytest.raises(ValueError, match="cannot be refitted faithfully"):
        qr.recalibrate(fit, X, price, GLOBAL, **keywords)


def test_a_penalty_that_shrinks_the_copies_further_is_not_corrected_for():
    exact, new = (rows.assign(y=rows.a + 0.002 * rows.y) for rows in (table(1000, 4), NEW))
    model = qr.recalibrate(Ridge(50).fit(exact[FEATURES], exact.y), exact, "y", cv=5)
    assert coverage(model, new) > 0.92


def test_a_right_linear_model_is_not_narrowed_by_reading_its_copies():
    """Described by the copies' forecasts, these rows give intervals a tenth too narrow."""
    ratios = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        wide = rng.normal(size=(100, 15))
        outcome = wide[:, 0] + rng.normal(size=100)
        fit = LinearRegression().fit(wide, outcome)
        model, new = qr.recalibrate(fit, wide, outcome, cv=5), rng.normal(size=(200, 15))
        ratios.append(model.predict_dist(new).std().mean() / model.base_dist(new).std().mean())
    assert np.mean(ratios) > 0.98


def test_a_model_of_rates_is_copied_with_its_exposure():
    rng = np.random.default_rng(0)
    data = X.assign(years=rng.uniform(0.1, 3, 400))
    data["y"] = rng.poisson(data.years * np.exp(data.a))
    fit = PoissonRegressor(alpha=0).fit(X, data.y / data.years, sample_weight=data.years)
    model = qr.recalibrate(fit, data, "y", cv=5, exposure="years")
    assert model.predict(data).sum() == pytest.approx(data.y.sum(), rel=0.03)


@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
def test_early_stopping_needs_refit():
    def train(X, y):
        stop = lightgbm.early_stopping(5, verbose=False)
        return booster(n_estimators=300).fit(X, y, callbacks=[stop], **validation)

    held = table(200, 2)
    validation = {"eval_set": [(held[FEATURES], held.y)]}
    fit = train(X, y)
    with pytest.raises(ValueError, match=r"eval_set.*refit="):
        qr.recalibrate(fit, TRAIN, "y", GLOBAL, cv=5)
    model = qr.recalibrate(fit, TRAIN, "y", GLOBAL, cv=5, refit=train)
    assert coverage(model) == pytest.approx(0.95, abs=0.025)


def test_refit_serves_a_function():
    def train(X, y):
        assert list(X) == FEATURES
        slope = np.polyfit(X["a"], y, 1)
        return lambda rows: np.polyval(slope, rows["a"])

    model = qr.recalibrate(train(X, y), TRAIN, "y", GLOBAL, cv=KFold(4), refit=train)
    errors = y - cross_val_predict(LinearRegression(), X[["a"]], y, cv=4)
    assert dispersion(model) == pytest.approx(np.mean(errors**2))


def test_a_fold_that_fails_only_loses_its_rows():
    def train(X, y):
        if 0 not in X.index:
            raise RuntimeError("It did not converge.")
        return LinearRegression().fit(X, y)

    model = qr.recalibrate(train(X, y), X, y, GLOBAL, cv=4, refit=train)
    assert model.recalibrator.fitted_.rows == 300


@pytest.mark.parametrize("labels", [list("pqrstuvw"), list(range(8))])
def test_levels_that_a_fold_lacks_only_lose_their_rows(labels):
    data = X.assign(kind=labels[2:] + labels[:2] * 197)
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    fit = make_pipeline(encoder, Ridge()).fit(data, y)
    assert qr.recalibrate(fit, data, y, GLOBAL, cv=5).recalibrator.fitted_.rows == 394


@pytest.mark.parametrize("dependence", ["declared", "an id", "traits", "copies"])
def test_folds_keep_units_together(dependence):
    rng = np.random.default_rng(0)
    units = table(150, 3)
    data = units.loc[units.index.repeat(5)].reset_index(names="id").sample(frac=1, random_state=0)
    if dependence != "copies":
        data["y"] += 0.1 * rng.normal(size=750)
    if dependence in ("declared", "an id"):
        data[FEATURES] += 0.02 * rng.normal(size=(750, 2))
    if dependence != "an id":
        groups = data.pop("id").to_numpy()
    fit = KNeighborsRegressor(3).fit(data[FEATURES], data.y)
    model = qr.recalibrate(
        fit, data, "y", cv=5, groups=groups if dependence == "declared" else None
    )
    assert coverage(model) > 0.91


def test_serial_errors_are_not_interpolated():
    rng = np.random.default_rng(0)
    noise = np.convolve(rng.normal(size=1019), np.ones(20) / 20**0.5, "valid")
    data = pd.DataFrame({"t": np.arange(1000.0), "y": noise})
    fit = KNeighborsRegressor(2).fit(data[["t"]], data.y)
    # A neighbour in time would have a squared error of 0.05, and a distant row one of about 2.
    assert dispersion(qr.recalibrate(fit, data, "y", GLOBAL, cv=5)) > 0.8


def test_folds_in_time_train_only_on_what_was_known():
    cutoff = np.repeat(np.arange(60.0), 4)
    time = cutoff + np.tile([1, 2, 3, 4], 60)
    folds = forward_folds(time, cutoff, 5)
    assert len(folds) == 5
    assert all(time[train].max() <= cutoff[test].min() for train, test in folds)
    tested = np.concatenate([test for _, test in folds])
    assert sorted(tested) == np.flatnonzero(time >= time[tested].min()).tolist()


def test_a_shift_that_the_model_has_learned_is_not_added_again():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": np.arange(420.0), "y": rng.normal(size=420)})
    data.loc[360:, "y"] += 6
    fit = KNeighborsRegressor(10).fit(data[["t"]][:400], data.y[:400])
    model = qr.recalibrate(fit, data[:400], "y", GLOBAL, cv=5, time="t")
    assert model.predict(data[400:]).mean() == pytest.approx(6, abs=1)


def test_a_diagnosis_takes_cv():
    fit = KNeighborsRegressor(30).fit(X, y)
    wide = TRAIN.assign(y=y + 3 * (X.a > 0) * np.random.default_rng(0).normal(size=400))
    assert qr.diagnose(fit.fit(X, wide.y), wide, "y", cv=5).calibrated is False


FIT = LinearRegression().fit(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qr.recalibrate(FIT), "training rows with cv=5"),
        (lambda: qr.recalibrate(FIT, X, y, refit=print), "refit goes with cv"),
        (lambda: qr.recalibrate(FIT, X, y, cv=5, refit=3), "refit must be a function"),
        (lambda: qr.recalibrate(FIT.predict, X, y, cv=5), "refit="),
        (lambda: qr.recalibrate(FrozenEstimator(FIT), X, y, cv=5), "must give a new model"),
        (lambda: qr.recalibrate(FIT, X, y, cv=5, refit=lambda X, y: FIT), "must give a new"),
        (lambda: qr.recalibrate(FIT, X, y, cv=5, refit=lambda X, y: FIT.predict), "none was"),
        (lambda: qr.recalibrate(FIT, X, y, cv=5, refit=lambda X, y: 1 / 0), "division by zero"),
        (lambda: qr.recalibrate(FIT, X, -y, cv=5), "may not be its training rows"),
        (lambda: qr.recalibrate(FIT, X, y, cv=5, offset=np.ones(400)), "offset or margin"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_an_ensemble_with_a_frozen_member_is_refused():
    frozen = FrozenEstimator(KNeighborsRegressor(2).fit(X, y))
    vote = VotingRegressor([("frozen", frozen), ("line", Ridge())]).fit(X, y)
    with pytest.raises(ValueError, match="frozen member"):
        qr.recalibrate(vote, X, y, GLOBAL, cv=5)


@pytest.mark.parametrize("label", ["groups", "time"])
def test_a_splitter_must_follow_the_declared_dependence(label):
    labels, splitter = {label: np.arange(len(y)) // 10}, KFold(4, shuffle=True, random_state=0)
    with pytest.raises(ValueError, match=f"cv must follow {label}"):
        qr.recalibrate(Ridge().fit(X, y), X, y, GLOBAL, cv=list(splitter.split(X)), **labels)


def test_a_hidden_units_error_that_the_model_has_learned_is_not_corrected_again():
    rng = np.random.default_rng(0)
    traits, errors = rng.normal(size=(40, 2)), rng.normal(size=40)

    def draw(rows):
        unit = rng.integers(0, 40, rows)
        return traits[unit], errors[unit] + 0.2 * rng.normal(size=rows)

    rows, (new, outcomes) = draw(600), draw(500)
    forecast = qr.recalibrate(KNeighborsRegressor().fit(*rows), *rows, cv=5).predict_dist(new)
    assert qr.coverage(outcomes, forecast) > 0.9
    assert np.std(outcomes - forecast.mean()) < 0.3
