import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from quantrecal.distributions.combinators.truncated import Truncated


@pytest.mark.parametrize("mean", [-60, -3, 0.4, 9])
@pytest.mark.parametrize("high", [1, np.inf])
def test_a_normal_gives_scipys_truncated_normal(mean, high):
    ours = Truncated(qr.Normal(mean=mean, sd=1), 0, high)
    theirs = stats.truncnorm(-mean, high - mean, loc=mean)
    p = np.array([1e-4, 0.3, 0.9, 1 - 1e-6])
    y = theirs.ppf(p)
    assert_allclose(ours.ppf(p), y, rtol=1e-6)
    assert_allclose([ours.cdf(y), ours.sf(y)], [p, 1 - p], rtol=1e-5)
    assert_allclose(ours.logpdf(y), theirs.logpdf(y), atol=1e-9)
    assert_allclose(ours.mean(), theirs.mean(), rtol=1e-5)


def test_a_y_within_rounding_of_a_bound_keeps_a_finite_score():
    scores = Truncated(qr.Normal(mean=0.5, sd=1), 0, 1).to_scores(np.array([1e-300, 1 - 1e-16]))
    assert (abs(scores) > 7).all()
    assert np.isfinite(scores).all()


def test_a_row_wholly_beyond_a_bound_lands_next_to_it():
    dist = Truncated(qr.as_distribution(stats.uniform(-2, 1)), 0, np.inf)
    assert_allclose([*dist.interval(), dist.mean()], 0, atol=1e-300)
