import catboost
import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantrecal as qr

QUIET = {"iterations": 20, "border_count": 32, "thread_count": 1, "verbose": 0}
QUIET["allow_writing_files"] = False

rng = np.random.default_rng(0)
X = pd.DataFrame({"a b": rng.normal(size=400), "kind": rng.choice(["u", "v", "w"], 400)})
X["zone"] = rng.choice([10, 20, 30], 400)
y = np.exp(X["a b"] / 2 + (X["kind"] == "w") + X["zone"] / 30 + rng.normal(size=400) / 4)


def fit(kind=catboost.CatBoostRegressor, y=y, **params):
    return kind(**QUIET, **params).fit(X[:200], y[:200], cat_features=["kind", "zone"])


def means(model, X):
    return qr.predict_dist(model, X, dispersion=1).mean()


def test_columns_and_categories_are_matched_by_name():
    model = fit()
    shuffled = X[["zone", "kind", "a b"]].assign(extra=1)
    for table in (
        shuffled,
        shuffled.astype({"kind": pd.CategoricalDtype(["w", "x", "v", "u"]), "zone": float}),
        shuffled.convert_dtypes(),
        pl.DataFrame(shuffled.to_dict("list")),
        X.to_numpy(),
    ):
        assert means(model, table) == pytest.approx(model.predict(X))
    assert np.isfinite(
        qr.recalibrate(model, X[200:], y[200:], qr.GlobalRecalibrator()).predict(X)
    ).all()
    with pytest.raises(ValueError, match="missing the column 'kind'"):
        means(model, X.drop(columns="kind"))
    with pytest.raises(ValueError, match="missing values in the column 'kind'"):
        means(model, X.assign(kind=None))


def test_a_missing_number_may_be_pandas_na():
    model, holed = fit(), X.assign(**{"a b": X["a b"].where(X.index > 5)})
    assert means(model, holed.convert_dtypes()) == pytest.approx(model.predict(holed))


def test_dates_are_left_to_catboost():
    dated = X.assign(day=pd.Timestamp("2024") + pd.to_timedelta(y.round(), "D"))
    model = catboost.CatBoostRegressor(**QUIET).fit(dated, y, cat_features=["kind"])
    assert means(model, dated) == pytest.approx(model.predict(dated))


def test_a_log_link_is_undone_for_the_plain_class_too(tmp_path):
    regressor = fit(loss_function="Poisson")
    regressor.save_model(tmp_path / "model.cbm")
    plain = catboost.CatBoost().load_model(tmp_path / "model.cbm")
    assert means(plain, X) == pytest.approx(regressor.predict(X))


def test_a_model_with_uncertainty_gives_its_normal():
    model = fit(loss_function="RMSEWithUncertainty")
    dist = qr.recalibrate(model, X[200:], y[200:], qr.GlobalRecalibrator()).base_dist(X)
    own = qr.predict_dist(model, X)
    assert np.column_stack([own.mean(), own.var()]) == pytest.approx(model.predict(X))
    assert dist.ppf(0.9) == pytest.approx(own.ppf(0.9))


def test_quantile_models_know_their_levels():
    low, high = (fit(loss_function=f"Quantile:alpha={level}") for level in (0.1, 0.9))
    joint = fit(loss_function="MultiQuantile:alpha=0.1,0.9")
    pair = np.column_stack([low.predict(X), high.predict(X)])
    for model, expected in (([high, low], pair), (joint, joint.predict(X))):
        recalibrated = qr.recalibrate(model, X[200:], y[200:], qr.GlobalRecalibrator())
        assert recalibrated.base_dist(X).quantiles([0.1, 0.9]) == pytest.approx(np.sort(expected))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (catboost.CatBoostRegressor, ValueError, "not fitted"),
        (lambda: fit(catboost.CatBoostClassifier, y > 3), TypeError, "classifier"),
        (lambda: fit(y=np.c_[y, y], loss_function="MultiRMSE"), ValueError, "predicts several"),
    ],
)
def test_unusable_models_are_refused(make, error, message):
    model = make()
    with pytest.raises(error, match=message):
        means(model, X)


def test_training_rows_are_refused_with_categories():
    model = fit(one_hot_max_size=3)
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(model, X[:200], y[:200])


def test_a_sum_of_models_has_no_parameters_but_predicts():
    model = catboost.sum_models([fit(), fit(depth=2)], weights=[0.5, 0.5])
    recalibrated = qr.recalibrate(model, X[200:], y[200:], qr.GlobalRecalibrator(), bounds=None)
    assert recalibrated.base_dist(X).mean() == pytest.approx(model.predict(X))
