import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quantrecal as qr

X, Y, _ = qr.datasets.simulate_rosenbrock(300, 0)


def guess(rows):
    return 50 * np.asarray(rows)[:, 0] ** 2


@pytest.mark.parametrize(
    ("table", "series", "frame"),
    [
        (X.set_axis([f"stone {i % 7}" for i in range(300)]), pd.Series, pd.DataFrame),
        (pl.DataFrame(X.to_dict("list")), pl.Series, pl.DataFrame),
        (X.to_numpy(), np.ndarray, np.ndarray),
    ],
)
def test_results_come_in_the_callers_kind_of_table(table, series, frame):
    model = qr.recalibrate(guess, table, Y, features=lambda rows: rows)
    mean, interval = model.predict(table), model.predict_interval(table, level=0.8)
    assert (type(mean), type(interval)) == (series, frame)
    assert list(getattr(interval, "columns", ["lower", "upper"])) == ["lower", "upper"]
    if frame is pd.DataFrame:
        assert mean.index.equals(table.index)
        assert interval.index.equals(table.index)
    expected = qr.recalibrate(guess, X.to_numpy(), Y).predict_dist(X.to_numpy())
    np.testing.assert_allclose(mean, expected.mean())
    np.testing.assert_allclose(interval, np.transpose(expected.interval(0.8)))


def test_one_sided_limits_leave_every_miss_on_one_side():
    method = qr.GlobalRecalibrator()
    regressor = qr.RecalibratedRegressor(LinearRegression(), recalibrator=method).fit(X, Y)
    for model in (qr.recalibrate(guess, X, Y, method), regressor):
        dist = model.predict_dist(X)
        upper = model.predict_interval(X, 0.9, side="upper")
        np.testing.assert_allclose(upper, np.transpose([dist.ppf(0), dist.ppf(0.9)]))
        lower = model.predict_interval(X, 0.9, side="lower")
        np.testing.assert_allclose(lower, np.transpose([dist.ppf(0.1), dist.ppf(1)]))


def test_the_callers_recalibrator_stays_unfitted():
    method = qr.LocalRecalibrator(30)
    assert qr.recalibrate(guess, X, Y, method).recalibrator.n_neighbors_ == 30
    assert not hasattr(method, "n_neighbors_")


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="recalibrator must be an object"):
        qr.recalibrate(guess, X, Y, "local")
    with pytest.raises(ValueError, match="X has 300, y has 299"):
        qr.recalibrate(guess, X, Y[1:])
    with pytest.raises(ValueError, match="empty"):
        qr.recalibrate(guess, X[:0], Y[:0])
    with pytest.raises(TypeError, match="n_neighbors"):
        qr.recalibrate(guess, X, Y, n_neighbors=20)
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        qr.recalibrate(guess, X, Y).predict_interval(X, level=95)


def test_the_demo_shows_each_method_improving_on_the_last(tmp_path):
    command = [sys.executable, "-W", "error", "-m", "quantrecal.demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for score, local_share, default_share in (("MSE", 0.93, 0.5), ("sMIS", 0.92, 0.68)):
        line = next(line for line in done.stdout.splitlines() if line.startswith(score))
        glm, local, default = (float(word.replace(",", "")) for word in line.split()[1:])
        assert local < local_share * glm
        assert default < default_share * glm
    assert "calibrated" in (tmp_path / "diamonds.html").read_text("utf-8")


def test_the_same_labels_in_another_order_are_refused():
    y, method = pd.Series(np.asarray(Y)), qr.GlobalRecalibrator()
    for call in (qr.recalibrate, qr.diagnose):
        with pytest.raises(ValueError, match=r"y\.loc\[X\.index\]"):
            call(guess, X, y[::-1])
        with pytest.raises(ValueError, match="sample_weight has the index of X in another order"):
            call(guess, X, y, sample_weight=abs(y)[::-1])
    unrelated = qr.recalibrate(guess, X.set_axis(X.index + 7), y, method)
    np.testing.assert_array_equal(
        unrelated.predict(X), qr.recalibrate(guess, X, y, method).predict(X)
    )


def test_a_recalibrated_model_keeps_its_features_and_row_inputs_when_recalibrated_again():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(0.2, 0.8, 400), "note": np.nan})
    first, second = rows[:200], rows[200:]
    wins = rng.binomial(30, rows["x"])
    keywords = {"family": "binomial", "trials": 30, "features": ["x"]}
    method = qr.LocalRecalibrator(50)
    model = qr.recalibrate(lambda rows: rows["x"], first, wins[:200], method, **keywords)
    once = model.predict_dist(second, trials=30)
    np.testing.assert_array_equal(qr.predict_dist(model, second, trials=30).mean(), once.mean())
    again = qr.recalibrate(model, second, wins[200:], method, trials=30)
    expected = method.fit(once, wins[200:], second[["x"]]).predict_dist(once, second[["x"]])
    np.testing.assert_array_equal(again.predict(second, trials=30), expected.mean())
    with pytest.raises(ValueError, match="held-out rows"):
        qr.recalibrate(model, first, wins[:200], trials=30)


def test_a_recalibrated_regressor_gives_its_distribution_from_inside_a_pipeline():
    regressor = qr.RecalibratedRegressor(LinearRegression(), recalibrator=qr.GlobalRecalibrator())
    pipeline = make_pipeline(StandardScaler(), regressor).fit(X, Y)
    expected = regressor.predict_dist(pipeline[0].transform(X))
    np.testing.assert_array_equal(qr.predict_dist(pipeline, X).interval(), expected.interval())


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_lightgbm_reads_nullable_and_arrow_columns(backend):
    rows = X.assign(x2=X["x2"].where(X["x1"] > X["x1"].median()), kind=["a", "b", "c"] * 100)
    fit = LGBMRegressor(n_estimators=5, verbose=-1).fit(rows.astype({"kind": "category"}), Y)
    found = qr.predict_dist(fit, rows.convert_dtypes(dtype_backend=backend), dispersion=1)
    np.testing.assert_array_equal(found.mean(), fit.predict(rows.astype({"kind": "category"})))


def test_weights_can_be_named_as_a_column():
    rows, method = X.assign(w=np.linspace(0.1, 3, 300)), qr.GlobalRecalibrator()
    named, given = (
        qr.recalibrate(guess, rows, Y, method, sample_weight=w) for w in ("w", rows["w"])
    )
    np.testing.assert_array_equal(named.predict(rows), given.predict(rows))
    named, given = (qr.diagnose(guess, rows, Y, sample_weight=w) for w in ("w", rows["w"]))
    assert named.gap == given.gap != qr.diagnose(guess, rows, Y).gap
