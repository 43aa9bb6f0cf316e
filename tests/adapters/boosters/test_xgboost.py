import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost

import quantrecal as qr

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=400)})
X["c"] = pd.Categorical(rng.choice(list("abc"), 400), categories=list("bca"))
y = 100.0 * X["c"].cat.codes.to_numpy() + rng.normal(size=400)
LABELLED = xgboost.XGBRegressor(n_estimators=10, enable_categorical=True, n_jobs=1)
LABELLED.fit(X[:200], y[:200])


@pytest.fixture(scope="module")
def unlabelled():
    """The same model as XGBoost 3.0 keeps it: with the categories' codes alone."""
    saved = json.loads(LABELLED.get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    return xgboost.Booster(model_file=bytearray(json.dumps(saved), "utf-8"))


def test_a_model_without_labels_gets_the_levels_of_calibration(unlabelled, tmp_path):
    model = qr.recalibrate(unlabelled, X[200:], y[200:], qr.GlobalRecalibrator())
    qr.save(model, tmp_path / "model.qr")
    loaded = qr.load(tmp_path / "model.qr", model=unlabelled)
    rows = X[X["c"] == "a"][:2]
    for table in (rows.astype({"c": str}), pl.from_pandas(rows), pa.Table.from_pandas(rows)):
        assert loaded.base_dist(table).mean() == pytest.approx(LABELLED.predict(rows))


def test_without_labels_the_table_must_list_its_levels(unlabelled):
    table = pl.from_pandas(X.astype({"c": str}))
    listed = table.cast({"c": pl.Enum(list("bca"))})
    found = qr.predict_dist(unlabelled, listed, dispersion=1).mean()
    assert found == pytest.approx(LABELLED.predict(X))
    for unlisted in (table, table.cast({"c": pl.Categorical})):
        with pytest.raises(ValueError, match="no labels for the column 'c'"):
            qr.recalibrate(unlabelled, unlisted, y)


def test_columns_may_have_names_of_several_levels():
    nested = X.set_axis(pd.MultiIndex.from_product([["raw"], ["x", "c"]]), axis=1)
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1).fit(nested, y)
    found = qr.predict_dist(model, nested.iloc[:, ::-1], dispersion=1).mean()
    assert found == pytest.approx(model.predict(nested))


def test_an_unknown_level_is_named():
    model = qr.recalibrate(LABELLED, X[200:], y[200:], qr.GlobalRecalibrator())
    with pytest.raises(ValueError, match="'c' of X has the level 'z'"):
        model.predict(X.assign(c="z"))


def test_training_rows_are_refused_with_categories():
    with pytest.raises(ValueError, match="trained on"):
        qr.recalibrate(LABELLED, X[:200], y[:200])
