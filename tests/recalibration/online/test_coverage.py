"""Streams stay calibrated: after a change, against an adversary, by series and by horizon."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import quantrecal as qr
from quantrecal.recalibration.online import starting

BASE = qr.Normal(mean=0, sd=1)


def backtest(y, known, base=BASE, **labels):
    """The forecasts of the rows after the first `known`."""
    labels.setdefault("time", np.arange(len(y)))
    past, later = (
        {name: values[rows] for name, values in labels.items()}
        for rows in (slice(known), slice(known, None))
    )
    return qr.GlobalRecalibrator().fit(base, y[:known], **past).backtest(base, y[known:], **later)


def covers(dist, y, level=0.95):
    lower, upper = dist.interval(level)
    return (lower <= y) & (y <= upper)


def interval_score(dist, y):
    lower, upper = dist.interval(0.95)
    return np.mean(upper - lower + 40 * ((lower - y).clip(0) + (y - upper).clip(0)))


def autoregressive(shape, seed=0):
    """AR(0.8) of unit variance along the last axis."""
    return lfilter([0.6], [1, -0.8], np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize(("shift", "stretch"), [(3, 1), (0, 2)])
def test_coverage_is_back_within_thirty_times_of_a_change(shift, stretch):
    covered = []
    for seed in range(20):
        y = np.random.default_rng(seed).normal(size=450)
        y[400:] = shift + stretch * y[400:]
        covered.append(covers(backtest(y, 400), y[400:])[20:40])
    assert np.mean(covered) > 0.9


def test_a_right_model_loses_little():
    y = np.random.default_rng(0).normal(size=4000)
    assert interval_score(backtest(y, 500), y[500:]) < 1.03 * interval_score(BASE, y[500:])


def test_dependent_errors_sharpen_the_forecast_until_outcomes_stop():
    y = autoregressive(2000)
    assert interval_score(backtest(y, 500), y[500:]) < 0.7 * interval_score(BASE, y[500:])
    y[-3:] = 2.5
    fitted = qr.GlobalRecalibrator().fit(BASE, y, time=np.arange(2000))
    forecast = fitted.predict_dist(BASE, time=[2000, 2005, 2100])
    assert forecast.mean()[0] > 1.5 > forecast.mean()[1] > 0.2 > abs(forecast.mean()[2])
    assert forecast.std()[0] < 0.8 < forecast.std()[2] < 1.2


def test_one_wild_outcome_is_soon_forgotten():
    y = np.random.default_rng(0).normal(size=800)
    y[500] = 1e9
    later = backtest(y, 400)[110:]
    assert interval_score(later, y[510:]) < 1.15 * interval_score(BASE, y[510:])


def test_an_adversary_cannot_keep_coverage_off_for_long(monkeypatch):
    """It sees each forecast, and puts the outcome just above the median for as long as it can.

    No filter can learn that, and only the tracker brings half the outcomes below the median.
    """
    monkeypatch.setattr(starting, "_WINDOW_ROWS", 100)
    rng = np.random.default_rng(0)
    fitted = qr.GlobalRecalibrator().fit(BASE, rng.normal(size=100), time=np.arange(100))
    before = fitted.fitted_.stream.window.latest.shared["offsets"][0, 0]
    probs, below = np.array([0.025, 0.25, 0.5, 0.75, 0.975]), []
    for time in range(100, 1100):
        quantiles = fitted.predict_dist(BASE, time=[time]).quantiles(probs)[0]
        y = quantiles[2] + 0.05 if quantiles[2] < 3 else rng.uniform(-3, 2.9)
        below.append(y <= quantiles)
        fitted.update(BASE, [y], time=[time])
    assert abs(np.mean(below, axis=0) - probs).max() < 0.1
    # The guarantee rests on this: the offsets add up every miss, however the window has moved.
    window = fitted.fitted_.stream.window
    tracked = np.isin(window.settings.probs.round(3), probs)
    moved = window.latest.shared["offsets"][0, 0] - before
    misses = (probs - np.array(below)).sum(axis=0)
    np.testing.assert_allclose(moved[tracked], window.settings.tracking_rate * misses, atol=1e-9)


def test_the_tracker_counts_each_horizons_own_misses():
    time, ahead = np.repeat(np.arange(200), 6), np.tile([1, 1, 1, 2, 7, 7], 200)
    y = np.random.default_rng(0).exponential(ahead)
    fitted = qr.GlobalRecalibrator().fit(
        BASE, y[:300], time=time[:300], cutoff=(time - ahead)[:300]
    )
    y, ahead, labels = y[300:], ahead[300:], {"time": time[300:], "cutoff": (time - ahead)[300:]}
    is_below = y <= fitted.backtest(BASE, y, **labels).ppf(0.9)
    before = fitted.fitted_.stream.window.latest.shared["offsets"][0]
    window = fitted.update(BASE, y, **labels).fitted_.stream.window
    moved = (window.latest.shared["offsets"][0] - before)[:, np.isclose(window.settings.probs, 0.9)]
    for horizon in (1, 2, 7):
        shortfall = 0.9 - is_below[ahead == horizon].mean()
        assert shortfall == pytest.approx(100 / 150 * moved[horizon - 1, 0])


def test_each_series_is_calibrated_whatever_its_size():
    rng, series, times = np.random.default_rng(0), 100, 100
    size = np.exp(np.linspace(-3, 3, series))
    y = (size * (rng.normal(size=series) + rng.normal(size=(times, series)))).ravel()
    time, groups = np.divmod(np.arange(len(y)), series)
    forecast = backtest(y, 60 * series, time=time, groups=groups)
    by_size = covers(forecast, y[60 * series :], 0.9).reshape(-1, 5, series // 5).mean(axis=(0, 2))
    assert abs(by_size - 0.9).max() < 0.05
    lower, upper = forecast[-series:].interval(0.9)
    relative_width = (upper - lower) / (2 * norm.ppf(0.95) * size)
    assert 0.6 < relative_width.min() < relative_width.max() < 2


def test_each_horizon_is_calibrated():
    """A random walk, forecast by its last value with the one-step sd at every horizon."""
    walk = np.random.default_rng(0).normal(size=2012).cumsum()
    time, ahead = np.repeat(np.arange(12, 2012), 12), np.tile(np.arange(1, 13), 2000)
    y = walk[time] - walk[time - ahead]
    forecast = backtest(y, 4800, time=time, cutoff=time - ahead)
    assert abs(covers(forecast, y[4800:], 0.9).reshape(-1, 12).mean(axis=0) - 0.9).max() < 0.04
    spread = forecast.std().reshape(-1, 12).mean(axis=0) / np.sqrt(np.arange(1, 13))
    assert 0.85 < spread.min() < spread.max() < 1.3


def test_counts_follow_a_drifting_rate():
    rate = np.exp(np.sin(np.arange(2000) / 100))
    y = np.random.default_rng(0).poisson(rate)
    forecast = backtest(y, 500, qr.Poisson(mean=1))
    assert np.mean(covers(forecast, y[500:])) > 0.95
    assert np.mean(abs(forecast.mean() / rate[500:] - 1)) < 0.25


def test_a_level_that_wanders_widens_a_forecast_far_ahead():
    covered, widening = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = 0.1 * rng.normal(size=1200).cumsum() + rng.normal(size=1200)
        fitted = qr.GlobalRecalibrator().fit(BASE, y[:600], time=np.arange(600))
        forecast = fitted.predict_dist(BASE, time=np.arange(600, 1200))
        covered.append(covers(forecast, y[600:]).mean())
        widening.append(forecast.std()[-1] / forecast.std()[0])
    assert np.mean(covered) > 0.88
    assert np.median(widening) > 1.5


def test_a_steady_bias_is_not_taken_for_a_wandering_level():
    y, base = 5 + np.random.default_rng(0).normal(size=300), qr.Normal(mean=0, sd=5)
    fitted = qr.GlobalRecalibrator().fit(base, y, time=np.arange(300))
    assert fitted.predict_dist(base, time=[300, 330, 600]).std().max() < 2


def test_a_calm_spell_is_not_expected_to_last_for_years():
    y = np.random.default_rng(0).normal(size=1500) * np.where(np.arange(1500) < 1000, 1, 0.65)
    fitted = qr.GlobalRecalibrator().fit(BASE, y, time=np.arange(1500))
    soon, late = fitted.predict_dist(BASE, time=[1500, 2500]).std()
    assert soon == pytest.approx(0.65, abs=0.1)
    assert late > 0.8


@pytest.mark.parametrize("jump", [100, 10_000])
def test_forecasts_are_sharp_again_after_a_vast_jump(jump):
    y = np.random.default_rng(0).normal(size=900) + jump * (np.arange(900) >= 400)
    assert interval_score(backtest(y, 300)[400:], y[700:]) < 1.4 * interval_score(
        BASE, y[700:] - jump
    )


def test_coverage_returns_after_a_long_spell_without_noise():
    y = np.random.default_rng(0).normal(size=900)
    y[310:700] = 0.3
    assert covers(backtest(y, 300)[450:], y[750:]).mean() > 0.88


def test_a_horizon_that_calibration_lacked_is_not_too_narrow():
    walk = np.random.default_rng(0).normal(size=609).cumsum()
    time, ahead = np.repeat(np.arange(9, 609), 2), np.tile([1, 9], 600)
    fitted = qr.GlobalRecalibrator().fit(
        BASE, walk[time] - walk[time - ahead], time=time, cutoff=time - ahead
    )
    assert fitted.predict_dist(BASE, time=[614], cutoff=[608]).std() > 0.9 * np.sqrt(6)


def test_one_window_of_a_panel_teaches_the_horizons():
    """That is what statsforecast's cross-validation gives by default."""
    walks = np.random.default_rng(0).normal(size=(200, 6)).cumsum(axis=1)
    series, day = np.indices(walks.shape).reshape(2, -1)
    table = pd.DataFrame(
        {"id": series, "ds": day + 1, "cutoff": 0, "yhat": 0.0, "y": walks.ravel()}
    )
    model = qr.recalibrate("yhat", table, "y", time="ds", cutoff="cutoff", groups="id")
    spread = model.predict_dist(table[:6].assign(ds=day[:6] + 7, cutoff=6)).std()
    assert spread[5] > 1.6 * spread[0]


def test_the_copula_follows_a_change_in_dependence():
    y = np.append(np.random.default_rng(1).normal(size=200), autoregressive(3000))
    table = pd.DataFrame({"y": y, "yhat": 0.0, "day": np.arange(len(y))})
    model = qr.recalibrate("yhat", table[:200], "y", qr.GlobalRecalibrator(), time="day")

    def correlation():
        return np.corrcoef(model.simulate(table[:2].assign(day=[3210, 3211]), 4000, rng=0))[0, 1]

    assert correlation() < 0.2
    model.update(table[200:], "y")
    assert correlation() == pytest.approx(0.75, abs=0.1)


def test_a_series_total_allows_for_its_level_being_estimated():
    rng = np.random.default_rng(0)
    y = 2 * rng.normal(size=300) + rng.normal(size=(54, 300))
    day, series = np.indices(y.shape).reshape(2, -1)
    table = pd.DataFrame({"y": y.ravel(), "yhat": 0.0, "day": day, "id": series})
    past, later = table[day < 40], table[day >= 40]
    model = qr.recalibrate("yhat", past, "y", qr.GlobalRecalibrator(), time="day", groups="id")
    assert 0.87 < covers(model.predict_total(later, by="id"), y[40:].sum(axis=0), 0.9).mean() < 0.97


def panel(series, days, rng):
    """The series' levels have an sd of 2, and the errors about them of 1."""
    y = 2 * rng.normal(size=series) + rng.normal(size=(days, series))
    day, ids = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"y": y.ravel(), "yhat": 0.0, "day": day, "id": ids})


@pytest.mark.parametrize("series", [8, 60])
def test_a_new_series_first_forecast_allows_for_its_unknown_level(series):
    covered = []
    for rng in map(np.random.default_rng, range(20)):
        past = panel(series, 40, rng)
        method = qr.GlobalRecalibrator().fit(BASE, past.y, groups=past.id, time=past.day)
        ends = method.predict_dist(BASE, time=[40], groups=["new"]).interval(0.9)
        covered.append(np.diff(norm.cdf(np.ravel(ends), scale=5**0.5)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_a_new_series_total_allows_for_its_unknown_level():
    past = panel(200, 40, np.random.default_rng(0))
    model = qr.recalibrate("yhat", past, "y", qr.GlobalRecalibrator(), time="day", groups="id")
    later = pd.DataFrame({"yhat": 0.0, "day": np.tile(np.arange(40, 50), 2)})
    later["id"] = np.repeat([0, 999], 10)
    old, new = model.predict_total(later, by="id").std()
    assert new == pytest.approx(np.sqrt(10**2 * 4 + 10), rel=0.2)
    assert old == pytest.approx(model.predict_total(later[:10]).std(), rel=0.05)


@pytest.mark.parametrize(
    ("times", "rows_each", "shared"), [(50, 1, 0), (4, 30, 0), (8, 50, 0.3), (16, 20, 0.8)]
)
def test_a_short_record_does_not_make_a_right_base_overconfident(times, rows_each, shared):
    truth, time, covered = qr.Normal(mean=[0], sd=1), np.arange(times).repeat(rows_each), []
    for rng in map(np.random.default_rng, range(60)):
        y = np.sqrt(shared) * rng.normal(size=times)[time]
        y += np.sqrt(1 - shared) * rng.normal(size=len(time))
        fitted = qr.GlobalRecalibrator().fit(truth, y, time=time)
        lower, upper = fitted.predict_dist(truth, time=[times]).interval()
        covered.append(truth.cdf(upper) - truth.cdf(lower))
    assert 0.93 < np.mean(covered) < 0.97


def test_the_first_forecast_after_calibration_follows_a_level_that_wanders():
    covered, step = [], np.sqrt(1 - 0.99**2)
    for rng in map(np.random.default_rng, range(60)):
        y = lfilter([step], [1, -0.99], rng.normal(size=1000))
        fitted = qr.GlobalRecalibrator().fit(BASE, y, time=np.arange(1000))
        ends = np.ravel(fitted.predict_dist(BASE, time=[1000]).interval())
        covered.append(np.diff(norm.cdf(ends, 0.99 * y[-1], step)))
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("df", [5, 20, 200])
@pytest.mark.parametrize("seed", range(3))
def test_heavy_tailed_errors_do_not_explode_through_a_t_base(df, seed):
    base, y = qr.StudentT(loc=0, scale=1, df=df), np.random.default_rng(seed).standard_t(2, 400)
    dist = backtest(y, 200, base)
    assert abs(dist.mean()).max() < abs(y).max() / 2
    assert qr.crps(y[200:], dist).mean() < 1.1 * qr.crps(y[200:], base).mean()


def test_no_tail_reaches_absurdly_far_beyond_all_the_outcomes():
    for rng in map(np.random.default_rng, range(8)):
        y = rng.normal(0, 0.2, 400) + (rng.random(400) < 0.08) * rng.lognormal(1, 1, 400)
        assert backtest(y, 200).ppf(0.9999).max() < 8 * y.max()
