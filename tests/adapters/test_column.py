"""A column of predictions as a model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantrecal as qr

GLOBAL = qr.GlobalRecalibrator()


@pytest.fixture(scope="module")
def table():
    """With the columns of Prophet's cross-validation, and another model's that knows y."""
    rng = np.random.default_rng(0)
    ds, yhat = pd.date_range("2020-01-01", periods=400), rng.uniform(-5, 5, 400)
    y = yhat + rng.normal(1, 2, 400)
    columns = {"ds": ds, "yhat": yhat, "yhat_lower": yhat - 1, "yhat_upper": yhat + 1, "y": y}
    return pd.DataFrame(columns | {"cutoff": ds - np.timedelta64(1, "D"), "other": y + yhat / 100})


def test_it_forecasts_as_a_function_of_that_column_alone(table):
    past, new = table[:300], table.loc[300:, ["yhat", "ds"]]
    by_name = qr.recalibrate("yhat", past, "y", time="ds")
    by_function = qr.recalibrate(
        lambda X: X["yhat"], past[["ds", "cutoff", "yhat", "y"]], "y", time="ds"
    )
    pd.testing.assert_frame_equal(by_name.predict_interval(new), by_function.predict_interval(new))
    assert by_name.predict_dist(new).std().mean() == pytest.approx(2, rel=0.15)
    assert repr(by_name).startswith("RecalibratedModel('yhat', ")


@pytest.mark.parametrize(
    "features",
    ["odd", ["yhat", "odd"], lambda X: X["odd"].to_numpy()],
    ids=["another", "both", "function"],
)
def test_features_add_to_the_column(table, features):
    odd = table.index % 2
    rows = table.assign(y=table["y"] + 20 * odd + 10 * (table["yhat"] > 0), odd=odd)
    model = qr.recalibrate("yhat", rows, "y", qr.LocalRecalibrator(40), features=features)
    means = model.predict(pd.DataFrame({"yhat": [-3, -3, 3], "odd": [0, 1, 1]}))
    assert means.to_numpy() == pytest.approx([-2, 18, 34], abs=1.2)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
def test_a_file_holds_the_whole_model(table, convert, tmp_path):
    rows = convert(table)
    model = qr.recalibrate("yhat", rows[:300], "y", GLOBAL, time="ds")
    qr.save(model, tmp_path / "model.qr")
    for loaded in qr.load(tmp_path / "model.qr"), qr.load(tmp_path / "model.qr", model="yhat"):
        assert np.array_equal(loaded.predict(rows[300:]), model.predict(rows[300:]))


def test_diagnose_reads_it(table):
    assert "predicts too low" in qr.diagnose("yhat", table, "y", time="ds").verdict


def test_bad_input_is_named(table):
    with pytest.raises(ValueError, match="missing the column 'Yhat'"):
        qr.recalibrate("Yhat", table, "y")
    with pytest.raises(ValueError, match=r"column 'yhat' must be finite.*row 0"):
        qr.recalibrate("yhat", table.assign(yhat=table["yhat"].shift()), "y")
    with pytest.raises(TypeError, match="X must be a data frame"):
        qr.recalibrate("yhat", np.zeros((400, 2)), table["y"])
    with pytest.raises(ValueError, match="'y' is y itself"):
        qr.recalibrate("y", table, "y")


def test_a_table_from_statsforecast():
    from statsforecast import StatsForecast
    from statsforecast.models import HistoricAverage, Naive

    walks = np.random.default_rng(0).normal(size=(20, 150)).cumsum(axis=1)
    series, day = np.indices(walks.shape).reshape(2, -1)
    ds = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    history = pd.DataFrame({"unique_id": series.astype(str), "ds": ds, "y": walks.ravel()})
    forecaster = StatsForecast([Naive(), HistoricAverage()], freq="D")
    table = forecaster.cross_validation(df=history, h=4, n_windows=100, level=[80])
    model = qr.recalibrate("Naive", table, "y", time="ds", groups="unique_id", cutoff="cutoff")
    future = forecaster.forecast(df=history, h=4)[["unique_id", "ds", "Naive"]]
    future["cutoff"] = ds.max()
    dist, steps = model.predict_dist(future), np.arange(1, 5)
    assert np.mean(abs(dist.mean() - future["Naive"])) < 0.3
    assert dist.std().reshape(-1, 4).mean(axis=0) == pytest.approx(np.sqrt(steps), rel=0.25)
    # The walk's next step is in all four errors, the one after it in three, and so on.
    total = model.predict_total(future, by="unique_id")
    assert total.std().mean() == pytest.approx(np.sqrt(steps @ steps), rel=0.15)
