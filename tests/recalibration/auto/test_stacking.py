import numpy as np
from numpy.testing import assert_allclose

from quantrecal.recalibration.auto.stacking import stack


def problem(rows=40_000):
    """Two estimates that overlap, an idle one, and scores of 1 + 0.5 × the first + the second."""
    rng = np.random.default_rng(0)
    first, own, idle, error = rng.normal(size=(4, rows))
    second = 0.3 * first + own
    return np.array([first, second, idle]), 1 + 0.5 * first + second + 2 * error


def test_it_finds_the_weights_despite_outliers_and_drops_an_idle_estimate():
    estimates, scores = problem()
    scores[:20] = 1e4
    found = stack(estimates, scores, np.ones(len(scores)))
    assert_allclose([found.intercept, *found.slopes], [1, 0.5, 1, 0], atol=0.04)
    assert found.slopes[2] == 0


def test_an_estimate_that_hardly_varies_gets_no_huge_slope_by_chance():
    estimates, scores = problem(rows=40)
    estimates[2] = 1e-3 * (estimates[2] + 0.2 * scores)
    assert np.linalg.lstsq(estimates.T, scores - scores.mean(), rcond=None)[0][2] > 100
    assert stack(estimates, scores, np.ones(40)).slopes[2] == 0
