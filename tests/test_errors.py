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
