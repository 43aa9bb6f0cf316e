import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LinearRegression

import quantrecal as qr


@pytest.fixture(scope="module")
def data():
    X, y, _ = qr.datasets.simulate_rosenbrock(3000, 0)
    return X, y


def fitted(X, y):
    regression = LinearRegression().fit(X[:1000], y[:1000])
    return qr.recalibrate(regression, X[1000:2000], y[1000:2000], qr.LocalRecalibrator(100))


class CountsArrivals:
    """A model that counts how often its process has unpickled it."""

    arrivals = 0

    def __init__(self):
        self.slope = 3

    def __call__(self, X):
        return self.slope * X["x1"]

    def __setstate__(self, state):
        vars(self).update(state)
        type(self).arrivals += 1


def test_a_cluster_gives_the_same_numbers_and_gets_the_model_once(data, tmp_path):
    X, y = data
    model = qr.recalibrate(CountsArrivals(), X[:1000], y[:1000], qr.LocalRecalibrator(100))
    dd.from_pandas(X, npartitions=20).to_parquet(tmp_path / "in")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        model.predict_interval(dd.read_parquet(tmp_path / "in"), 0.8).to_parquet(tmp_path / "out")
        # Not with each of the 20 partitions. Dask may move the task that holds it, once.
        assert 2 <= sum(client.run(lambda: CountsArrivals.arrivals).values()) <= 3
    found = pd.read_parquet(tmp_path / "out").sort_index()
    np.testing.assert_array_equal(found, model.predict_interval(X, 0.8))


def test_frames_stay_lazy_and_keep_their_index_through_empty_partitions(data):
    X, y = data
    model, lazy = fitted(X, y), dd.from_pandas(X, npartitions=6)
    mean = model.predict(lazy[lazy["x1"] > 1.997])
    assert isinstance(mean, dd.Series)
    pd.testing.assert_series_equal(mean.compute(), model.predict(X[X["x1"] > 1.997]))


def test_arrays_may_be_chunked_either_way(data):
    X, y = data[0].to_numpy(), data[1]
    model, lazy = fitted(X, y), da.from_array(X, chunks=(700, 1))
    intervals = model.predict_interval(lazy)
    assert intervals.shape == (3000, 2)
    np.testing.assert_allclose(intervals.compute(), model.predict_interval(X))
    limits = model.predict_interval(lazy, side="upper").compute()
    np.testing.assert_allclose(limits, model.predict_interval(X, side="upper"))
    np.testing.assert_allclose(model.predict(lazy).compute(), model.predict(X))
    assert model.recalibrator.n_jobs == -1


def test_calls_that_need_rows_in_memory_say_so(data):
    X, y = data
    with pytest.raises(TypeError, match="in memory"):
        fitted(X, y).predict_dist(dd.from_pandas(X, npartitions=2))
    with pytest.raises(ValueError, match="side must be one of"):
        fitted(X, y).predict_interval(dd.from_pandas(X, npartitions=2), side="top")
    with pytest.raises(TypeError, match="offset must be the name of a column"):
        fitted(X, y).predict(dd.from_pandas(X, npartitions=2), offset=y)
