"""Totals of counts and amounts, and their zeros."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quantrecal as qr
from quantrecal.diagnostics.totals import _poisson_score


def claims(size=1.0, rows=10_000):
    """A forecast whose claims are `size` times too large, and the outcomes."""
    rng = np.random.default_rng(0)
    log_size = 7 + 0.5 * rng.normal(size=rows)
    y = (rng.random(rows) < 0.05) * rng.lognormal(log_size, 1.5)
    return qr.ZeroInflated(qr.LogNormal(meanlog=log_size + np.log(size), sdlog=1.5), 0.95), y


def totals(text):
    """Every predicted and observed total in a verdict."""
    pairs = re.findall(r"Predicted ([\d,.]+) .*?in total; ([\d,.]+) happened", text)
    return [[float(each.replace(",", "")) for each in pair] for pair in pairs]


def test_the_score_of_a_count_is_that_of_its_exact_poisson_tail():
    tails = [stats.poisson.cdf(0, 3), stats.poisson.cdf(80, 100), stats.poisson.sf(8, 2)]
    scores = _poisson_score(np.array([0.0, 80, 9]), np.array([3.0, 100, 2]))
    assert scores == pytest.approx(stats.norm.ppf(tails) * [1, 1, -1])


@pytest.mark.parametrize(
    ("predicted", "calibrated", "words"),
    [
        (830, True, "1.0% too many, which chance can explain"),
        (690, False, "16% too few, which chance cannot explain"),
        (616, False, "25% too few, which chance cannot explain"),
        (4110, False, "5.0 times as many, which chance cannot explain"),
    ],
)
def test_the_first_screen_gives_both_totals_in_words(predicted, calibrated, words):
    y = pd.Series(
        np.bincount(np.random.default_rng(0).integers(10_000, size=822), minlength=10_000)
    )
    diagnosis = qr.diagnose(qr.Poisson(mean=predicted / 10_000), None, y.rename("claims"))
    assert diagnosis.calibrated is calibrated
    sentence = f"Predicted {predicted:,} claims in total; 822 happened: {words}."
    assert sentence in diagnosis.verdict
    assert sentence in diagnosis.to_html().split("</section>")[0]


@pytest.mark.parametrize("size", [0.2, 0.53, 0.72, 1.6, 5])
def test_wrong_sizes_of_rare_amounts_are_found(size):
    dist, y = claims(size)
    diagnosis = qr.diagnose(dist, None, y)
    assert diagnosis.calibrated is False
    assert totals(diagnosis.verdict)[0] == pytest.approx([dist.mean().sum(), y.sum()], abs=1)
    assert "chance cannot explain" in diagnosis.verdict


@pytest.mark.parametrize("regions", ["ABCDEF", "ABCDEFGHIJKL"])
def test_regions_whose_totals_are_too_high_are_named_with_those_totals(regions):
    rng = np.random.default_rng(0)
    region = rng.choice(list(regions), 40_000)
    y, predicted = rng.poisson(0.07, len(region)), np.where(region < "D", 0.105, 0.07)
    diagnosis = qr.diagnose(qr.Poisson(mean=predicted), {"region": region}, y)
    assert set(diagnosis.findings["where"]) - {"Overall"} == {f"region = {each}" for each in "ABC"}
    table = diagnosis.tables.regions().set_index("where")
    for each in "ABC":
        expected = [predicted[region == each].sum(), y[region == each].sum()]
        assert table.loc[f"region = {each}", ["predicted", "observed"]].tolist() == pytest.approx(
            expected
        )
        assert np.round(expected).tolist() in totals(diagnosis.verdict)


@pytest.mark.parametrize("mean", [1, 3, 30])
@pytest.mark.parametrize("total_is_right", [True, False])
def test_excess_zeros_are_named(mean, total_is_right):
    rng = np.random.default_rng(0)
    y = rng.poisson(mean / 0.7 if total_is_right else mean, 4000) * (rng.random(4000) < 0.7)
    fault = qr.diagnose(qr.Poisson(mean=mean), None, y).findings["fault"].item()
    assert f"too many zeros ({np.mean(y == 0):.1%} of outcomes, not {np.exp(-mean):.1%})" in fault


def test_zeros_that_follow_from_a_wrong_mean_are_not_named():
    y = np.random.default_rng(0).poisson(2, 4000)
    assert "zeros" not in qr.diagnose(qr.Poisson(mean=3), None, y).findings["fault"].item()


def test_one_unlikely_zero_condemns_no_forecast():
    y = np.random.default_rng(0).poisson(50, 2000)
    y[0] = 0
    assert qr.diagnose(qr.Poisson(mean=50), None, y).calibrated


def test_the_total_is_weighted():
    dist, y = claims()
    spoiled = np.arange(len(y)) % 2 == 0
    y = np.where(spoiled, 3 * y, y)
    assert qr.diagnose(dist, None, y, sample_weight=1.0 * ~spoiled).calibrated is not False
    said = totals(qr.diagnose(dist, None, y, sample_weight=7.0 * spoiled).verdict)[0]
    assert said == pytest.approx([dist.mean()[spoiled].sum(), y[spoiled].sum()], abs=1)


def test_a_total_that_is_surely_but_slightly_off_is_let_pass():
    y = np.random.default_rng(0).poisson(0.53, 40_000)
    diagnosis = qr.diagnose(qr.Poisson(mean=0.5), None, y)
    assert diagnosis.calibrated
    assert "which chance cannot explain" in diagnosis.verdict


def test_a_response_of_both_signs_has_no_total():
    profits = qr.Mixture([qr.Normal(mean=1, sd=1), qr.Normal(mean=-100, sd=1)], [0.98, 0.02])
    rng = np.random.default_rng(0)
    y = rng.normal(np.where(rng.random(8000) < 0.06, -100, 1))
    verdict = qr.diagnose(profits, None, y).verdict
    assert "the lower tail is too short" in verdict
    assert not totals(verdict)


@pytest.mark.parametrize(("value", "calibrated"), [(0, True), (1, False)])
def test_outcomes_that_never_vary_have_a_verdict(value, calibrated):
    assert qr.diagnose(qr.Poisson(mean=1e-4), None, np.full(100, value)).calibrated == calibrated


@pytest.mark.parametrize("freedom", [1, 1.5])
def test_a_forecast_without_a_mean_or_a_variance_has_a_verdict(freedom):
    y = 1000 + np.random.default_rng(0).standard_t(freedom, 2000)
    assert qr.diagnose(stats.t(freedom, np.full(2000, 1000.0)), np.arange(2000) % 7, y).calibrated


def test_a_far_off_total_is_undecided_however_large_the_forecasts_variance():
    y = np.random.default_rng(0).lognormal(0, 3.5, 300)
    assert np.exp(3.5**2 / 2) > 1.5 * y.mean()
    assert qr.diagnose(qr.LogNormal(meanlog=0, sdlog=3.5), None, y).calibrated is None


def test_amounts_that_never_happened_have_a_total_of_zero():
    dist, y = claims(rows=1000)
    diagnosis = qr.diagnose(dist, None, 0 * y)
    assert diagnosis.calibrated is False
    assert "; 0 happened: too much, which chance cannot explain" in diagnosis.verdict


def test_a_tail_that_is_cut_short_is_found_by_the_outcomes_beyond_it():
    dist, y = claims(rows=3000)
    short = qr.Censored(dist, high=np.sort(y)[-9])
    assert "total is too low" in qr.diagnose(short, None, y).findings["fault"][0]


def test_a_total_that_one_outcome_puts_far_off_is_undecided():
    dist, y = claims(rows=3000)
    y[y.argmax()] += dist.mean().sum()
    diagnosis = qr.diagnose(dist, None, y)
    assert diagnosis.calibrated is None
    assert diagnosis.verdict.startswith("Undecided: it appears that the predicted total is too low")
    assert "which chance can explain" in diagnosis.verdict
