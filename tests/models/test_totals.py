"""Totals and joint draws, against the closed forms of normal errors."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, stats

import quantrecal as qr

GLOBAL = qr.GlobalRecalibrator()


def standard(X):
    return qr.Normal(mean=0, sd=1)


def autoregressive(shape, rng, phi=0.8):
    return signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=shape))


def sd_of_sum(times, phi=0.8):
    return np.sqrt((phi ** abs(np.subtract.outer(times, times))).sum())


def in_groups(groups, size, share, rng):
    unit = np.arange(groups).repeat(size)
    y = np.sqrt(share) * rng.normal(size=groups)[unit]
    y += np.sqrt(1 - share) * rng.normal(size=len(unit))
    return pd.DataFrame({"unit": unit, "x": rng.uniform(-1, 1, len(unit)), "y": y})


@pytest.fixture(scope="module")
def grouped():
    rows = in_groups(600, 10, 0.3, np.random.default_rng(0))
    return qr.recalibrate(standard, rows, "y", GLOBAL, groups="unit"), rows[:30]


def test_a_total_follows_the_gaps_between_its_dates():
    dates = pd.date_range("2000-01-01", periods=20_400, freq="h")
    rows = pd.DataFrame({"at": dates, "y": autoregressive(len(dates), np.random.default_rng(0))})
    past = rows[:20_000].sample(frac=0.7, random_state=0)
    model = qr.recalibrate(standard, past, "y", GLOBAL, time="at")
    for hours in np.arange(24), np.arange(0, 192, 8):
        new = rows.iloc[20_200 + hours].sample(frac=1, random_state=0)
        assert model.predict_total(new).std() == pytest.approx(sd_of_sum(hours), rel=0.08)


def test_rows_found_serially_dependent_are_taken_in_their_order():
    y = autoregressive(3000, np.random.default_rng(0))
    model = qr.recalibrate(standard, np.zeros((len(y), 1)), y)
    total = model.predict_total(np.zeros((24, 1)))
    assert total.std() == pytest.approx(sd_of_sum(np.arange(24)), rel=0.15)


def test_a_panel_has_a_part_for_each_time_and_a_part_for_each_series():
    rng = np.random.default_rng(0)
    y = np.sqrt(0.2) * rng.normal(size=600) + np.sqrt(0.8) * autoregressive((30, 600), rng)
    shop, day = np.indices(y.shape).reshape(2, -1)
    rows = pd.DataFrame({"shop": shop, "day": day, "y": y.ravel()})
    model = qr.recalibrate(standard, rows, "y", GLOBAL, groups="shop", time="day")
    new = pd.DataFrame({"shop": [0, 1, 0, 1], "day": [600, 600, 601, 603]})
    found = np.corrcoef(model.simulate(new, 20_000, rng=0))
    assert found[0, 1:] == pytest.approx([0.2, 0.8 * 0.8, 0], abs=0.05)
    assert found[1, 3] == pytest.approx(0.8 * 0.8**3, abs=0.05)


def test_rows_are_dependent_within_a_group_only(grouped):
    model, new = grouped
    variance = 10 + 10 * 9 * 0.3
    assert model.predict_total(new, by="unit").var() == pytest.approx([variance] * 3, rel=0.12)
    assert model.predict_total(new).var() == pytest.approx(3 * variance, rel=0.12)


@pytest.mark.parametrize("method", [qr.LocalRecalibrator(100), qr.AutoRecalibrator()], ids=repr)
def test_the_dependence_is_that_of_the_errors_that_a_method_leaves(method):
    rows = in_groups(200, 10, 0.5, np.random.default_rng(0))
    rows["y"] += 4 * rows["x"]
    model = qr.recalibrate(standard, rows, "y", method, groups="unit", features=["x"])
    draws = model.simulate(pd.DataFrame({"unit": 0, "x": [-0.3, 0.3]}), 10_000, rng=0)
    assert np.corrcoef(draws)[0, 1] == pytest.approx(0.5, abs=0.1)


def test_events_keep_their_dependence_and_their_total_is_a_count():
    rng = np.random.default_rng(0)
    rows = in_groups(2000, 20, 0.3, rng)
    rows["y"] = 1.0 * (rows["y"] > stats.norm.isf(0.2))
    base = qr.Poisson(mean=0.2)
    model = qr.recalibrate(lambda X: base, rows, "y", GLOBAL, groups="unit")
    total = model.predict_total(rows[:20])
    assert total.std() == pytest.approx(rows.groupby("unit")["y"].sum().std(), rel=0.1)
    counts = np.arange(12)
    assert np.array_equal(total.ppf(total.cdf(counts)), counts)
    assert np.exp(total.logpdf(counts)).cumsum() == pytest.approx(total.cdf(counts))
    assert total.ppf(1e-9) == 0


def test_independent_rows_share_the_error_of_a_small_calibration():
    y = np.random.default_rng(0).normal(size=200)
    model = qr.recalibrate(standard, np.zeros((200, 1)), y, GLOBAL)
    new = np.zeros((1000, 1))
    independent = model.predict_dist(new).var().sum()
    assert model.predict_total(new).var() / independent == pytest.approx(1 + 1000 / 200, rel=0.06)


@pytest.mark.parametrize(
    "method",
    [
        qr.GlobalRecalibrator(smooth=False),
        qr.GlobalRecalibrator(guarantee=True),
        qr.LocalRecalibrator(50, smooth=False),
        qr.AutoRecalibrator(guarantee=True),
    ],
    ids=repr,
)
def test_joint_draws_keep_each_rows_forecast(method):
    rows = in_groups(100, 4, 0.3, np.random.default_rng(0))
    rows["y"] = np.exp(rows["y"] / 2)
    base = qr.Gamma(mean=1, shape=3)
    model = qr.recalibrate(lambda X: base, rows, "y", method, groups="unit", features=["x"])
    draws, dist = model.simulate(rows[:4], 5000, rng=0), model.predict_dist(rows[:4])
    for y in 0.5, 1, 2:
        assert (draws <= y).mean(axis=1) == pytest.approx(dist.cdf(y), abs=0.025)
    total = model.predict_total(rows[:4])
    assert total.mean() == pytest.approx(dist.mean().sum())
    assert total.ppf(1e-300) >= 0
    assert total.ppf(0.9) == pytest.approx(np.quantile(draws.sum(axis=0), 0.9), rel=0.03)


def test_totals_come_in_the_labels_own_order(grouped):
    model, new = grouped
    labels = np.repeat([10, 9, 100], [20, 1, 9])
    assert model.predict_total(new, by=labels).std().argsort().tolist() == [0, 2, 1]


def test_results_repeat_after_saving_and_for_any_frame(grouped, tmp_path):
    model, new = grouped
    qr.save(model, tmp_path / "model.npz")
    loaded = qr.load(tmp_path / "model.npz", model=standard)
    other = pl.from_dict(new.to_dict("list"))
    assert np.array_equal(model.simulate(new, 5, rng=1), loaded.simulate(other, 5, rng=1))
    assert not np.array_equal(model.simulate(new, 5, rng=1), model.simulate(new, 5, rng=2))
    ends = [each.predict_total(new, by="unit").interval() for each in (model, loaded)]
    assert np.array_equal(*ends)


def test_memory_is_far_below_rows_times_draws(grouped):
    model, _ = grouped
    new = in_groups(2000, 10, 0.3, np.random.default_rng(0))
    tracemalloc.start()
    model.predict_total(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * 1000 * 0.75


def test_bad_input_is_named(grouped):
    model, new = grouped
    assert model.simulate(new[:0], 3).shape == (0, 3)
    with pytest.raises(ValueError, match="X is empty"):
        model.predict_total(new[:0])
    with pytest.raises(ValueError, match="missing the column 'unit'"):
        model.predict_total(new[["x"]])
    with pytest.raises(ValueError, match="by must be known for every row"):
        model.predict_total(new[:2], by=["a", None])
    with pytest.raises(ValueError, match="n must be"):
        model.simulate(new, 2.5)
    ungrouped = qr.recalibrate(standard, new, "y", GLOBAL)
    with pytest.raises(ValueError, match="groups has no use here"):
        ungrouped.predict_total(new, groups="unit")
