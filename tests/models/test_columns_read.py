import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr

ROWS = 500
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=["a", "b", "c"])
TABLE["rare"] = np.arange(ROWS) == 3
TABLE["y"] = TABLE["a"] + 0.3 * RNG.normal(size=ROWS)
TABLE["price"] = np.exp(TABLE["y"])
TABLE["note"] = np.where(np.arange(ROWS) % 2, "seen", None)
GLOBAL = qr.GlobalRecalibrator()


def read_by(function, table=TABLE):
    return list(qr.recalibrate(function, table, "y", GLOBAL).reader.forecaster.layout.read)


def test_a_column_that_restates_y_does_not_narrow_the_intervals():
    model = qr.recalibrate(lambda X: X["a"], TABLE, "y")
    assert "features=['a']" in repr(model)
    new = pd.DataFrame({"a": np.linspace(-1, 1, 50)})
    lower, upper = model.predict_dist(new).interval(0.95)
    assert np.mean(upper - lower) == pytest.approx(2 * 1.96 * 0.3, rel=0.1)

    stream = io.BytesIO()
    qr.save(model, stream)
    again = qr.load(io.BytesIO(stream.getvalue()), model=model.model)
    assert repr(again) == repr(model)
    assert_allclose(again.predict(new.assign(price=np.nan)), model.predict(new))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda X: qr.Normal(mean=X["a"], sd=np.exp(X["c"])), ["a", "c"]),
        (lambda X: X.iloc[:, 1], ["b"]),
        (lambda X: X.drop(columns=["y", "price", "note", "rare"]).sum(axis=1), ["a", "b", "c"]),
        (lambda X: np.where(X["rare"], X["b"], X["a"]), ["a", "b", "rare"]),
        (lambda X: X["a"] + X["note"].isna(), ["a", "note"]),
        (lambda X: X["a"].cumsum() - X["b"].mean() * X["b"], ["a", "b"]),
        (lambda X: 1e9 + X["a"] + 1e-2 * X["b"], ["a", "b"]),
        (lambda X: TABLE["a"].to_numpy() + X["b"].to_numpy(), ["b"]),
        (lambda X: TABLE["a"].loc[X.index], []),
        ({0.1: lambda X: X["a"] - 9, 0.9: lambda X: X["b"] + 9}, ["a", "b"]),
    ],
)
def test_each_way_of_reading_is_found(function, expected):
    assert read_by(function) == expected


@pytest.mark.parametrize(
    "kind", [pl.from_pandas, pa.table, dict, lambda X: np.array(X.to_records())]
)
def test_the_function_gets_tables_of_the_users_own_kind(kind):
    table = kind(TABLE.drop(columns="note"))

    def function(X):
        assert type(X) is type(table)
        return np.asarray(X["a"]) * np.asarray(X["c"])

    assert read_by(function, table) == ["a", "c"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shared", [False, True])
def test_a_random_function_is_not_taken_to_read_everything(seed, shared):
    rng = np.random.default_rng(seed)

    def draws(X):
        noise = rng.normal(size=(1 if shared else len(X), 100))
        return (X["a"] + 0.5 * X["c"]).to_numpy()[:, None] + noise

    assert read_by(draws) == ["a", "c"]


def test_a_wide_table_takes_few_calls():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(100, 500)))
    calls = []

    def function(X):
        calls.append(len(X))
        return X[7] + X[400]

    assert read_by(function, table.assign(y=table[7] + table[8])) == [7, 400]
    assert len(calls) < 60


@pytest.mark.parametrize("method", [None, qr.LocalRecalibrator()])
def test_a_function_that_reads_nothing_gets_one_forecast_for_all_rows(method):
    model = qr.recalibrate(lambda X: np.zeros(len(X)), TABLE, "y", method)
    lower, upper = model.predict_dist(TABLE[["b"]]).interval(0.8)
    assert_allclose(lower, TABLE["y"].quantile(0.1), atol=0.3)
    assert_allclose(upper, TABLE["y"].quantile(0.9), atol=0.3)


def test_a_constant_beside_a_table_of_features_is_nearest_neighbour_regression():
    method = qr.LocalRecalibrator(50, smooth=False)
    model = qr.recalibrate(lambda X: np.zeros(len(X)), TABLE[["a"]], TABLE["y"], method)
    assert_allclose(model.predict(pd.DataFrame({"a": [-1.0, 1.0]})), [-1, 1], atol=0.15)


def test_draws_may_tie_only_until_they_are_shuffled():
    table = TABLE.assign(b=TABLE["a"])
    members = [lambda X: X["a"], lambda X: X["b"]]
    model = qr.recalibrate(members, table, "y", qr.GlobalRecalibrator())
    assert "features=['a', 'b']" in repr(model)


def test_features_says_more():
    model = qr.recalibrate(
        lambda X: X["a"], TABLE, "y", qr.LocalRecalibrator(), features=["a", "b"]
    )
    assert model.recalibrator.fitted_.encoder.sources == ["a", "b"]
