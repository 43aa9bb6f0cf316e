import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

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
    model = qr.recalibrate(guess, table, Y)
    mean, interval = model.predict(table), model.predict_interval(table, level=0.8)
    assert (type(mean), type(interval)) == (series, frame)
    assert list(getattr(interval, "columns", ["lower", "upper"])) == ["lower", "upper"]
    if frame is pd.DataFrame:
        assert mean.index.equals(table.index)
        assert interval.index.equals(table.index)
    expected = qr.recalibrate(guess, X.to_numpy(), Y).predict_dist(X.to_numpy())
    np.testing.assert_allclose(mean, expected.mean())
    np.testing.assert_allclose(interval, np.transpose(expected.interval(0.8)))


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
