import numpy as np
import pytest

import quantrecal as qr


def claims(size=1.0, rows=10_000):
    """A forecast whose claims are `size` times too large, and the outcomes."""
    rng = np.random.default_rng(0)
    log_size = 7 + 0.5 * rng.normal(size=rows)
    y = (rng.random(rows) < 0.05) * rng.lognormal(log_size, 1.5)
    return qr.ZeroInflated(qr.LogNormal(meanlog=log_size + np.log(size), sdlog=1.5), 0.95), y


@pytest.mark.parametrize("size", [0.53, 0.72, 1.6])
def test_the_verdict_says_how_far_off_the_total_is(size):
    dist, y = claims(size)
    diagnosis = qr.diagnose(dist, None, y)
    assert not diagnosis.calibrated
    assert f"total is {dist.mean().sum() / y.sum():.2f} times the outcomes'" in diagnosis.verdict
    assert "wrong shape" not in diagnosis.verdict


def test_the_total_is_weighted():
    dist, y = claims()
    spoiled = np.arange(len(y)) % 2 == 0
    y = np.where(spoiled, 3 * y, y)
    assert qr.diagnose(dist, None, y, sample_weight=1.0 * ~spoiled).calibrated
    ratio = dist.mean()[spoiled].sum() / y[spoiled].sum()
    assert f"{ratio:.2f} times" in qr.diagnose(dist, None, y, sample_weight=1.0 * spoiled).verdict


def test_a_total_that_is_surely_but_slightly_off_is_let_pass():
    y = np.random.default_rng(0).poisson(0.53, 40_000)
    assert qr.diagnose(qr.Poisson(mean=0.5), None, y).calibrated
    assert "total is 0.85" in qr.diagnose(qr.Poisson(mean=0.85 * y.mean()), None, y).verdict


def test_the_mean_of_many_rows_is_estimated_closely_from_a_few():
    rng = np.random.default_rng(0)
    dist = qr.LogNormal(meanlog=rng.normal(size=5000), sdlog=rng.uniform(0.5, 1.5, 5000))
    y = 2 * dist.sample(1, rng)[:, 0]
    said = qr.diagnose(dist, None, y).findings["fault"][0].split("total is ")[1].split()[0]
    assert float(said) == pytest.approx(dist.mean().sum() / y.sum(), abs=0.02)


def test_a_response_of_both_signs_gets_a_mean_and_no_ratio():
    profits = qr.Mixture([qr.Normal(mean=1, sd=1), qr.Normal(mean=-100, sd=1)], [0.98, 0.02])
    rng = np.random.default_rng(0)
    y = rng.normal(np.where(rng.random(8000) < 0.06, -100, 1))
    verdict = qr.diagnose(profits, None, y).verdict
    assert f"the predicted mean is -1.02, but the outcomes' is {y.mean():.4g}" in verdict


@pytest.mark.parametrize(("value", "calibrated"), [(0, True), (1, False)])
def test_outcomes_that_never_vary_have_a_verdict(value, calibrated):
    assert qr.diagnose(qr.Poisson(mean=1e-4), None, np.full(100, value)).calibrated == calibrated


def test_a_tail_that_is_cut_short_is_found_by_the_outcomes_beyond_it():
    dist, y = claims(rows=3000)
    short = qr.Censored(dist, high=np.sort(y)[-9])
    assert "total is 0." in qr.diagnose(short, None, y).findings["fault"][0]


def test_a_total_that_one_outcome_puts_far_off_is_in_doubt():
    dist, y = claims(rows=3000)
    y[y.argmax()] += dist.mean().sum()
    diagnosis = qr.diagnose(dist, None, y)
    assert diagnosis.calibrated is None
    assert diagnosis.verdict.startswith("Undecided")
    assert f"{dist.mean().sum() / y.sum():.2f} times the outcomes', which may" in diagnosis.verdict


def test_a_noisy_total_that_chance_explains_is_given_but_leaves_no_doubt():
    dist, y = claims(rows=1000)
    y *= dist.mean().sum() / y.sum() / 1.3
    diagnosis = qr.diagnose(dist, None, y)
    assert diagnosis.calibrated is True
    assert "1.30 times the outcomes', which is within chance" in diagnosis.verdict
