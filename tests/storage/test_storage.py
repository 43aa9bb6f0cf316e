import copy
import datetime
import io
import json
import pickle
import signal
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import quantrecal as qr
from tests.saved import kinds

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="module")
def fitted():
    return {name: kinds.fit(name) for name in kinds.NAMES}


def as_bytes(obj):
    stream = io.BytesIO()
    qr.save(obj, stream)
    return stream.getvalue()


def rewritten(data, name, change, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w", compression) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return stream.getvalue()


def test_a_new_process_predicts_the_same_bits(fitted, tmp_path):
    for name, obj in fitted.items():
        qr.save(obj, tmp_path / f"{name}.qr")
    code = f"from tests.saved import kinds; kinds.record({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=SAVED.parents[1])
    with np.load(tmp_path / "predictions.npz") as found:
        for name, obj in fitted.items():
            np.testing.assert_array_equal(found[name], kinds.predict(obj))


@pytest.mark.parametrize("name", kinds.NAMES)
def test_pickle_joblib_and_deepcopy_work_after_use(fitted, name, tmp_path):
    obj, expected = fitted[name], kinds.predict(fitted[name])
    joblib.dump(obj, tmp_path / "file")
    for twin in (
        pickle.loads(pickle.dumps(obj)),
        joblib.load(tmp_path / "file"),
        copy.deepcopy(obj),
    ):
        np.testing.assert_array_equal(kinds.predict(twin), expected)


@pytest.mark.parametrize("kind", ["array", "list", "pandas", "polars", "series"])
def test_the_same_model_is_taken_back_and_another_is_not(kind):
    X, y, _ = qr.datasets.simulate_rosenbrock(400, 0)
    X = {
        "array": X.to_numpy(),
        "list": X.to_numpy().tolist(),
        "pandas": X,
        "polars": pl.DataFrame(X.to_dict("list")),
        "series": X["x1"],
    }[kind]
    if kind == "series":
        model, other = np.exp, np.expm1
    else:
        model, other = (LinearRegression().fit(X[:rows], y[:rows]) for rows in (200, 199))
    recalibrated = qr.recalibrate(model, X[200:], y[200:], qr.LocalRecalibrator(50))
    data = as_bytes(recalibrated)
    loaded = qr.load(io.BytesIO(data), model)
    np.testing.assert_array_equal(loaded.predict(X), recalibrated.predict(X))
    with pytest.raises(ValueError, match=r"model is not the .* differ"):
        qr.load(io.BytesIO(data), other)
    with pytest.raises(ValueError, match=r"load\(file, model=\.\.\.\)"):
        qr.load(io.BytesIO(data))


def test_a_function_is_asked_back_and_sees_the_rows_as_they_were():
    days = pd.date_range("2020", periods=60, tz="Europe/Paris")
    X = pd.DataFrame({"day": days, "n": pd.array(range(60), "Int64"), "band": pd.cut(range(60), 3)})
    X = X.assign(note=["a", None, "c"] * 20, date=days.date)

    def model(rows):
        return rows["day"].dt.day_of_week + rows["n"] + rows["band"].cat.codes + rows["note"].isna()

    def features(rows):
        return rows[["n", "band"]]

    recalibrated = qr.recalibrate(model, X, np.arange(60) ** 1.1, features=features)
    data = as_bytes(recalibrated)
    with pytest.raises(ValueError, match=r"features=\.\.\."):
        qr.load(io.BytesIO(data), model)
    loaded = qr.load(io.BytesIO(data), model, features=features)
    pd.testing.assert_series_equal(loaded.predict(X), recalibrated.predict(X))


def huge_header(_):
    stream, header = io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


def newer(manifest):
    return json.dumps(json.loads(manifest) | {"version": 4})


def other_npz(_):
    np.savez(stream := io.BytesIO(), a=[1])
    return stream.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-30], "not a zip"),
        (lambda data: b"", "not a zip"),
        (lambda data: pickle.dumps([1]), "not a zip"),
        (other_npz, "not written by quantrecal"),
        (lambda data: rewritten(data, "manifest.json", newer), "version 4.*Upgrade"),
        (lambda data: rewritten(data, "0.npy", huge_header), r"claims \(1000000000,\)"),
        (
            lambda data: rewritten(data, "0.npy", lambda _: bytes(10**7), zipfile.ZIP_DEFLATED),
            "more than its own size",
        ),
    ],
)
def test_bad_files_are_named_and_refused_before_allocating(fitted, tmp_path, spoil, message):
    (tmp_path / "bad.qr").write_bytes(spoil(as_bytes(fitted["local"])))
    tracemalloc.start()
    with pytest.raises(ValueError, match=rf"bad\.qr.*{message}"):
        qr.load(tmp_path / "bad.qr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@settings(max_examples=300)
@given(place=st.integers(0, 10**6), bit=st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_harmless(fitted, place, bit):
    data = bytearray(as_bytes(fitted["global"]))
    data[place % len(data)] ^= 1 << bit
    try:
        loaded = qr.load(io.BytesIO(data))
    except ValueError as error:
        assert "Cannot load the stream" in str(error)  # noqa: PT017
    else:
        np.testing.assert_array_equal(kinds.predict(loaded), kinds.predict(fitted["global"]))


def test_a_save_that_is_killed_halfway_leaves_the_old_file(fitted, tmp_path):
    qr.save(fitted["local"], path := tmp_path / "kept.qr")
    old = path.read_bytes()
    code = f"""
import os, signal, numpy as np, quantrecal as qr
def die(stream, *_, **__):
    stream.write(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
np.lib.format.write_array = die
qr.save(qr.load({str(path)!r}), {str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert path.read_bytes() == old


def test_only_fitted_things_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        qr.save(qr.LocalRecalibrator(), tmp_path / "file")
    with pytest.raises(TypeError, match="obj must be a recalibrator"):
        qr.save(qr.Normal(mean=0, sd=1), tmp_path / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["intervals", "polars dates", "an index of features"])
def test_what_is_saved_loads_again(kind):
    X, y, _ = qr.datasets.simulate_rosenbrock(200, 0)
    keywords = {"features": X.columns[:1]} if kind == "an index of features" else {}
    if kind == "polars dates":
        days = [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(200)]
        X = pl.DataFrame({"day": days})

        def model(rows):
            assert rows["day"].dtype == pl.Date
            return rows["day"].dt.weekday()
    else:
        X = X.assign(band=pd.cut(X["x1"], 3))
        model = smf.ols("y ~ band + x2", X.assign(y=y)[:100]).fit()
    recalibrated = qr.recalibrate(model, X[100:], y[100:], qr.LocalRecalibrator(30), **keywords)
    loaded = qr.load(io.BytesIO(as_bytes(recalibrated)), model)
    np.testing.assert_array_equal(loaded.predict(X), recalibrated.predict(X))


def test_what_could_not_be_loaded_is_refused_when_saving():
    X, y = pd.DataFrame({"at": pd.date_range("2020", periods=60, freq="h").time}), np.arange(60.0)
    recalibrated = qr.recalibrate(
        lambda rows: [at.hour for at in rows["at"]], X, y, qr.GlobalRecalibrator()
    )
    regressor = qr.RecalibratedRegressor(LinearRegression())
    for obj in (recalibrated, regressor):
        with pytest.raises(TypeError, match="pickle or joblib"):
            as_bytes(obj)


def test_a_missing_folder_is_named(fitted, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent'$"):
        qr.save(fitted["global"], tmp_path / "absent" / "file.qr")
