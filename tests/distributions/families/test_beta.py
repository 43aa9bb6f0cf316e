import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import quantrecal as qr


@given(mean=st.floats(0.02, 0.98), log_precision=st.floats(1, 12), p=st.floats(1e-3, 0.999))
def test_it_is_scipys_beta(mean, log_precision, p):
    precision = np.exp(log_precision)
    ours = qr.Beta(mean=mean, precision=precision)
    theirs = stats.beta(mean * precision, (1 - mean) * precision)
    y = min(theirs.ppf(p), 1 - 1e-12)
    assert_allclose(ours.ppf(p), y, rtol=1e-8)
    assert_allclose([ours.cdf(y), ours.sf(y)], [[theirs.cdf(y)], [theirs.sf(y)]], rtol=1e-8)
    assert_allclose(ours.logpdf(y), theirs.logpdf(y), atol=1e-8)
    assert_allclose(ours.var(), theirs.var())


@pytest.mark.parametrize(("a", "b", "y"), [(300, 700, 1e-3), (5, 2, 1e-90), (4e4, 6e4, 0.3)])
def test_scores_stay_exact_past_underflow(a, b, y):
    log_density = stats.beta(a, b).logpdf
    width = min(1, 200 * (1 - y) / (a - (a + b) * y))
    ratio, _ = integrate.quad(lambda t: np.exp(log_density(t * y) - log_density(y)), 1 - width, 1)
    z = special.ndtri_exp(log_density(y) + np.log(y * ratio))
    assert z < -40
    dist = qr.Beta(mean=a / (a + b), precision=a + b)
    assert_allclose(dist.to_scores(np.array([y])), z, rtol=1e-9)
    assert_allclose(dist.from_scores(np.array([z])), y, rtol=1e-7)


def test_the_upper_tail_mirrors_the_lower():
    y = np.array([2.0**-50, 2.0**-10, 0.25])
    low, high = qr.Beta(mean=0.75, precision=400), qr.Beta(mean=0.25, precision=400)
    assert_allclose(high.to_scores(1 - y), -low.to_scores(y), rtol=1e-12)


@pytest.mark.parametrize("mean", [1e-9, 1e-3, 0.5, 1 - 1e-9])
@pytest.mark.parametrize("precision", [0.01, 3, 1e9])
def test_quantiles_and_draws_stay_strictly_inside(mean, precision):
    dist = qr.Beta(mean=mean, precision=precision)
    quantiles = dist.from_scores(np.linspace(-30, 30, 61)[:, None]).ravel()
    assert (np.diff(quantiles) >= 0).all()
    for values in quantiles, dist.sample(100, rng=0):
        assert 0 < values.min() <= values.max() < 1


@pytest.mark.parametrize("mean", [0, 1])
def test_a_mean_on_an_end_is_refused(mean):
    with pytest.raises(ValueError, match="mean must be strictly between 0 and 1"):
        qr.Beta(mean=mean, precision=2)
