"""A label is the same label in any type that can hold it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from quantrecal.sample.labels import read_labels

DAYS = pd.Series(pd.to_datetime(["2024-03-01", "2024-01-01", "2024-03-01"]))


@pytest.mark.parametrize(
    "days",
    [
        DAYS.dt.date,
        DAYS.dt.date.astype("category"),
        DAYS.to_numpy("datetime64[D]"),
        DAYS.astype(str),
        pl.Series(DAYS.dt.date.tolist()),
    ],
)
def test_a_date_is_one_label_in_any_type(days):
    known = read_labels("groups", DAYS, 3).names
    assert read_labels("groups", days, 3).among(known).tolist() == [1, 0, 1]


def test_an_instant_is_one_label_in_any_time_zone():
    hours = pd.Series(pd.date_range("2024-01-01", periods=30, freq="h", tz="UTC"))
    known = read_labels("groups", hours, 30).names
    found = read_labels("groups", hours.dt.tz_convert("Asia/Tokyo"), 30).among(known)
    assert np.array_equal(found, np.arange(30))
