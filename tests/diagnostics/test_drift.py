"""Coverage and bias over time, and when a drift began."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from scipy.signal import lfilter

import quantrecal as qr
from benchmarks.diagnosis import DRIFTS, monitored

STANDARD = qr.Normal(mean=0, sd=1)
DAYS = pd.date_range("2020-01-01", periods=600)
#: A jump of 3 sd on 2021-02-04.
JUMP = np.random.default_rng(0).normal(size=600) + 3 * (np.arange(600) >= 400)


def onsets(case, runs):
    return [monitored(np.random.default_rng(seed), *DRIFTS[case]).drift for seed in range(runs)]


@pytest.mark.parametrize("case", ["right, AR(0.95)", "always too low by 1 sd, AR(0.8)"])
def test_what_never_changes_has_no_drift(case):
    assert onsets(case, 10) == [None] * 10


@pytest.mark.parametrize("case", ["a jump of 0.5 sd", "the spread × 1.5", "a ramp to 1.5 sd"])
def test_a_drift_is_dated_by_its_start(case):
    assert np.median(onsets(case, 5)) == pytest.approx(1000, abs=50)


def test_a_fault_that_has_ended_is_found_but_is_no_drift():
    diagnosis = qr.diagnose(STANDARD, None, JUMP, time=-np.arange(600))
    assert diagnosis.drift is None
    assert diagnosis.findings["where"].str.startswith("time").any()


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
    assert diagnosis.calibrated is (bias == 0)
