"""What befalls a stream in use: revisions, bad days, bad rows, threads and retraining."""

import io
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import quantrecal as qr
from quantrecal.recalibration.online import starting
from tests.recalibration.online.test_tables import GLOBAL, LABELS, walks
from tests.recalibration.online.test_updating import saved

AUTO = qr.AutoRecalibrator(n_jobs=1)


def shops(days, count=5, seed=0):
    """Errors of sd 5 about a forecast of 100."""
    day, ids = np.indices((days, count)).reshape(2, -1)
    y = np.random.default_rng(seed).normal(100, 5, len(day))
    return pd.DataFrame({"unique_id": ids, "ds": day, "yhat": 100.0, "y": y})


def calibrated(table, days, method=GLOBAL):
    return qr.recalibrate("yhat", table[table["ds"] < days], "y", method, **LABELS)


def knots(model, rows):
    return model.predict_dist(rows).knots


# The eighth day after calibration brings a refit.
@pytest.mark.parametrize("day", [41, 47], ids=["between refits", "at a refit"])
@pytest.mark.parametrize("method", [GLOBAL, AUTO], ids=repr)
def test_a_revised_outcome_gives_what_the_right_one_would_have(method, day):
    table = shops(51)
    model, later, new = calibrated(table, 40, method), table.query("40 <= ds < 50"), table[-5:]
    expected = knots(copy(model).update(later, "y"), new)
    model.update(later.assign(y=later["y"].mask(later["ds"] == day, 70.0)), "y")
    assert abs(knots(model, new) - expected).max() > 0.1
    assert_allclose(knots(model.update(later[later["ds"] == day], "y"), new), expected, atol=1e-6)


def test_a_revision_holds_for_every_cutoff():
    table = walks(3, range(45), 3)
    model, later = calibrated(table, 40), table.query("40 <= ds < 43")
    new = table.query("cutoff == 42")
    expected = knots(copy(model).update(later, "y"), new)
    model.update(later.assign(y=later["y"] + 50 * (later["ds"] == 41)), "y")
    model.update(later.query("ds == 41 and h == 2"), "y")
    assert_allclose(knots(model, new), expected, atol=1e-4)


def test_a_growing_table_can_be_sent_whole_each_time():
    table = walks(3, range(60), 3)
    once, often = calibrated(table, 40), calibrated(table, 40)
    once.update(table.query("40 <= ds < 58"), "y")
    for day in (45, 45, 52, 58):
        often.update(table[table["ds"] < day], "y")
    new = table.query("cutoff == 57")
    assert_array_equal(knots(often, new), knots(once, new))
    before = saved(often)
    assert saved(often.update(table.query("50 <= ds < 58"), "y")) == before


def test_of_two_rows_with_one_key_the_later_counts():
    table = shops(42)
    model, day = calibrated(table, 40), table.query("ds == 40")
    expected = knots(copy(model).update(day, "y"), table[-5:])
    model.update(pd.concat([day.assign(y=0.0), day]), "y")
    assert_array_equal(knots(model, table[-5:]), expected)


def test_equal_events_of_one_day_all_count_but_a_whole_batch_does_not_twice():
    y = np.random.default_rng(0).poisson(1, 370)
    table = pd.DataFrame({"ds": np.arange(370) // 5, "yhat": 1.0, "y": y})
    model = qr.recalibrate("yhat", table[:300], "y", GLOBAL, time="ds")
    for row in range(300, 350):
        model.update(table[row : row + 1], "y")
    model.update(table[350:359], "y").update(table[350:359], "y").update(table[360:], "y")
    assert "378 rows" in repr(model)
    for again in (table[360:][::-1], table[:300]):
        with pytest.raises(ValueError, match="repeats a whole batch"):
            model.update(again, "y")


@pytest.mark.parametrize("on_recalibrator", [False, True])
def test_no_outcome_is_lost_between_threads(on_recalibrator):
    table = shops(129, 4)
    model, later = calibrated(table, 120), table.query("120 <= ds < 128")
    expected = knots(copy(model).update(later, "y"), table[-4:])

    def work(shop):
        for _, row in later[later["unique_id"] == shop].groupby("ds"):
            if on_recalibrator:
                base, labels = model.base_dist(row), {"time": row["ds"], "groups": row["unique_id"]}
                model.recalibrator.update(base, row["y"], **labels)
            else:
                model.update(row, "y").predict_interval(table[-4:])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert_array_equal(knots(model, table[-4:]), expected)


@pytest.mark.parametrize("typo", ["2042-03-21", "1970-01-01"])
def test_an_absurd_time_is_refused_and_changes_nothing(typo):
    table = shops(90).assign(ds=lambda rows: pd.to_datetime(rows["ds"], unit="D", origin="2024"))
    model, later = qr.recalibrate("yhat", table[:400], "y", GLOBAL, **LABELS), table[400:].copy()
    before = saved(model)
    later.loc[403, "ds"] = pd.Timestamp(typo)
    with pytest.raises(ValueError, match="time is absurdly far from the other times in row 3 "):
        model.update(later, "y")
    assert saved(model) == before
    with pytest.raises(ValueError, match="absurdly far from the other times in row 403 "):
        qr.recalibrate("yhat", pd.concat([table[:400], later]), "y", GLOBAL, **LABELS)


def test_a_time_that_is_only_a_little_too_late_does_no_harm():
    table = shops(141)
    table["y"] += 20 * (table["ds"] > 60)
    model, later = calibrated(table, 40), table.query("40 <= ds < 140")
    expected = copy(model).update(later, "y").predict_interval(table[-5:])
    model.update(later[:1].assign(ds=405), "y").update(later, "y")
    assert_allclose(model.predict_interval(table[-5:]), expected, atol=1)
    assert 100 < model.recalibrator.fitted_.stream.fits[-1].time < 140


@pytest.mark.parametrize("times", [[40, pd.Timestamp("2024-01-01")], [pd.Timestamp("2024"), 40]])
def test_times_of_mixed_kinds_are_refused(times):
    table = shops(41)
    with pytest.raises((TypeError, ValueError), match=r"^time "):
        calibrated(table, 40).update(table[-2:].assign(ds=pd.Series(times, [203, 204])), "y")


@pytest.mark.parametrize("odd", [-1.0, 0.5])
def test_one_outcome_that_is_no_count_leaves_counts(odd):
    rng, day = np.random.default_rng(0), np.arange(400)
    rate = np.exp(np.sin(day / 9))
    one = pd.DataFrame({"ds": day, "yhat": rate, "y": rng.poisson(rate).astype(float)})
    table = pd.concat([one.assign(cutoff=day - ahead) for ahead in (1, 2)])
    table.loc[310, "y"] = odd
    model = qr.recalibrate("yhat", table.query("ds < 300"), "y", GLOBAL, time="ds")
    # It comes from two cutoffs and is sent twice, but is one outcome.
    model.update(table.query("300 <= ds < 350"), "y").update(table.query("ds == 310"), "y")
    model, new = qr.load(io.BytesIO(saved(model))), table.query("ds == 399")
    assert model.predict_dist(new).is_count
    second = table.query("ds == 370").assign(y=odd)
    assert not copy(model).update(second, "y").predict_dist(new).is_count
    model.update(table.query("ds == 310").assign(y=1.0), "y")
    assert model.update(second, "y").predict_dist(new).is_count


@pytest.mark.parametrize(("days", "sales"), [(3, 1.0), (3, 0.01), (20, 0.01)])
def test_days_out_of_stock_do_not_inflate_the_means(days, sales):
    for rng in map(np.random.default_rng, range(4)):
        mean = np.exp(4 + 0.8 * np.sin(np.arange(380) / 58))
        y = mean * rng.lognormal(-0.18, 0.6, 380)
        y[310 : 310 + days] = sales
        table = pd.DataFrame({"ds": range(380), "yhat": mean, "y": y})
        model = qr.recalibrate("yhat", table[:300], "y", GLOBAL, time="ds", family="lognormal")
        week = table[310 + days :][:7]
        assert (model.backtest(table[300:], "y").mean() / mean[300:]).max() < 2.5
        model.update(table[300 : 310 + days], "y")
        assert model.predict_total(week).mean() < 1.4 * week["yhat"].sum()


def test_a_slump_that_is_long_over_is_forgotten():
    covered, day = [], np.arange(737)
    for rng in map(np.random.default_rng, range(6)):
        yhat = 1000 + 100 * np.sin(day * 2 * np.pi / 7) + rng.normal(0, 30, 737)
        y = yhat * np.where((day >= 240) & (day < 330), 0.4, 1) + rng.normal(0, 40, 737)
        table = pd.DataFrame({"ds": day, "yhat": yhat, "y": y})
        model = qr.recalibrate("yhat", table[:730], "y", AUTO, time="ds")
        lower, upper = norm.cdf(model.predict_dist(table[730:]).interval(0.9), yhat[730:], 40)
        covered.append(upper - lower)
    assert np.mean(covered, axis=0) == pytest.approx([0.91] * 7, abs=0.05)


@pytest.mark.parametrize("bias_stays", [False, True])
def test_a_retrained_base_is_covered_at_once_and_soon_sharp(bias_stays):
    covered, width, day = [], [], np.arange(400)
    for rng in map(np.random.default_rng, range(10)):
        true = 100 + 5 * np.sin(day / 5)
        table = pd.DataFrame({"ds": day, "old": true - 10, "new": true - 10 * bias_stays})
        table["y"] = rng.normal(true)
        old = qr.recalibrate("old", table[:330].drop(columns="new"), "y", GLOBAL, time="ds")
        before, model = saved(old), old.retrained("new")
        assert saved(old) == before
        lower, upper = qr.load(io.BytesIO(saved(model))).backtest(table[330:], "y").interval()
        covered.append(norm.cdf(upper, true[330:]) - norm.cdf(lower, true[330:]))
        width.append((upper - lower) / 3.92)
    assert np.mean(covered, axis=0).min() > 0.9
    assert np.mean(width, axis=0)[10:30].mean() < (4 if bias_stays else 1.4)


def test_a_retrained_panel_keeps_its_series_and_horizons_sizes():
    table = walks(20, 4 * np.arange(21), 4)
    size = np.where(table["unique_id"] < 10, 1, 30)
    table["y"] = table["yhat"] + size * (table["y"] - table["yhat"])
    model = calibrated(table, 81, AUTO).retrained(lambda rows: rows["yhat"])
    new = table[table["cutoff"] == 80]
    ratio = model.predict_dist(new.drop(columns="cutoff")).std() / np.sqrt(new["h"])
    assert (ratio / size[new.index]).between(0.6, 3).all()
    assert "80 rows" in repr(model.update(new, "y"))
    with pytest.raises(ValueError, match="new_model must take the rows that the old model took"):
        model.retrained(lambda rows: rows["price"])
    with pytest.raises(ValueError, match="new_model must predict a point"):
        model.retrained(lambda rows: qr.Normal(mean=rows["yhat"].to_numpy(), sd=1))


@pytest.mark.parametrize("method", [GLOBAL, AUTO], ids=repr)
def test_a_diagnosis_of_updated_rows_judges_the_forecasts_made_then(method):
    table = walks(3, range(90), 3)
    model, later = calibrated(table, 40, method), table.query("ds >= 40")
    then = model.backtest(later, "y")
    model.update(later, "y")
    assert_allclose(knots(model, later), then.knots, atol=1e-6)
    expected = qr.diagnose(then, y=later["y"], clusters=later["unique_id"], time=later["ds"])
    assert qr.diagnose(model, later, "y").gap == pytest.approx(expected.gap)


def test_shortening_the_window_changes_no_forecast(monkeypatch):
    table = walks(2, range(400), 3)
    later = table.query("ds >= 50")
    monkeypatch.setattr(starting, "_WINDOW_ROWS", 100)
    model = calibrated(table, 50)
    at_once = model.backtest(later, "y").knots
    for day in range(50, 402, 7):
        model.update(later[later["ds"].between(day, day + 6)], "y")
    assert len(model.recalibrator.fitted_.stream.window) < 500
    is_last = (later["cutoff"] >= 350).to_numpy()
    assert_array_equal(knots(model, later[is_last]), at_once[:, is_last])


def test_the_forward_gain_is_that_of_the_backtest():
    table = shops(600, 1).assign(yhat=90.0)
    model, later = calibrated(table, 2), table[2:]
    ratio = np.divide(
        *(
            qr.crps(later["y"], dist).mean()
            for dist in (model.backtest(later, "y"), model.base_dist(later))
        )
    )
    account = repr(model.update(later, "y"))
    assert "last outcome at 599" in account
    gain = float(account.split("forward gain of ")[1].split("%")[0])
    assert gain == pytest.approx(100 * (1 - ratio), abs=3)
