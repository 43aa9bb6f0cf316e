"""`familiarity` is near 1 for rows like calibration's, and near 0 for rows unlike them all."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quantrecal as qr


def draw(rng, rows):
    """b follows a closely, `split` has a gap in its middle, and `skewed` has a long tail."""
    X = pd.DataFrame({"a": rng.normal(size=rows), "shop": rng.choice(list("uvw"), rows)})
    X["b"] = X["a"] + rng.normal(0, 0.05, rows)
    X["split"] = rng.choice([0, 9], rows) + rng.random(rows)
    return X.assign(skewed=rng.lognormal(size=rows), year=2020)


def line(X):
    return np.asarray(X["a"])


RNG = np.random.default_rng(0)
ROWS, NEW = draw(RNG, 1500), draw(RNG, 400)
Y = line(ROWS) + RNG.normal(size=1500)


@pytest.fixture(scope="module", params=[qr.AutoRecalibrator, qr.LocalRecalibrator])
def model(request):
    return qr.recalibrate(line, ROWS, Y, request.param(), features=list(ROWS))


def test_it_is_near_one_for_almost_all_fresh_rows(model):
    found = model.familiarity(NEW)
    assert (found > 0.9).mean() > 0.97
    assert found.between(0, 1).all()


@pytest.mark.parametrize(
    "change",
    [
        {"a": 9.0, "b": 9.0},
        {"a": 2.0, "b": -2.0},
        {"split": 5.0},
        {"shop": "new"},
        {"shop": None},
        {"skewed": np.nan},
        {"skewed": -3.0},
        {"skewed": 1e300},
        {"year": 2021},
    ],
    ids=str,
)
def test_it_is_near_zero_for_rows_unlike_them_all(model, change):
    assert model.familiarity(NEW.assign(**change)).max() < 0.1


def test_it_falls_steadily_with_the_distance(model):
    far = NEW.iloc[np.zeros(50, int)].assign(skewed=np.linspace(0, -0.5, 50))
    found = model.familiarity(far).to_numpy()
    assert (np.diff(found) <= 0).all()
    assert np.diff(found).min() > -0.3


def test_the_batch_the_table_and_a_file_change_nothing(model):
    new = NEW.assign(a=1.5 * NEW["a"]).set_axis(np.arange(400)[::-1])
    expected = model.familiarity(new)
    assert expected.index.equals(new.index)
    assert_allclose(model.familiarity(new[5:6]), expected[5:6])
    assert_allclose(model.familiarity(pl.from_pandas(new.iloc[:, ::-1])), expected)
    assert len(model.familiarity(new[:0])) == 0
    qr.save(model, file := io.BytesIO())
    assert_array_equal(qr.load(io.BytesIO(file.getvalue()), line).familiarity(new), expected)


def test_the_global_method_goes_by_the_prediction():
    model = qr.recalibrate(line, ROWS, Y, qr.GlobalRecalibrator())
    assert_allclose(model.familiarity(NEW[:2].assign(a=[0, 12])), [1, 0], atol=0.01)


def test_rows_without_weight_are_not_calibration_rows():
    x, base = np.arange(200.0), qr.Normal(mean=0, sd=1)
    fitted = qr.LocalRecalibrator().fit(base, np.sin(x), x, sample_weight=x < 100)
    assert_allclose(fitted.familiarity(base, [50, 150]), [1, 0], atol=0.01)


def test_an_older_file_says_what_to_do():
    fitted = qr.load(Path(__file__).parents[1] / "saved/version_2/global_weighted.qr")
    with pytest.raises(ValueError, match="Recalibrate again"):
        fitted.familiarity(qr.Normal(mean=0, sd=1))
