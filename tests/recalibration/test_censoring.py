"""Censored outcomes and late entry, against the truth that they were simulated from."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

import quantrecal as qr

METHODS = {
    "global": qr.GlobalRecalibrator,
    "local": lambda: qr.LocalRecalibrator(n_jobs=1),
    "auto": lambda: qr.AutoRecalibrator(n_jobs=1),
}
TIMES = [0.3, 0.7, 1.2]
NEW = pd.DataFrame({"x": np.linspace(-0.8, 0.8, 9)})


def truth(rows, slope=1.0):
    return qr.Weibull(shape=1.5, scale=np.exp(slope * rows["x"]))


def wrong(rows):
    return qr.LogNormal(meanlog=0.5 + 0.1 * rows["x"], sdlog=1)


def followed(count=1500, slope=1.0, seed=0):
    """About 40% of the rows are censored, at times that depend on x."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.uniform(-1, 1, count)})
    y = truth(rows, slope).sample(1, rng).ravel()
    limit = np.minimum(rng.exponential(2 * np.exp(0.3 * rows["x"])), 3)
    return rows.assign(days=np.minimum(y, limit), died=y <= limit)


def error(model, slope=1.0):
    return abs(model.predict_survival(NEW, TIMES) - truth(NEW, slope).survival(TIMES)).mean(None)


@pytest.mark.parametrize("method", ["local", "auto"])
def test_a_local_method_recovers_each_rows_survival(method):
    model = qr.recalibrate(wrong, followed(), "days", METHODS[method](), event="died")
    assert abs(wrong(NEW).survival(TIMES) - truth(NEW).survival(TIMES)).mean() > 0.2
    assert error(model) < 0.035
    assert "censored" in repr(model)


def test_the_global_method_is_the_weighted_kaplan_meier_estimate():
    rows = followed(4000)
    weights = np.where(rows["x"] > 0, 3.0, 1.0)
    base = qr.LogNormal(meanlog=2, sdlog=0.5)
    fitted = qr.GlobalRecalibrator().fit(base, rows["days"], None, weights, event=rows["died"])
    estimate = SurvfuncRight(rows["days"], rows["died"], freq_weights=weights)
    expected = np.interp(TIMES, estimate.surv_times, estimate.surv_prob)
    assert_allclose(fitted.predict_dist(base).survival(TIMES)[0], expected, atol=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_late_entry_does_not_make_survival_too_long(method):
    rows = followed(3500, slope=0)
    rows["from"] = np.random.default_rng(1).uniform(-0.1, 1, len(rows)).clip(0)
    rows = rows[rows["days"] > rows["from"]]
    given = {"recalibrator": METHODS[method](), "event": "died"}
    assert error(qr.recalibrate(wrong, rows, "days", entry="from", **given), slope=0) < 0.035
    assert error(qr.recalibrate(wrong, rows, "days", **given), slope=0) > 0.1


@pytest.mark.parametrize("method", METHODS)
def test_exact_bracketed_and_open_ended_outcomes_mix(method):
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 1500)})
    y = truth(X, 0).sample(1, rng).ravel()
    # Most rows are seen at only two visits.
    visits = np.sort(rng.uniform(0, 2, (2, len(y))), axis=0)
    edges = np.vstack([np.full(len(y), -np.inf), visits, np.full(len(y), np.inf)])
    place, rows = (y > visits).sum(axis=0), np.arange(len(y))
    lower, upper = (np.where(rows % 5, edges[place + step, rows], y) for step in (0, 1))
    X = X.assign(lower=lower, upper=upper)
    model = qr.recalibrate(wrong, X, qr.Outcome(lower, upper), METHODS[method]())
    assert error(model, slope=0) < 0.035


def test_a_point_prediction_under_a_detection_limit_gets_tobits_dispersion():
    rng = np.random.default_rng(3)
    X = pd.DataFrame({"mean": rng.normal(size=2000)})
    y = rng.normal(X["mean"], 2)
    outcome = qr.Outcome(np.where(y < 0, -np.inf, y), y.clip(0))
    model = qr.recalibrate("mean", X, outcome, METHODS["auto"]())
    assert model.reader.description.dispersion == pytest.approx(4, rel=0.1)
    lower, upper = model.predict_interval(pd.DataFrame({"mean": [0.0]}), 0.9).iloc[0]
    assert [lower, upper] == pytest.approx(stats.norm(0, 2).interval(0.9), abs=0.25)


def test_a_right_model_is_left_nearly_alone_even_with_rare_events():
    for seed, limit in enumerate([3, 3, 0.1, 0.1]):
        rows = followed(seed=seed)
        rows = rows.assign(died=rows["died"] & (rows["days"] < limit))
        rows["days"] = rows["days"].clip(upper=limit)
        assert error(qr.recalibrate(truth, rows, "days", METHODS["auto"](), event="died")) < 0.01


@pytest.mark.parametrize("method", METHODS)
def test_without_a_censored_row_the_result_is_that_of_plain_y(method):
    rows = followed(300).assign(died=True)
    y = rows["days"]

    def quantiles(y, **keywords):
        model = qr.recalibrate(wrong, rows, y, METHODS[method](), **keywords)
        return model.predict_quantiles(NEW, [0.01, 0.5, 0.99])

    assert_array_equal(quantiles("days", event="died"), quantiles("days"))
    assert_array_equal(quantiles(qr.Outcome(y, y)), quantiles("days"))


def test_each_form_of_the_outcome_and_each_order_of_the_rows_give_one_result():
    rows = followed(300)
    y, died = rows["days"], rows["died"]

    def survival(rows, y, **keywords):
        model = qr.recalibrate(wrong, rows, y, METHODS["auto"](), **keywords)
        return model.predict_survival(NEW, TIMES)

    expected = survival(rows, "days", event="died")
    assert_array_equal(survival(rows, qr.Outcome(y, y.where(died, np.inf))), expected)
    assert_array_equal(survival(rows, rows[["died", "days"]].to_records(index=False)), expected)
    assert_array_equal(survival(rows[::-1], "days", event="died"), expected)


def test_the_event_is_never_a_feature():
    rows = followed(300)
    rows = rows.assign(status=np.where(rows["died"], "dead", "alive"), code=1 + rows["died"])
    for name in ("died", "status", "code"):
        with pytest.raises(ValueError, match=f"known before y is, but '{name}'"):
            qr.recalibrate(wrong, rows, "days", event="died", features=["x", name])


def test_groups_lower_the_effective_rows():
    rows = followed(800).assign(site=lambda rows: (10 * rows["x"]).round())
    model = qr.recalibrate(wrong, rows, "days", METHODS["global"](), event="died", groups="site")
    assert model.recalibrator.fitted_.effective_rows < 800 / 4
    assert error(model) < 0.2


@pytest.fixture(scope="module")
def model():
    return qr.recalibrate(wrong, followed(400), "days", METHODS["auto"](), event="died")


def test_past_the_end_of_follow_up_the_bases_hazard_is_kept(model):
    after, before = model.predict_survival(NEW, [3, 5, 40]), wrong(NEW).survival([3, 5, 40])
    assert_allclose(after.div(after["t3"], axis=0), before / before[:, :1], rtol=1e-8)


def test_entry_conditions_on_survival_so_far(model):
    whole = model.predict_survival(NEW, [0.5, 0.9]).to_numpy()
    given = model.predict_survival(NEW.assign(age=0.5), [0.2, 0.9], entry="age")
    assert_allclose(given, np.c_[np.ones(len(NEW)), whole[:, 1] / whole[:, 0]])
    median = model.predict_quantiles(NEW, [0.5], entry=0.5)["q0.5"]
    assert_allclose(model.predict_dist(NEW).sf(median), whole[:, 0] / 2)


def test_a_saved_model_gives_the_same_curves(model):
    file, times = io.BytesIO(), [0.5, 9]
    qr.save(model, file)
    loaded = qr.load(file, wrong)
    assert loaded.predict_survival(NEW, times).equals(model.predict_survival(NEW, times))


def test_times_of_zero_count_as_before_the_first_recorded_time():
    rows = followed(slope=0)
    rows["days"] = rows["days"].where(rows["days"] > 0.1, 0)
    assert error(qr.recalibrate(wrong, rows, "days", METHODS["global"](), event="died"), 0) < 0.03


def test_times_in_whole_units_get_kaplan_and_meiers_survival_at_those_times():
    rows = followed(3000, slope=0)
    y = np.where(rows["died"], np.ceil(4 * rows["days"]), np.floor(4 * rows["days"]))
    fitted = qr.GlobalRecalibrator().fit(wrong(NEW[:1]), y, event=rows["died"])
    estimate = SurvfuncRight(y, rows["died"])
    found = fitted.predict_dist(wrong(NEW[:1])).survival(estimate.surv_times[:5])
    assert_allclose(found[0], estimate.surv_prob[:5], atol=0.015)


ROWS = followed(60)
SPLIT = {"groups": np.arange(60) // 2, "entry": np.arange(60) % 2, "event": np.arange(60) % 2}
REFUSED = {
    "Competing risks": {"event": np.arange(60) % 3},
    "status == 2": {"event": 1 + ROWS["died"]},
    "event must be finite": {"event": ROWS["died"].where(ROWS["x"] > 0)},
    "no observed event": {"event": np.zeros(60)},
    "a stream cannot": {"time": np.arange(60)},
    "guarantee=True needs": {"recalibrator": qr.GlobalRecalibrator(guarantee=True)},
    "smooth=False gives": {"recalibrator": qr.GlobalRecalibrator(smooth=False)},
    "entry must be at most y": {"entry": ROWS["days"] + 1},
    "event must be left out": {"y": qr.Outcome(ROWS["days"], np.inf)},
    "vary in time": SPLIT | {"y": 1.0 + np.arange(60) % 2},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_supported_is_refused_by_name(message):
    with pytest.raises(ValueError, match=message):
        qr.recalibrate(wrong, ROWS, **{"y": "days", "event": "died"} | REFUSED[message])


@pytest.mark.parametrize("ends", [(2, 1), (np.nan, 1), (-np.inf, np.inf), (np.inf, np.inf)])
def test_an_outcome_needs_a_range(ends):
    with pytest.raises(ValueError, match=r"(lower|upper) must be"):
        qr.Outcome(*ends)


def test_a_call_that_needs_exact_outcomes_says_so():
    with pytest.raises(ValueError, match="does not take censored outcomes"):
        qr.crps(qr.Outcome(1, 2), wrong(NEW))
