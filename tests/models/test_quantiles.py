import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr

X, y, _ = qr.datasets.simulate_quadratic(300, 0)
NEW = X[5:25]


def square(rows):
    return 10 + 5 * np.asarray(rows)[:, 0] ** 2


@pytest.fixture(scope="module")
def model():
    return qr.recalibrate(square, X.to_numpy(), y, qr.GlobalRecalibrator())


def test_quantiles_are_the_ends_of_intervals(model):
    table = model.predict_quantiles(NEW, [0.95, 0.05])
    assert table.columns.tolist() == ["q0.95", "q0.05"]
    assert table.index.equals(NEW.index)
    assert_allclose(table, model.predict_interval(NEW, 0.9)[["upper", "lower"]])


@pytest.mark.parametrize("probs", [0.5, [0.5], [0.1, 0.5, 0.9]])
@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        lambda rows: pl.DataFrame(rows.to_dict("list")),
        lambda rows: dd.from_pandas(rows, npartitions=2),
        lambda rows: da.from_array(rows.to_numpy(), chunks=7),
    ],
)
def test_every_kind_of_table_gets_one_column_a_probability(model, convert, probs):
    rows = convert(NEW)
    table = model.predict_quantiles(rows, probs)
    assert type(table) is type(rows)
    assert np.asarray(table).shape == (len(NEW), np.size(probs))
    assert_allclose(np.asarray(table), model.predict_dist(NEW).quantiles(probs))


@pytest.mark.parametrize("probs", [[], [0.5, 0.5], [5, 95], [np.nan]])
def test_bad_probabilities_are_named(model, probs):
    with pytest.raises(ValueError, match="probs must be"):
        model.predict_quantiles(NEW, probs)
