"""What the report says."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import quantrecal as qr

STANDARD = qr.Normal(mean=0, sd=1)


@pytest.fixture(scope="module")
def diamonds():
    train, calibration, test = qr.datasets.split_diamonds()
    fit = qr.datasets.fit_diamonds_glm(train)
    model = qr.recalibrate(fit, calibration, "price")
    diagnosis = qr.diagnose(model, test, "price")
    return diagnosis, diagnosis.to_html(unit="$"), test, fit.predict(test), model.predict(test)


def opening(page):
    """The text above the first section."""
    top = page[page.index("<h1>") : page.index("\n<h2>")]
    return " ".join(html.unescape(re.sub("<.*?>", " ", top)).split())


def test_it_opens_with_both_verdicts_and_the_gain_in_dollars(diamonds):
    diagnosis, page, test, before, after = diamonds
    excess = (before - test["price"])[test["carat"] > 2].mean()
    old, new = (np.sqrt(np.mean((each - test["price"]) ** 2)) for each in (before, after))
    text = opening(page)
    assert "Was the model right? No." in text
    assert f"For carat above 2, predictions of price are ${excess:.0f} too high" in text
    assert "after recalibration? Yes." in text
    assert f"typical error in price is {1 - new / old:.0%} smaller" in text
    assert f"Typical error ${old:.0f} ${new:.0f}" in text
    assert f"carat above 2: {excess:.0f} too high" in diagnosis.before.verdict
    assert f"Predicted ${before.sum():,.0f} in total; ${test['price'].sum():,} happened" in text
    row = page[page.index(">carat above 2 <") :]
    assert re.search('class="qr-fault">(.*?)<', row)[1] == "the model predicts too high"
    assert "2,696 of the 5,392 rows" in page


def test_the_table_of_regions_holds_the_numbers_computed_directly(diamonds):
    diagnosis, _, test, *predictions = diamonds
    table = diagnosis.tables.regions().set_index("where")
    assert set(diagnosis.before.findings["where"]) <= set(table.index)
    for where, rows in {
        "carat above 2": test["carat"] > 2,
        "clarity = I1": test["clarity"] == "I1",
    }.items():
        errors = [(each - test["price"])[rows].mean() for each in predictions]
        assert table.loc[where, "error"].tolist() == pytest.approx(errors)
        assert table.loc[where, "rows"].tolist() == [rows.sum()] * 2
    assert table.loc["clarity = I1", "fault"].tolist() == ["the intervals are too narrow", ""]


def test_a_dear_fault_comes_before_a_surer_but_cheap_one():
    rng = np.random.default_rng(0)
    kind = rng.choice(["cheap", "dear", "plain"], 4000, p=[0.25, 0.05, 0.7])
    sd = np.where(kind == "dear", 100, 1)
    y = sd * rng.normal(0.7 * (kind == "cheap") - 0.7 * (kind == "dear"))
    findings = qr.diagnose(qr.Normal(mean=0, sd=sd), {"kind": kind}, y).findings
    assert findings.query("where != 'Overall'")["where"].iloc[0] == "kind = dear"


def test_regions_are_weighted_and_rows_without_weight_are_left_out():
    rng = np.random.default_rng(0)
    y, weights = rng.normal(1, size=500), rng.integers(3, size=500)
    whole = qr.diagnose(STANDARD, None, y, sample_weight=weights).tables.regions().iloc[0]
    repeated = y.repeat(weights)
    expected = [np.count_nonzero(weights), -repeated.mean(), np.sqrt(np.mean(repeated**2))]
    assert whole[["rows", "error", "rmse"]].tolist() == pytest.approx(expected)


def test_no_gain_is_claimed_for_a_model_that_was_right():
    calibration, y = np.random.default_rng(0).normal(size=(2, 1000))
    base = STANDARD.broadcast(1000)
    dist = qr.GlobalRecalibrator().fit(base, calibration).predict_dist(base)
    text = opening(qr.diagnose(dist, None, pd.Series(y, name="yield")).to_html())
    assert "Was the model right? Yes." in text
    assert "error in yield is about the same" in text


def test_a_model_as_it_is_has_one_answer_and_no_gain():
    y = np.random.default_rng(0).normal(2, size=300)
    text = opening(qr.diagnose(STANDARD, None, y).to_html(response="load", unit="kW"))
    assert "Is the model right? No." in text
    assert f"Predictions of load are {y.mean():.2f} kW too low" in text
    assert "gained" not in text
