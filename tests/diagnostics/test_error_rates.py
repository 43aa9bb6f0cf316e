"""Small seeded runs of benchmarks/diagnosis.py."""

import pytest

from benchmarks.diagnosis import CASES, rates


def alarm_rate(case, runs):
    return rates(case, runs)[0]


@pytest.mark.parametrize(
    ("case", "runs"),
    [
        ("right, 1,500 rows", 100),
        ("right, weighted", 40),
        ("right, Poisson", 40),
        ("totals: right, log-normal sd 2.5", 20),
        ("global, 100 calibration and 1,500 test rows", 60),
        ("local, 500 calibration and 10,000 test rows", 20),
        ("auto, 100 calibration and 1,500 test rows", 20),
    ],
)
def test_right_forecasts_are_seldom_condemned(case, runs):
    assert alarm_rate(case, runs) <= 0.05


def test_a_spread_that_is_wrong_both_ways_is_found_and_named():
    assert alarm_rate("sd 1.25 and 0.78 on halves of x0", 30) >= 0.9


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith("dependent, right")])
def test_dependent_rows_do_not_condemn_the_true_forecast(case):
    assert alarm_rate(case, 3) == 0
