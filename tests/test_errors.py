import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantrecal as qr
from quantrecal import checks
from quantrecal.errors import literal


def caught(kind, function, *args, **keywords):
    with pytest.raises(kind) as info:
        function(*args, **keywords)
    return info.value


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.integers(-3, 3), min_size=2).filter(lambda values: min(values) <= 0))
def test_an_error_holds_the_first_bad_row_and_the_count(values):
    bad = [row for row, value in enumerate(values) if value <= 0]
    error = caught(ValueError, qr.Normal, mean=0, sd=values)
    assert (error.argument, error.row, error.count) == ("sd", bad[0], len(bad))
    assert f"row {bad[0]} has {values[bad[0]]}" in str(error)


def test_a_matrix_counts_rows_not_cells():
    values = np.array([[1, 2], [np.nan, np.nan], [3, np.nan]])
    error = caught(ValueError, checks.require, "draws", values, values > 0, "finite", "Drop them.")
    assert str(error) == "draws must be finite, but row 1 has NaN (2 such rows). Drop them."


@pytest.mark.parametrize(
    ("kind", "sd", "fields"),
    [(ValueError, [1, -1], ("sd", 1, 1)), (TypeError, "a", ("sd", None, None))],
)
def test_an_error_survives_the_trip_from_a_worker_process(kind, sd, fields):
    error = caught(kind, qr.Normal, mean=0, sd=sd)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.args, copy.parts) == (type(error), (str(error),), error.parts)
    assert (copy.argument, copy.row, copy.count) == fields


@pytest.mark.parametrize(
    ("value", "in_r"),
    [(None, "NULL"), (True, "TRUE"), ([None, 2.5], "c(NA, 2.5)"), ("None=True", "'None=True'")],
)
def test_values_are_spelled_by_their_type(value, in_r):
    assert (str(literal(value)), literal(value).r) == (repr(value), in_r)


def in_units(y=1.0, prediction=1.0, sd=None):
    """The intervals of one problem, whose parts are multiplied by these factors."""
    x, noise = np.random.default_rng(0).normal(size=(2, 120))

    def model(X):
        mean = prediction * X[:, 0]
        return mean if sd is None else qr.Normal(mean=mean, sd=sd)

    fitted = qr.recalibrate(model, x[:, None], y * (x + noise), qr.AutoRecalibrator(n_jobs=1))
    return np.array(fitted.predict_dist(x[:5, None]).interval()) / y


@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"y": 1e160, "prediction": 1e160}, r"y must be below 1e\+140 in size, but row 0"),
        ({"y": 1e-170, "prediction": 1e-170}, "y must reach 1e-140 in size"),
        ({"prediction": 1e160}, r"prediction must be below 1e\+140 in size"),
        ({"sd": 1e-45}, "dist is far too narrow for y"),
        ({"sd": 1e200}, "dist is far too wide for y"),
    ],
)
def test_an_absurd_scale_is_refused_by_name(units, message):
    with pytest.raises(ValueError, match=message):
        in_units(**units)


@pytest.mark.parametrize("unit", [1e-139, 1e139])
def test_the_units_change_nothing_up_to_that_limit(unit):
    assert np.allclose(in_units(unit, unit), in_units())


@pytest.mark.parametrize("sd", [1e-29, 1e9])
def test_a_base_just_within_the_limits_is_repaired(sd):
    lower, upper = in_units(sd=sd)
    assert np.mean(upper - lower) == pytest.approx(2 * 1.96, rel=0.15)
