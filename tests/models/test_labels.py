import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import quantrecal as qr


def visits(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient": rng.integers(60, size=rows),
            "day": rng.integers(100, size=rows),
            "x": rng.normal(size=rows),
            "clinic": rng.choice(["north", "south"], rows),
        }
    )
    sd = np.where(table["clinic"] == "north", 1, 5)
    return table.assign(y=table["x"] + sd * rng.normal(size=rows))


TRAIN, CAL, NEW = visits(100, 0), visits(300, 1), visits(20, 2).drop(columns="y")
GUARANTEED = qr.GlobalRecalibrator(guarantee=True)
LOCAL = qr.LocalRecalibrator(n_neighbors=50)


def normal(rows):
    return qr.Normal(mean=np.asarray(rows["x"]), sd=1)


def features_of(model):
    return [column.name for column in model.recalibrator.fitted_.encoder.columns]


def reloaded(model):
    stream = io.BytesIO()
    qr.save(model, stream)
    return qr.load(io.BytesIO(stream.getvalue()), model=model.model)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table, dict])
def test_names_serve_new_rows_and_files_as_values_serve_the_recalibrator(kind):
    direct = qr.GlobalRecalibrator(guarantee=True).fit(
        normal(CAL), CAL["y"], groups=CAL["patient"], strata=CAL["clinic"]
    )
    expected = direct.predict_dist(normal(NEW), strata=NEW["clinic"]).interval(0.8)
    model = qr.recalibrate(normal, kind(CAL), "y", GUARANTEED, groups="patient", strata="clinic")
    for each in (model, reloaded(model)):
        assert each.labels == {"groups": "patient", "strata": "clinic"}
        assert_allclose(each.predict_dist(kind(NEW[["x", "clinic"]])).interval(0.8), expected)
        assert_allclose(each.base_dist(kind(NEW[["x"]])).mean(), NEW["x"])


def test_dask_reads_the_remembered_column():
    model = qr.recalibrate(normal, CAL, "y", GUARANTEED, strata="clinic")
    lazy = model.predict_interval(dd.from_pandas(NEW, 3))
    assert_allclose(lazy.compute(), model.predict_interval(NEW))


def test_new_rows_need_their_time_as_calibration_did():
    by_name = qr.recalibrate(normal, CAL, "y", LOCAL, time="day", features="x")
    by_value = qr.recalibrate(normal, CAL, "y", LOCAL, time=CAL["day"], features="x")
    for time in (NEW["day"], "day", 101):
        assert_array_equal(by_value.predict(NEW, time=time), by_name.predict(NEW, time=time))
    with pytest.raises(ValueError, match="time is needed"):
        by_value.predict(NEW)
    with pytest.raises(ValueError, match="missing the column 'day'"):
        by_name.predict(NEW[["x"]])
    with pytest.raises(ValueError, match="strata has no use"):
        by_name.predict(NEW, strata="clinic")


@pytest.mark.parametrize("label", ["groups", "time", "strata"])
def test_bad_labels_are_refused_by_name(label):
    for values, fault in (
        (CAL["day"][::-1], "index of X in another order"),
        (CAL["day"][1:], "299"),
        (CAL["day"].where(CAL.index != 7), "missing in row 7"),
    ):
        with pytest.raises(ValueError, match=f"{label} .*{fault}"):
            qr.recalibrate(normal, CAL, "y", GUARANTEED, **{label: values})


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: np.asarray(rows).sum(axis=1),
        LinearRegression().fit([[0], [1]], [0, 1]),
        LinearRegression().fit(pd.DataFrame({"x": [0, 1]}), [0, 1]),
    ],
)
def test_a_label_reaches_neither_the_model_nor_the_features(model):
    table, new = CAL[["patient", "x", "day"]], NEW[["patient", "x", "day"]]
    result = qr.recalibrate(model, table, CAL["y"], LOCAL, groups="patient", time="day")
    assert features_of(result) == ["x"]
    assert_allclose(reloaded(result).base_dist(new).mean(), NEW["x"])
    chosen = qr.recalibrate(
        model, table, CAL["y"], LOCAL, groups="patient", time="day", features=["x", "day"]
    )
    assert features_of(chosen) == ["x", "day"]
    assert_allclose(chosen.base_dist(new).mean(), NEW["x"])


def test_a_label_that_the_model_needs_stays_a_covariate():
    fit = LinearRegression().fit(TRAIN[["day", "x"]].to_numpy(), TRAIN["y"])
    expected = fit.predict(NEW[["day", "x"]].to_numpy())
    by_position = qr.recalibrate(fit, CAL[["day", "x", "y"]], "y", LOCAL, time="day")
    table = CAL.drop(columns="clinic")
    labels = {"groups": "patient", "time": "day"}
    function = qr.recalibrate(
        lambda rows: fit.predict(rows[["day", "x"]].to_numpy()), table, "y", LOCAL, **labels
    )
    for model in (by_position, function):
        assert features_of(model) == ["day", "x"]
        assert_allclose(model.base_dist(NEW).mean(), expected)
    with pytest.raises(ValueError, match="covariates as values"):
        qr.recalibrate(fit, table, "y", LOCAL, **labels)


def test_an_inner_model_gets_the_labels_that_it_needs():
    by_name = qr.recalibrate(normal, TRAIN, "y", GUARANTEED, strata="clinic", features="x")
    by_value = qr.recalibrate(normal, TRAIN, "y", GUARANTEED, strata=TRAIN["clinic"], features="x")
    expected = by_name.predict_dist(NEW).interval(0.8)
    for inner, strata in ((by_name, None), (by_name, "patient"), (by_value, "clinic")):
        outer = reloaded(qr.recalibrate(inner, CAL, "y", GUARANTEED, strata=strata))
        assert_allclose(outer.base_dist(NEW).interval(0.8), expected)
        assert outer.predict(NEW).notna().all()
    assert_allclose(qr.predict_dist(by_value, NEW, strata="clinic").interval(0.8), expected)
    with pytest.raises(ValueError, match="strata is needed"):
        qr.recalibrate(by_value, CAL, "y")


def test_an_inner_model_timed_by_date_objects_is_saved():
    def dated(table):
        return table.assign(day=pd.to_datetime(table["day"], unit="D").dt.date)

    inner = qr.recalibrate(normal, dated(TRAIN), "y", LOCAL, time="day")
    outer = qr.recalibrate(inner, dated(CAL), "y", LOCAL)
    assert_array_equal(reloaded(outer).predict(dated(NEW)), outer.predict(dated(NEW)))
