"""Steps between times, against pandas' and NumPy's own calendars."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from quantrecal.corrections.online.calendar import Calendar


def seconds(dates):
    return pd.DatetimeIndex(dates).to_numpy().astype("datetime64[s]").astype(float)


_HOURS = pd.date_range("2024-01-01", periods=24 * 70, freq="h")
_DAYS = np.arange(300.0)
TIMES = {
    "business days": seconds(pd.bdate_range("2024-01-03", periods=200)),
    "office hours": seconds(_HOURS[(_HOURS.dayofweek < 5) & _HOURS.hour.isin(range(9, 17))]),
    "a few days' shop hours": seconds(_HOURS[_HOURS.hour.isin(range(8, 20))][:120]),
    "numbered days without Sundays": _DAYS[_DAYS % 7 != 6],
    "months": seconds(pd.date_range("2001-01-01", periods=200, freq="MS")),
    "quarters": seconds(pd.date_range("2001-01-01", periods=80, freq="QS")),
}


def without_cutoffs(time):
    return Calendar.learn(time, np.nextafter(time, -np.inf))


@pytest.mark.parametrize("name", TIMES)
@pytest.mark.parametrize("ahead", [1, 2, 13])
def test_a_horizon_counts_the_times_that_have_rows(name, ahead):
    times = TIMES[name]
    calendar = without_cutoffs(times[: len(times) // 2])
    assert_array_equal(calendar.horizons(times[ahead:], times[:-ahead]), ahead)


def test_holidays_do_not_hide_the_weekends():
    days = pd.bdate_range("2020-01-01", periods=600).to_numpy().astype("datetime64[D]")
    days = days[np.random.default_rng(0).random(600) > 0.04]
    found = without_cutoffs(seconds(days)).horizons(seconds(days[1:]), seconds(days[:-1]))
    assert_array_equal(found, np.busday_count(days[:-1], days[1:]))


def test_one_gap_is_no_weekend():
    assert without_cutoffs(np.delete(_DAYS, [5, 6])).horizons(7.0, 4.0) == 3


def test_a_weekend_is_skipped_but_the_days_between_two_windows_are_not():
    # Each Friday forecasts the next Monday, Tuesday and Wednesday.
    cutoff = np.arange(4.0, 60, 7).repeat(3)
    calendar = Calendar.learn(cutoff + np.tile([3, 4, 5], 8), cutoff)
    assert calendar.horizons(np.array([7.0, 8, 9, 10, 11, 14]), 4.0).tolist() == [1, 2, 3, 4, 5, 6]
