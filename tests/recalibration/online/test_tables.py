"""Forecast tables go in as their libraries write them, and get right intervals at every step."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.stats import norm

import quantrecal as qr

GLOBAL = qr.GlobalRecalibrator()
LABELS = {"time": "ds", "groups": "unique_id"}


def walks(series, cutoffs, steps, seed=0):
    """Random walks with naive forecasts, whose errors h steps ahead have the variance h."""
    cutoffs = np.asarray(cutoffs)
    rng = np.random.default_rng(seed)
    y = 500 + rng.normal(size=(series, cutoffs.max() + steps + 1)).cumsum(axis=1)
    ids, window, h = np.indices((series, len(cutoffs), steps)).reshape(3, -1)
    cutoff, h = cutoffs[window], h + 1
    columns = {"unique_id": ids, "cutoff": cutoff, "ds": cutoff + h, "h": h}
    return pd.DataFrame(columns | {"yhat": y[ids, cutoff], "y": y[ids, cutoff + h]})


def last_window(table, method=GLOBAL):
    """The model of the outcomes up to the last cutoff, and the rows of that cutoff."""
    last = table["cutoff"].max()
    model = qr.recalibrate("yhat", table[table["ds"] <= last], "y", method, **LABELS)
    return model, table[table["cutoff"] == last]


def by_step(dist, rows, level=0.95):
    """The exact coverage at each step, and the width over the true one."""
    lower, upper = ((end - rows["yhat"]) / np.sqrt(rows["h"]) for end in dist.interval(level))
    width = (upper - lower) / np.diff(norm.interval(level))
    found = pd.DataFrame({"coverage": norm.cdf(upper) - norm.cdf(lower), "width": width})
    return found.groupby(rows["h"]).mean()


@pytest.mark.recent
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def test_statsforecasts_own_tables_go_in_as_they_are(frame):
    from statsforecast import StatsForecast
    from statsforecast.models import Naive

    days, y = (
        pd.date_range("2020-01-01", periods=150),
        np.random.default_rng(0).normal(size=(30, 150)),
    )
    ids = np.repeat([f"s{i}" for i in range(30)], 150)
    history = frame({"unique_id": ids, "ds": np.tile(days, 30), "y": 99 + y.cumsum(axis=1).ravel()})
    forecaster = StatsForecast([Naive()], freq="D" if frame is pd.DataFrame else "1d")
    table = forecaster.cross_validation(df=history, h=6, n_windows=12, step_size=6)
    model = qr.recalibrate("Naive", table, "y", **LABELS)

    future = forecaster.forecast(df=history, h=6)
    rows = pd.DataFrame({"yhat": future["Naive"].to_numpy(), "h": np.tile(np.arange(1, 7), 30)})
    assert by_step(model.predict_dist(future), rows, 0.9)["coverage"].between(0.87, 0.93).all()
    assert isinstance(model.predict_interval(future), frame)
    assert "last outcome at 2020-05-29" in repr(model)


@pytest.mark.parametrize(("series", "windows", "seeds"), [(1, 3, 150), (1, 10, 60), (10, 3, 40)])
def test_a_few_windows_cover_every_step(series, windows, seeds):
    found = []
    for seed in range(seeds):
        model, new = last_window(walks(series, 12 * np.arange(windows + 1), 12, seed))
        found.append(by_step(model.predict_dist(new), new)["coverage"])
    assert 0.92 < np.mean(found, axis=0).min() <= np.mean(found, axis=0).max() < 0.97


@pytest.mark.parametrize("method", [GLOBAL, qr.AutoRecalibrator(n_jobs=1)], ids=repr)
def test_overlapping_windows_leave_a_right_centre_and_give_the_right_width(method):
    model, new = last_window(walks(60, range(30), 6), method)
    dist = model.predict_dist(new)
    assert by_step(dist, new)["width"].between(0.85, 1.2).all()
    assert np.mean((dist.mean() - new["yhat"]) ** 2 / new["h"]) < 0.02


def test_a_bias_that_proves_itself_is_corrected():
    table = walks(30, 4 * np.arange(11), 4)
    model, new = last_window(table.assign(yhat=table["yhat"] - 5))
    assert np.mean(model.predict(new) - new["yhat"]) == pytest.approx(5, abs=1)


def test_errors_that_do_not_grow_get_intervals_that_do_not():
    table = walks(50, 12 * np.arange(7), 12)
    table["y"] = table["yhat"] + np.random.default_rng(1).normal(size=len(table))
    model, new = last_window(table)
    assert by_step(model.predict_dist(new), new.assign(h=1))["width"].item() < 1.15
    spread = model.predict_dist(new).std().reshape(-1, 12).mean(axis=0)
    assert 0.85 < spread[-1] / spread[0] < 1.25


@pytest.mark.parametrize("steps", [1, 3])
def test_a_step_beyond_calibrations_is_covered(steps):
    found = []
    for seed in range(8):
        table = walks(100, range(18), 12, seed)
        model = qr.recalibrate(
            "yhat", table.query(f"cutoff < 15 and h <= {steps}"), "y", GLOBAL, **LABELS
        )
        new = table.query("cutoff == 17")
        found.append(by_step(model.predict_dist(new), new, 0.9)["coverage"])
    assert np.mean(found, axis=0) == pytest.approx([0.9] * 12, abs=0.025)


@pytest.mark.parametrize(
    ("carried", "followed", "growth"), [(0, False, 1), (1, True, 4), (0.9, False, 4)]
)
def test_one_step_errors_grow_only_where_a_surprise_may_carry(carried, followed, growth):
    found = []
    for rng in map(np.random.default_rng, range(5)):
        y, day = lfilter([1], [1, -carried], rng.normal(size=301)), np.arange(300)
        table = pd.DataFrame({"cutoff": day, "ds": day + 1, "yhat": followed * y[:-1], "y": y[1:]})
        model = qr.recalibrate("yhat", table, "y", GLOBAL, time="ds")
        near, far = model.predict_dist(pd.DataFrame({"ds": [301, 316], "yhat": 0.0})).std()
        found.append(far / near)
    assert np.median(found) == pytest.approx(growth, rel=0.25)


@pytest.mark.parametrize(("steps", "stride", "unit"), [(3, 7, "D"), (12, 24, "h"), (48, 168, "h")])
def test_windows_a_day_or_a_week_apart_cover_the_steps_between_them(steps, stride, unit):
    table = walks(40, [*range(0, 8 * stride, stride), 7 * stride + steps], steps)
    for name in ("cutoff", "ds"):
        table[name] = pd.to_datetime(table[name], unit=unit)
    model, new = last_window(table)
    assert by_step(model.predict_dist(new), new)["coverage"].between(0.9, 0.98).all()


def test_an_absurdly_early_cutoff_is_refused():
    table = walks(5, range(0, 30, 3), 3)
    model, new = last_window(table)
    table.loc[0, "cutoff"] = -1_000_000
    with pytest.raises(ValueError, match="cutoff is absurdly far"):
        last_window(table)
    with pytest.raises(ValueError, match="cutoff is absurdly far"):
        model.update(new.assign(cutoff=-1_000_000), "y")


def test_series_that_end_early_are_forecast_from_their_own_ends():
    table = walks(200, [0, 6, 12, 18], 6)
    is_new, start = table["cutoff"] == 18, table["unique_id"] // 2
    table[["cutoff", "ds"]] = table[["cutoff", "ds"]].add(start, axis=0)
    model, new = qr.recalibrate("yhat", table[~is_new], "y", GLOBAL, **LABELS), table[is_new]
    assert_array_equal(
        model.predict_interval(new.drop(columns="cutoff")), model.predict_interval(new)
    )
    for part in (new[new["unique_id"] < 100], new[new["unique_id"] >= 100]):
        assert by_step(model.predict_dist(part), part)["width"].between(0.85, 1.2).all()


def test_rows_without_cutoffs_are_forecast_from_the_last_outcome():
    model, new = last_window(walks(5, 6 * np.arange(6), 6))
    for rows in (new, new.assign(unique_id="a new series")):
        bare = rows.drop(columns="cutoff")
        assert_array_equal(model.predict_interval(bare), model.predict_interval(rows))
        assert model.predict_total(bare).var() == model.predict_total(rows).var()
    # Prophet's future frame holds the whole history too.
    past = new[:3].assign(ds=[-400, 10, 30])
    one_step = model.predict_interval(past.assign(cutoff=past["ds"] - 1))
    assert_allclose(model.predict_interval(past.drop(columns="cutoff")), one_step)
    for call in (model.update, model.backtest):
        with pytest.raises(ValueError, match="cutoff is needed"):
            call(new.drop(columns="cutoff"), "y")


def test_a_column_of_cutoffs_can_be_ignored_and_needs_a_time():
    table = walks(5, range(30), 1).assign(cutoff=1e6)
    with pytest.raises(ValueError, match=r"cutoff must be before the row's time.*cutoff=False"):
        qr.recalibrate("yhat", table, "y", GLOBAL, **LABELS)
    assert "cutoff" not in qr.recalibrate("yhat", table, "y", GLOBAL, cutoff=False, **LABELS).labels
    assert "cutoff" not in qr.recalibrate("yhat", table, "y", GLOBAL).labels


@pytest.mark.parametrize("method", [GLOBAL, qr.AutoRecalibrator(n_jobs=1)], ids=repr)
def test_a_cutoff_inside_calibration_sees_no_later_outcome(method):
    table = walks(3, range(60), 4)
    past, new = table.query("ds <= 60"), table.query("ds > 60 and cutoff < 60")
    first, second = (
        qr.recalibrate("yhat", rows, "y", method, **LABELS).predict_interval(new)
        for rows in (past, past.assign(y=past["y"] + 8 * (past["ds"] == 60)))
    )
    assert_array_equal(first, second)


def test_a_monday_is_as_any_other_business_day():
    days = pd.bdate_range("2023-01-02", periods=400)
    y = lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=400))
    table = pd.DataFrame({"day": days, "number": range(400), "yhat": 0.0, "y": y})
    dated, numbered = (
        qr.recalibrate("yhat", table[:300], "y", GLOBAL, time=time).backtest(table[300:], "y")
        for time in ("day", "number")
    )
    assert_allclose(dated.interval(), numbered.interval(), atol=0.02)


def test_constant_series_are_held_and_leave_the_others_alone():
    rng, (day, ids) = np.random.default_rng(5), np.indices((61, 30)).reshape(2, -1)
    is_live, yhat = ids % 3 > 0, rng.uniform(50, 150, 30)[ids]
    y = yhat + is_live * rng.normal(0, 5, len(ids))
    table = pd.DataFrame({"unique_id": ids, "ds": day, "yhat": yhat, "y": y})
    model = qr.recalibrate("yhat", table[day < 60], "y", **LABELS)
    lower, upper = model.predict_dist(table[day == 60]).interval()
    is_live, y = is_live[:30], y[day == 60]
    assert np.mean((upper - lower)[is_live]) == pytest.approx(19.6, rel=0.2)
    assert ((lower <= y) & (y <= upper) & (upper - lower < 1))[~is_live].all()


@pytest.mark.parametrize("value", [0.0, 12.5, 1e9])
def test_a_constant_series_alone_is_held(value):
    table = pd.DataFrame({"ds": range(61), "yhat": value, "y": value})
    model = qr.recalibrate("yhat", table[:50], "y", time="ds")
    lower, upper = model.backtest(table[50:], "y").interval()
    assert ((lower <= value) & (value <= upper)).all()


def test_a_narrow_series_keeps_its_mean_under_a_skewed_family():
    rng, (day, ids) = np.random.default_rng(0), np.indices((41, 20)).reshape(2, -1)
    shape = np.where(ids < 10, 2, 500)
    y = 100 * rng.gamma(shape, 1 / shape)
    table = pd.DataFrame({"unique_id": ids, "ds": day, "yhat": 100.0, "y": y})
    model = qr.recalibrate("yhat", table[day < 40], "y", GLOBAL, family="gamma", **LABELS)
    assert_allclose(model.predict(table[day == 40][10:]), 100, rtol=0.02)
