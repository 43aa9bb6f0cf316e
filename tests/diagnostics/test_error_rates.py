"""Small seeded runs of benchmarks/diagnosis.py."""

import pytest

from benchmarks.diagnosis import CASES, rates


@pytest.mark.parametrize(
    ("case", "runs"),
    [
        ("right, 1,500 rows", 60),
        ("right, weighted", 40),
        ("right, Poisson", 40),
        ("totals: right, log-normal sd 2.5", 20),
        ("totals: right, 50 clusters with one size each", 20),
        ("global, 100 calibration and 1,500 test rows", 60),
        ("local, 500 calibration and 10,000 test rows", 20),
        ("auto, 100 calibration and 1,500 test rows", 20),
    ],
)
def test_right_forecasts_are_seldom_condemned(case, runs):
    assert rates(case, runs)[0] <= 0.05


def test_a_spread_that_is_wrong_both_ways_is_found_and_named():
    assert rates("sd 1.25 and 0.78 on halves of x0", 30)[0] >= 0.9


def test_dependent_rows_seldom_condemn_the_true_forecast():
    alarms = [rates(case, 3)[0] for case in CASES if case.startswith("dependent, right")]
    assert sum(alarms) / len(alarms) <= 0.05
