"""Totals and joint draws, against the closed forms of normal errors."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, stats

import quantrecal as qr
from tests.saved.cases import CASES, NEW, ROWS, labelled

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


def regions(count, size, days, rng, within=0.6, between=0.0):
    """Shops whose errors correlate `within` their region, and `between` regions."""
    shop, day = np.indices((count * size, days)).reshape(2, -1)
    parts = rng.normal(size=days)[day], rng.normal(size=(count, days))[shop // size, day]
    y = np.sqrt(between) * parts[0] + np.sqrt(within - between) * parts[1]
    y += np.sqrt(1 - within) * rng.normal(size=len(y))
    return pd.DataFrame({"shop": shop, "region": shop // size, "day": day, "y": y})


@pytest.mark.parametrize(("count", "between"), [(6, 0), (6, 0.2), (30, 0)])
def test_each_level_of_an_undeclared_hierarchy_is_right(count, between, tmp_path):
    rows = regions(count, 10, 123, np.random.default_rng(0), between=between)
    past, new = rows.query("day < 120"), rows.query("day >= 120")
    model = qr.recalibrate(standard, past, "y", GLOBAL, groups="shop", time="day")
    region = 10 + 90 * 0.6
    variances = {
        ("region", "day"): region,
        ("region",): 3 * region,
        ("shop",): 3,
        ("day",): count * region + count * (count - 1) * 100 * between,
    }
    for by, variance in variances.items():
        found = model.predict_total(new, by=list(by)).std().mean()
        assert found == pytest.approx(np.sqrt(variance), rel=0.15)
    qr.save(model, tmp_path / "model.qr")
    loaded = qr.load(tmp_path / "model.qr", model=standard)
    assert np.array_equal(model.simulate(new, 3, rng=0), loaded.simulate(new, 3, rng=0))


def test_series_that_take_from_each_other_correlate_negatively():
    rng = np.random.default_rng(0)
    # A correlation of zero is estimated to 0.02 from this many days, and drawn to 0.01.
    rows = regions(5, 2, 2500, rng, within=0.8)
    rows["y"] *= np.where(rows["shop"] % 2, -1, 1)
    model = qr.recalibrate(standard, rows, "y", GLOBAL, groups="shop", time="day")
    draws = model.simulate(pd.DataFrame({"shop": [0, 1, 2, 99], "day": 2500}), 10_000, rng=0)
    assert np.corrcoef(draws)[0, 1:] == pytest.approx([-0.8, 0, 0], abs=0.07)


@pytest.mark.parametrize(("carried", "days", "most"), [(-0.9, 30, 2), (0, 90, 1.25)])
def test_errors_that_cancel_or_are_independent_give_no_needless_width(carried, days, most):
    widths = []
    for seed in range(8):
        shocks = np.random.default_rng(seed).normal(size=301)
        past = pd.DataFrame({"day": np.arange(300), "y": shocks[1:] + carried * shocks[:-1]})
        model = qr.recalibrate(standard, past, "y", GLOBAL, time="day")
        widths.append(model.predict_total(pd.DataFrame({"day": 300 + np.arange(days)})).std())
    true = np.sqrt(1 + carried**2 + (days - 1) * (1 + carried) ** 2)
    assert 0.9 < np.mean(widths) / true < most


def test_detected_units_are_told_apart_by_their_column_where_new_rows_have_it():
    rows = in_groups(300, 10, 0.5, np.random.default_rng(0)).sample(frac=1, random_state=0)
    model = qr.recalibrate(standard, rows, "y", features=["x"])
    assert "300 units in the column 'unit'; worth" in repr(model)
    new = pd.DataFrame({"unit": [-1, -2, -1], "x": 0.0})
    for columns, expected in (["unit", "x"], [0, 0.5]), (["x"], [0, 0]):
        found = np.corrcoef(model.simulate(new[columns], 10_000, rng=0))[0, 1:]
        assert found == pytest.approx(expected, abs=0.07)


def test_totals_by_several_columns_carry_their_labels(grouped):
    model, new = grouped
    new = new.assign(side=np.where(new["x"] > 0, "right", "left")).set_axis(range(90, 0, -3))
    expected = new.assign(mean=model.predict_dist(new).mean()).groupby(["side", "unit"])["mean"]
    polars = pl.from_dict(new.to_dict("list"))
    for X, by in (new, ["side", "unit"]), (new, new[["side", "unit"]]), (polars, ("side", "unit")):
        totals = model.predict_total(X, by=by)
        pd.testing.assert_series_equal(
            pd.Series(totals.mean(), totals.index, name="mean"), expected.sum()
        )
    assert totals[1:3].index.equals(totals.index[1:3])
    assert model.predict_total(new, by="side").index.tolist() == ["left", "right"]
    assert model.predict_total(new, by=list(new["side"])).index.tolist() == ["left", "right"]
    with pytest.raises(ValueError, match="missing the column 'site'"):
        model.predict_total(new, by=["side", "site"])


def test_a_file_with_the_first_copula_gives_the_totals_that_it_gave():
    case = CASES["model_groups"]
    model = case.load(Path(__file__).parents[1] / "saved" / "version_2" / "model_groups.qr")
    total = model.predict_total(labelled(NEW, tries=7, start=ROWS))
    assert total.quantiles([0.05, 0.95])[0] == pytest.approx([746.467091, 807.143966])


def test_neighbouring_groups_may_belong_to_a_larger_one():
    rng = np.random.default_rng(0)
    rows = in_groups(1000, 8, 0.2, rng)
    rows["y"] = np.sqrt(0.7) * rows["y"] + np.sqrt(0.3) * rng.normal(size=200).repeat(40)
    model = qr.recalibrate(standard, rows, "y", GLOBAL, groups="unit")
    # Only distance in the table shows the larger groups, which gives two thirds of their effect.
    variance = 0.3 * 40**2 * 2 / 3 + 0.7 * 5 * (8 + 8 * 7 * 0.2)
    assert model.predict_total(rows[:40]).std() == pytest.approx(np.sqrt(variance), rel=0.15)
