"""Spells of time with a fault: whether they are found, and how they are dated."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import dates
from matplotlib.figure import Figure
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import quantrecal as qr
from benchmarks.diagnosis import DRIFTS
from quantrecal.diagnostics.breaks import _inflation, find_breaks

STANDARD = qr.Normal(mean=0, sd=1)
DAYS = pd.date_range("2020-01-01", periods=600)
NOISE = np.random.default_rng(0).normal(size=600)
#: A jump of 3 sd on 2021-02-04.
JUMP = NOISE + 3 * (np.arange(600) >= 400)


def diagnoses(case, runs):
    return [DRIFTS[case].diagnose(np.random.default_rng(seed)) for seed in range(runs)]


def test_stationary_errors_seldom_show_a_break():
    alarms = []
    for case in (case for case in DRIFTS.values() if case.start is None):
        for seed in range(12):
            errors = case.noise(np.random.default_rng(seed), (case.series, case.times))
            time = np.indices(errors.shape)[1].ravel()
            alarms.append(bool(find_breaks(time, errors.ravel(), np.ones(errors.size), 0.0125)))
    assert np.mean(alarms) <= 0.02


@pytest.mark.parametrize("case", ["always too low by 1 sd, AR(0.8)", "always too narrow by half"])
def test_a_fault_that_never_changes_is_no_drift(case):
    assert [(each.calibrated, each.drift) for each in diagnoses(case, 5)] == [(False, None)] * 5


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [
        ("the last 5 miss by 5 sd", 0),
        ("the last 20 miss by 3 sd", 1),
        ("the last 30 miss by 5 sd, AR(0.8)", 1),
        ("the last 30 have 3 times the spread", 5),
        ("the last 2 of 12 miss by 1 sd, 200 series", 0),
        ("the last 20 miss by 3 sd, after 150 at −1", 1),
        ("a spell of 150 at 1 sd", 10),
        ("a spell of 150 at 3 sd, AR(0.8)", 10),
        ("a jump of 0.5 sd", 30),
        ("a ramp to 1.5 sd", 50),
        ("a ramp to 5 sd", 20),
        ("a ramp to 2 sd from the start", 120),
    ],
)
def test_a_break_is_found_and_dated_at_both_ends(case, tolerance):
    found, truth = diagnoses(case, 5), DRIFTS[case]
    assert [each.calibrated for each in found] == [False] * 5
    assert np.median([abs(each.drift - truth.start) for each in found]) <= tolerance
    ends = [truth.times if each.drift_end is None else each.drift_end + 1 for each in found]
    assert np.median(ends) == pytest.approx(truth.stop or truth.times, abs=truth.stop and tolerance)


@given(st.integers(0, 590), st.integers(10, 280), st.sampled_from([-1, 1]))
def test_a_gross_spell_of_any_length_and_place_is_one_finding_with_its_direction(
    start, length, sign
):
    stop = min(start + length, 597)
    y = NOISE / 2 + NOISE[::-1] * 0.75**0.5
    y[start:stop] += 8 * sign
    diagnosis = qr.diagnose(STANDARD, None, y, time=np.arange(600))
    assert diagnosis.drift == pytest.approx(start, abs=2)
    assert diagnosis.drift_end == pytest.approx(stop - 1, abs=2)
    assert f"predicts too {'low' if sign > 0 else 'high'}" in diagnosis.findings["fault"].item()


def test_a_forecast_that_was_wrong_for_most_of_the_time_is_dated_by_its_wrong_part():
    diagnosis = qr.diagnose(STANDARD, None, NOISE - 2 * (np.arange(600) < 540), time=DAYS)
    assert diagnosis.drift == DAYS[0]
    assert diagnosis.drift_end in DAYS[536:543]


def test_two_outliers_are_no_break():
    y = NOISE.copy()
    y[-2:] = 50
    assert qr.diagnose(STANDARD, None, y, time=DAYS).drift is None


@pytest.mark.parametrize(("features", "onset"), [({"day": DAYS}, DAYS[570]), (None, 570)])
def test_a_break_is_not_excused_where_no_time_is_declared(features, onset):
    diagnosis = qr.diagnose(
        STANDARD, features, lfilter([0.8], [1, -0.6], NOISE) + 5 * (np.arange(600) >= 570)
    )
    assert (diagnosis.calibrated, diagnosis.drift) == (False, onset)


def test_a_break_hides_no_other_fault():
    x = np.random.default_rng(1).normal(size=600)
    where = qr.diagnose(STANDARD, {"x": x}, JUMP + 0.5 * np.sign(x), time=DAYS).findings["where"]
    assert where.str.startswith("time from 2021-02-0").any()
    assert where.str.startswith("x ").any()


def test_the_variance_of_a_window_is_that_of_the_true_autoregression():
    series = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=50_000))
    lengths = [1, 2, 10, 100]
    expected = [toeplitz(0.7 ** np.arange(length)).sum() / length for length in lengths]
    assert _inflation(series, unsigned=False)[lengths] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    "days",
    [DAYS, DAYS.to_period(), DAYS.date, DAYS.tz_localize("Asia/Tokyo"), pd.Categorical(DAYS)],
    ids=["timestamps", "periods", "dates", "zoned", "categories"],
)
def test_the_onset_is_one_of_the_users_times_in_any_order(days):
    rows = pd.DataFrame({"day": days, "y": JUMP}).sample(frac=1, random_state=0)
    diagnosis = qr.diagnose(lambda X: STANDARD, rows, "y", time="day")
    assert diagnosis.drift == days[400]
    assert "began to drift at about day = 2021-02-04" in diagnosis.verdict


def test_rows_without_weight_make_no_drift():
    weights = 1.0 * (np.arange(600) < 400)
    diagnosis = qr.diagnose(STANDARD, None, JUMP, time=DAYS, sample_weight=weights)
    assert diagnosis.calibrated
    assert diagnosis.drift is None


def test_time_is_one_column_and_hides_no_other():
    table = pl.DataFrame({"time": np.arange(600)})
    assert qr.diagnose(STANDARD, table, JUMP, time="time").tables.names == ["time", "prediction"]
    assert "time (as given)" in qr.diagnose(STANDARD, table, JUMP, time=DAYS).tables.names


def test_a_spell_has_one_date_which_every_figure_along_time_marks():
    diagnosis = qr.diagnose(STANDARD, None, JUMP, time=DAYS)
    assert set(re.findall(r"20\d\d-\d\d-\d\d", diagnosis.verdict)) == {"2021-02-04"}
    for name in ("bias", "coverage", "fan"):
        ax = getattr(diagnosis.plot, name)("time", ax=Figure().subplots())
        (mark,) = (line for line in ax.lines if line.get_label() == "from 2021-02-04")
        assert mark.get_xdata()[0] == DAYS[400]
    assert (
        "<strong>No.</strong> It began to go wrong at about time = 2021-02-04"
        in diagnosis.to_html()
    )


def test_tables_figures_and_the_report_run_along_the_dates():
    diagnosis = qr.diagnose(STANDARD, None, JUMP, time=DAYS)
    table = diagnosis.tables.coverage("time")
    stretches = np.split(np.arange(600), table["rows"].cumsum()[:-1])
    expected = [np.mean(abs(JUMP[rows]) < 1.96) for rows in stretches]
    assert table["coverage"].tolist() == pytest.approx(expected)
    assert table["x"].tolist() == [DAYS[rows].mean() for rows in stretches]
    ax = diagnosis.plot.bias("time", ax=Figure().subplots())
    assert ax.lines[1].get_xdata() == pytest.approx(dates.date2num(table["x"]))
    assert "interval, by time" in diagnosis.to_html()


@pytest.mark.parametrize("bias", [0, 0.08])
@pytest.mark.parametrize("seed", range(3))
def test_a_backtest_is_not_excused_the_drift_that_its_updates_follow(bias, seed):
    # Each step adds noise of sd 0.14, so the bias is over half of the best forecast's sd.
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"day": np.arange(2000), "x": rng.normal(size=2000), "yhat": 0.0})
    rows["y"] = bias * np.sign(rows["x"]) + lfilter([0.14], [1, -0.99], rng.normal(size=2000))
    past, later = rows[:1000], rows[1000:]
    model = qr.recalibrate("yhat", past, "y", qr.GlobalRecalibrator(), time="day")
    diagnosis = qr.diagnose(model.backtest(later, "y"), later[["x"]], later["y"], time=later["day"])
    assert (diagnosis.calibrated is False) == (bias > 0)
