"""The diagnosis and the comparison of forecasts of censored outcomes."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from numpy.testing import assert_allclose

import quantrecal as qr


def truth(rows):
    return qr.Weibull(shape=1, scale=np.exp(rows["x"] - (rows["plan"] == "b")))


def blind(rows):
    return qr.Weibull(shape=1, scale=np.exp(rows["x"]))


def followed(seed, count=1000, longest=2.0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.uniform(-1, 1, count), "plan": rng.choice(["a", "b"], count)})
    y, limit = truth(rows).sample(1, rng).ravel(), rng.uniform(0, longest * np.exp(rows["x"]))
    return rows.assign(days=np.minimum(y, limit), left=y <= limit)


@pytest.mark.parametrize("kind", ["right-censored", "late entry", "brackets"])
def test_a_right_forecast_seldom_raises_an_alarm(kind):
    def verdict(seed):
        rows, keywords = followed(seed, 400), {"y": "days", "event": "left"}
        if kind == "late entry":
            rows["from"] = np.random.default_rng([seed, 1]).uniform(0, 0.5, len(rows))
            rows, keywords["entry"] = rows[rows["days"] > rows["from"]], "from"
        if kind == "brackets":
            y = truth(rows).sample(1, seed + 99).ravel()
            rows, keywords = rows[["x", "plan"]], {"y": qr.Outcome(np.floor(y), np.ceil(y))}
        return qr.diagnose(truth(rows), rows, **keywords).calibrated

    assert sum(verdict(seed) is False for seed in range(20)) <= 2


def test_too_few_predicted_events_are_found_where_nearly_all_rows_are_censored():
    rows = followed(0, 6000, longest=0.02)
    diagnosis = qr.diagnose(blind, rows, "days", event="left", groups="plan")
    assert diagnosis.calibrated is False
    assert "the model predicts too few events" in diagnosis.findings["fault"].tolist()
    whole = diagnosis.tables.regions().iloc[0]
    hazards = rows["days"] / np.exp(rows["x"])
    assert_allclose([whole["predicted"], whole["observed"]], [hazards.sum(), rows["left"].sum()])


def test_the_report_sets_predicted_against_kaplan_meier_survival():
    train, held, new = (followed(seed) for seed in range(3))
    fit = CoxPHFitter().fit(train.drop(columns="plan"), "days", "left")
    method = qr.AutoRecalibrator(n_jobs=1)
    model = qr.recalibrate(fit, held, "days", method, event="left", features=["x", "plan"])
    diagnosis = qr.diagnose(model, new, "days", event="left")
    assert diagnosis.before.calibrated is False
    assert diagnosis.calibrated is not False

    table = diagnosis.tables.survival()
    where = next(name for name in table["where"] if "plan" in name and name.endswith("b"))
    before, after = (
        part for _, part in table[table["where"] == where].groupby("forecast", sort=False)
    )
    rows = new[new["plan"] == "b"]
    estimate = KaplanMeierFitter().fit(rows["days"], rows["left"])
    assert_allclose(after["observed"], estimate.survival_function_at_times(after["time"]))
    assert (before["predicted"] - before["observed"]).mean() > 0.05
    assert abs((after["predicted"] - after["observed"]).mean()) < 0.03

    page = diagnosis.to_html()
    assert "Survival: highest predicted risk" in page
    assert "events predicted" in page
    assert "undefined" not in page
    with pytest.raises(ValueError, match="fan needs exact outcomes"):
        diagnosis.tables.fan()


def test_several_responses_cannot_be_censored():
    with pytest.raises(ValueError, match="event and entry go with one response"):
        qr.diagnose(lambda rows: rows[["x", "x"]], followed(0), ["days", "x"], event="left")


def test_compare_gives_the_censored_scores():
    rows = followed(0)
    y, event = rows["days"], rows["left"]
    table = qr.compare(y, {"blind": blind(rows), "truth": truth(rows)}, event=event)
    scale = np.exp(rows["x"])
    assert table.loc["blind", "log_score"] == pytest.approx((y / scale + event * rows["x"]).mean())
    assert table["brier"].diff().iloc[1] < -3 * table.loc["truth", "brier_diff_se"]
