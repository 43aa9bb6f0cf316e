"""Scores of censored outcomes, against SciPy and against the outcomes that were hidden."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr

RIGHT, WRONG = qr.Weibull(shape=1.5, scale=2), qr.Weibull(shape=3, scale=1.5)


def followed(seed, count):
    rng = np.random.default_rng(seed)
    y, limit = 2 * rng.weibull(1.5, count), rng.uniform(0, 6, count)
    return y, np.minimum(y, limit), y <= limit


def test_the_log_score_is_that_of_the_range_given_entry():
    law = stats.weibull_min(1.5, scale=2)
    outcome = qr.Outcome([1, 1, -np.inf, 1], [1, np.inf, 2, 3])
    chances = np.array([law.pdf(1), law.sf(1), law.cdf(2), law.cdf(3) - law.cdf(1)])
    assert_allclose(qr.log_score(outcome, RIGHT), -np.log(chances))
    chances[2] -= law.cdf(0.5)
    assert_allclose(qr.log_score(outcome, RIGHT, entry=0.5), -np.log(chances / law.sf(0.5)))


def test_the_brier_score_of_a_small_table_by_hand():
    survival = np.exp(-1)
    found = qr.brier_score([1, 2, 2, 5, 6], qr.Weibull(shape=1, scale=3), 3, event=[1, 1, 0, 1, 0])
    # One of the three rows that outlive the event at 2 is censored then.
    expected = [survival**2, survival**2, 0, *[1.5 * (1 - survival) ** 2] * 2]
    assert_allclose(found[:, 0], expected)


def test_the_brier_score_and_the_coverage_estimate_those_of_the_hidden_outcomes():
    y, seen, event = followed(0, 20_000)
    hidden = np.square((y[:, None] > [1, 3]) - WRONG.survival([1, 3])).mean(axis=0)
    assert_allclose(qr.brier_score(seen, WRONG, [1, 3], event=event).mean(axis=0), hidden, 0.03)
    expected = pytest.approx(qr.coverage(y, WRONG, 0.8), abs=0.01)
    assert qr.coverage(seen, WRONG, 0.8, event=event) == expected


def test_frosinis_test_keeps_its_level_and_has_power():
    def p_value(seed, dist):
        _, seen, event = followed(seed, 300)
        entry = np.random.default_rng([seed, 1]).uniform(0, 1.5, 300)
        kept = seen > entry
        pits = qr.pit(seen[kept], dist, seed + 10**6, event=event[kept], entry=entry[kept])
        return qr.frosini_test(pits).pvalue

    assert stats.kstest([p_value(seed, RIGHT) for seed in range(200)], "uniform").pvalue > 0.01
    assert p_value(0, WRONG) < 1e-4


def test_the_brier_score_refuses_what_its_weights_cannot_cover():
    with pytest.raises(ValueError, match="times must be below 2, where follow-up ends"):
        qr.brier_score([1, 2], RIGHT, [3], event=[1, 0])
    with pytest.raises(ValueError, match="right-censored"):
        qr.brier_score(qr.Outcome(1, 2), RIGHT, [1])
