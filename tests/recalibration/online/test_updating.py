"""`update` and `backtest`: what a forecast may know, and what an update leaves behind."""

import io
import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quantrecal as qr
from quantrecal.corrections.online import filters, window
from quantrecal.recalibration.online import starting

PROBS = [0.025, 0.3, 0.5, 0.975]
GLOBAL, LOCAL = qr.GlobalRecalibrator(), qr.LocalRecalibrator(fraction=0.5)


def panel(times=60, seed=0):
    """Three drifting series. One starts late, one ends early, and some times are missing."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"day": np.repeat(np.arange(times), 3), "store": [*"abc"] * times})
    table["x"] = rng.normal(size=len(table))
    table["y"] = table["x"] + np.sin(table["day"] / 5) + rng.normal(size=len(table))
    return table.query(
        "not (store == 'a' and day < 45) and not (store == 'c' and day > 50) and day % 11 != 3"
    )


def with_horizons(table):
    return pd.concat([table.assign(made=table["day"] - ahead) for ahead in (1, 2, 4)])


def normal(rows):
    return qr.Normal(mean=np.asarray(rows["x"]), sd=1)


def poisson(rows):
    return qr.Poisson(mean=np.exp(np.asarray(rows["x"])))


def calibrated(table, method=GLOBAL, model=normal, **keywords):
    """A model of the first 40 days, and the later rows."""
    labels = {"groups": "store", "time": "day", "cutoff": "made" if "made" in table else None}
    past, later = table[table["day"] < 40], table[table["day"] >= 40]
    return qr.recalibrate(model, past, "y", method, features="x", **labels, **keywords), later


def saved(model):
    stream = io.BytesIO()
    qr.save(model, stream)
    return stream.getvalue()


def reloaded(model):
    return qr.load(io.BytesIO(saved(model)), model=model.model)


def one_time_at_a_time(model, later, between=lambda model: model):
    """The literal loop: forecast each row at its cutoff, and update at each time."""
    made = later["made"] if "made" in later else later["day"] - 1
    quantiles = np.empty((len(later), len(PROBS)))
    for day in range(made.min(), later["day"].max() + 1):
        if (later["day"] == day).any():
            model = between(model.update(later[later["day"] == day], "y"))
        if (made == day).any():
            quantiles[made == day] = model.predict_dist(later[made == day]).quantiles(PROBS)
    return model, quantiles


COUNTS = panel().assign(y=lambda table: np.exp(table["y"] / 2).round())
CASES = {
    "global": (panel(), GLOBAL, normal),
    "local": (panel(), LOCAL, normal),
    "default": (panel(47), qr.AutoRecalibrator(n_jobs=1), normal),
    "counts": (COUNTS, GLOBAL, poisson),
    "horizons": (with_horizons(panel()), LOCAL, normal),
}


@pytest.mark.parametrize("case", CASES)
def test_backtest_is_the_loop_of_forecasts_and_updates_and_changes_nothing(case):
    model, later = calibrated(*CASES[case])
    later, before = later.sample(frac=1, random_state=0), saved(model)
    at_once = model.backtest(later, "y").quantiles(PROBS)
    assert saved(model) == before
    assert_allclose(one_time_at_a_time(model, later)[1], at_once, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("case", ["global", "counts", "horizons"])
def test_batches_and_files_change_no_bit(case):
    model, later = calibrated(*CASES[case])
    last = later[later["day"] == 59]
    future = last.assign(day=61, **({"made": 59} if "made" in last else {}))
    expected = copy(model).update(later, "y").predict_dist(future)
    for between in (reloaded, lambda model: pickle.loads(pickle.dumps(model))):
        found = one_time_at_a_time(copy(model), later, between)[0].predict_dist(future)
        assert_array_equal(found.knots, expected.knots)


def test_a_row_with_tied_draws_changes_no_other_row_of_its_batch():
    rng, day = np.random.default_rng(0), np.arange(260)
    x = rng.normal(size=len(day))
    draws = x[:, None] + rng.gamma(1, size=(len(day), 15))
    draws[-1, 1] = draws[-1, 0]
    y = x + np.sin(2 * x) + rng.normal(1, 0.3, len(day))
    fitted = qr.AutoRecalibrator(n_jobs=1).fit(qr.Empirical(draws[:200]), y[:200], time=day[:200])

    def knots(rows):
        return fitted.backtest(qr.Empirical(draws[rows]), y[rows], time=day[rows]).knots

    assert_allclose(knots(slice(200, None))[:, :-1], knots(slice(200, -1)), rtol=1e-6)


@pytest.mark.parametrize("case", ["global", "horizons"])
def test_no_forecast_sees_an_outcome_after_its_cutoff(case):
    model, later = calibrated(*CASES[case])
    made = later["made"] if "made" in later else later["day"] - 1
    altered = later.assign(y=later["y"] + 5 * (later["day"] >= 52))
    first, second = (model.backtest(rows, "y").quantiles(PROBS) for rows in (later, altered))
    assert_array_equal(first[made < 52], second[made < 52])
    assert (first[made >= 52] != second[made >= 52]).all()
    # Nor does one that is asked for afterwards.
    again = model.update(altered, "y").predict_dist(later[made >= 50]).quantiles(PROBS)
    assert_allclose(again, second[made >= 50])


@pytest.mark.parametrize("table", [panel(43), with_horizons(panel(43))], ids=["one", "several"])
def test_a_late_outcome_gives_what_it_would_have_on_time(table):
    model, later = calibrated(table)
    late, future = later["day"] == 40, later[later["day"] == 42][:2].assign(day=50)
    in_order = copy(model).update(later, "y").predict_dist(future).knots
    without = model.update(later[~late], "y").predict_dist(future).knots
    assert abs(without - in_order).max() > 0.01
    assert_array_equal(model.update(later[late], "y").predict_dist(future).knots, in_order)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_update_leaves_the_model_whole(failure, monkeypatch):
    model, later = calibrated(panel())
    before, learn, fits = saved(model), qr.GlobalRecalibrator._learn, []

    def fail_at_second_fit(self, rows):
        fits.append(rows)
        if len(fits) == 2:
            raise failure
        return learn(self, rows)

    monkeypatch.setattr(qr.GlobalRecalibrator, "_learn", fail_at_second_fit)
    with pytest.raises(failure):
        model.update(later, "y")
    assert saved(model) == before


def test_state_stops_growing_and_older_input_is_refused(monkeypatch):
    monkeypatch.setattr(starting, "_WINDOW_ROWS", 200)
    rng, day = np.random.default_rng(0), np.arange(2400)
    # Series come and go, so their names must be forgotten too.
    table = pd.DataFrame({"day": day, "store": day // 10, "x": 0.0, "y": rng.normal(size=2400)})
    model, later = calibrated(table)
    sizes = [len(saved(model.update(rows, "y"))) for _, rows in later.groupby(later["day"] // 400)]
    assert max(sizes) < 1.15 * min(sizes)
    with pytest.raises(ValueError, match="time is too early in row 0"):
        model.update(table[100:101], "y")
    with pytest.raises(ValueError, match="time is too early in row 0"):
        model.predict(table[100:101])


def test_rows_without_their_series_are_forecast_as_a_new_one():
    model, later = calibrated(panel().assign(y=lambda t: t["y"] + 5 * (t["store"] == "b")))
    row = later[later["store"] == "b"][:1]
    unnamed = model.predict(row.drop(columns="store")).item()
    assert unnamed == model.predict(row.assign(store="new")).item() < model.predict(row).item() - 1


def zero_floor():
    return panel().assign(y=lambda table: table["y"].clip(0))


def test_a_bound_goes_with_the_second_outcome_beyond_it():
    model, later = calibrated(with_horizons(zero_floor()))
    is_odd = later["day"].isin([43, 50]) & (later["store"] == "b")
    later = later.assign(y=later["y"].mask(is_odd, -1.0))
    at_once = model.backtest(later, "y")
    assert_array_equal(at_once.support()[0], np.where(later["made"] < 50, 0, -np.inf))
    model, quantiles = one_time_at_a_time(reloaded(model), later)
    assert_allclose(quantiles, at_once.quantiles(PROBS), atol=1e-6)
    assert "bounds=(None, None)" in repr(model)


@pytest.mark.parametrize(
    ("family", "odd", "least"),
    [("gamma", 0.0, 0.0), ("gamma", -1.0, -np.inf), ("poisson", 0.5, 0.0)],
)
def test_an_inferred_family_gives_way_but_the_users_own_does_not(family, odd, least):
    rng = np.random.default_rng(0)
    mean = rng.gamma(2, size=900)
    y = rng.poisson(mean) if family == "poisson" else mean * rng.gamma(4, 1 / 4, size=900)
    table = pd.DataFrame({"day": np.arange(900), "yhat": mean, "y": y.astype(float)})
    table.loc[[604, 610], "y"] = odd
    past, later = table[:600], table[600:]
    model = qr.recalibrate("yhat", past, "y", GLOBAL, time="day")
    assert model.reader.description.mean_range is not None
    lower, upper = model.backtest(later, "y").interval(0.9)
    assert 0.84 < later["y"].between(lower, upper).mean() < 0.98
    model = qr.load(io.BytesIO(saved(model.update(later[:20], "y"))))
    assert np.all(model.predict_dist(later[20:]).support()[0] == least)
    with pytest.raises(ValueError, match="y must be"):
        qr.recalibrate("yhat", past, "y", GLOBAL, time="day", family=family).update(later, "y")


def test_a_bound_that_the_user_gave_stays():
    model, later = calibrated(zero_floor(), bounds=(0, None))
    with pytest.raises(ValueError, match="at least 0, the lower of bounds"):
        model.update(later.assign(y=later["y"] - 1), "y")


def test_dates_serve_as_numbers_do():
    table = with_horizons(panel())
    model, later = calibrated(table)
    months = pd.period_range("2020-01", periods=70, freq="M")
    dated = table.assign(day=months[table["day"] + 5], made=months[table["made"] + 5])
    past = (table["day"] < 40).to_numpy()
    labels = {"groups": "store", "time": "day", "cutoff": "made"}
    by_date = qr.recalibrate(normal, dated[past], "y", GLOBAL, **labels)
    found, expected = by_date.backtest(dated[~past], "y"), model.backtest(later, "y")
    assert_allclose(found.quantiles(PROBS), expected.quantiles(PROBS), atol=1e-6)


def test_bad_input_is_named():
    base, y, day = qr.Normal(mean=0, sd=1), np.linspace(-2, 2, 50), np.arange(50)
    with pytest.raises(ValueError, match="need a calibration with time"):
        qr.GlobalRecalibrator().fit(base, y).update(base, y, time=day)
    with pytest.raises(ValueError, match="need a calibration with smooth=True"):
        qr.GlobalRecalibrator(smooth=False).fit(base, y, time=day).backtest(base, y, time=day)
    with pytest.raises(ValueError, match="cutoff needs time"):
        qr.GlobalRecalibrator().fit(base, y, cutoff=day)
    with pytest.raises(ValueError, match="cutoff must be before the row's time"):
        qr.GlobalRecalibrator().fit(base, y, time=day, cutoff=day)
    fitted = qr.GlobalRecalibrator().fit(base, y, time=day, groups=day % 2)
    with pytest.raises(ValueError, match="groups is needed"):
        fitted.update(base, y, time=day + 50)
    with pytest.raises(ValueError, match="cutoff has no use here"):
        fitted.update(base, y, time=day + 50, groups=day % 2, cutoff=day)
    with pytest.raises(ValueError, match="y is empty"):
        fitted.update(base, [], time=[], groups=[])
    model, later = calibrated(COUNTS, model=poisson)
    with pytest.raises(ValueError, match="whole number"):
        model.update(later.assign(y=0.5), "y")


@pytest.mark.parametrize(
    ("cutoff", "kind"),
    [(np.arange(50), "numbers"), (pd.to_timedelta(np.arange(50) % 3, unit="D"), "durations")],
)
def test_cutoffs_beside_dates_must_be_dates(cutoff, kind):
    base, y = qr.Normal(mean=0, sd=1), np.linspace(-2, 2, 50)
    days = pd.date_range("2024-01-01", periods=50)
    with pytest.raises(ValueError, match=f"must hold dates as time does, but it holds {kind}"):
        qr.GlobalRecalibrator().fit(base, y, time=days, cutoff=cutoff)


@pytest.mark.parametrize("rows", [2, 5, 45])
def test_a_few_rows_are_enough_to_start(rows):
    base, y = qr.Normal(mean=0, sd=1), np.random.default_rng(0).normal(2, size=rows + 200)
    day = np.arange(len(y))
    method = qr.LocalRecalibrator(n_neighbors=rows).fit(
        base, y[:rows], day[:rows] % 7, time=day[:rows]
    )
    lower, upper = method.backtest(base, y[rows:], day[rows:] % 7, time=day[rows:]).interval(0.9)
    assert 0.84 < np.mean((lower <= y[rows:]) & (y[rows:] <= upper)) < 0.96


def test_only_a_long_backtest_shows_its_progress(monkeypatch, capsys):
    model, later = calibrated(panel())
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("quantrecal.blocks.PATIENCE", 1000)
    model.backtest(later, "y")
    assert not capsys.readouterr().err
    monkeypatch.setattr("quantrecal.blocks.PATIENCE", 0)
    model.backtest(later, "y")
    assert f"/{len(later)} " in capsys.readouterr().err


@pytest.mark.parametrize("case", ["global", "horizons"])
def test_where_the_checkpoints_lie_changes_no_bit(case, monkeypatch):
    def knots(settled_at_once):
        monkeypatch.setattr(window, "_SETTLED_AT_ONCE", settled_at_once)
        model, later = calibrated(*CASES[case])
        is_late = later["day"] == 55
        for _, rows in later[~is_late].groupby("day"):
            model.update(rows, "y")
        return model.update(later[is_late], "y").predict_dist(later[later["day"] > 56]).knots

    assert_array_equal(knots(1), knots(10**9))


def test_an_update_of_one_row_does_not_learn_the_last_window_again(monkeypatch):
    window_number, store, step = np.indices((4, 50, 7)).reshape(3, -1)
    made, y = 7 * window_number, np.random.default_rng(0).normal(size=len(step))
    table = pd.DataFrame({"made": made, "day": made + step + 1, "store": store, "x": 0, "y": y})
    model, new = calibrated(table)[0], table.query("day == 1").assign(made=28, day=29)
    model.update(new[:1], "y")
    run, learned = filters.run, []
    monkeypatch.setattr(filters, "run", lambda *given: learned.append(given[6]) or run(*given))
    model.update(new[1:2], "y")
    assert sum(learned) <= 2


def test_late_outcomes_alone_can_bring_a_refit():
    model, later = calibrated(*CASES["default"])
    late = panel().query("30 <= day < 39").assign(store=lambda rows: "late " + rows["store"])
    model.update(late, "y")
    assert model.recalibrator.fitted_.rows > len(panel().query("day < 40"))
    assert np.isfinite(model.predict(later)).all()


@pytest.mark.parametrize(("known", "other"), [("day", "date"), ("date", "day")])
def test_time_cannot_change_between_numbers_and_dates(known, other):
    table = panel().assign(date=lambda rows: pd.to_datetime(rows["day"], unit="D"))
    past, later = table[table["day"] < 50], table[table["day"] >= 50]
    model = qr.recalibrate("x", past, "y", GLOBAL, time=known)
    with pytest.raises(ValueError, match=r"time must hold .* as in calibration"):
        model.update(later, "y", time=other)
    # A second recalibration hands the first its time in the right kind, also after saving.
    twice, file = qr.recalibrate(model, later, "y", GLOBAL), io.BytesIO()
    qr.save(twice, file)
    assert_array_equal(qr.load(file, model).predict(later), twice.predict(later))
