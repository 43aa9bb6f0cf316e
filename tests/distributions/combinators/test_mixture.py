"""Mixtures, zero inflation and censoring against SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quantrecal as qr

PROBS = np.array([0.001, 0.11, 0.33, 0.52, 0.77, 0.999])


@given(st.floats(-30, 30), st.floats(0.01, 10), st.floats(0.05, 0.95).map(np.sqrt))
def test_a_mixture_of_normals_matches_scipy(mean, sd, share):
    weights = [share, 1 - share]
    ours = qr.Mixture([qr.Normal(mean=0, sd=1), qr.Normal(mean=mean, sd=sd)], weights)
    theirs = stats.Mixture([stats.Normal(), stats.Normal(mu=mean, sigma=sd)], weights=weights)
    y = ours.ppf(PROBS)
    assert_allclose(theirs.cdf(y), PROBS, rtol=1e-9)
    assert_allclose(ours.logpdf(y), theirs.logpdf(y), atol=1e-9)
    assert_allclose([*ours.mean(), *ours.var()], [theirs.mean(), theirs.variance()], atol=1e-9)


def test_weights_can_differ_by_row_and_can_be_zero():
    parts = [qr.Gamma(mean=2, shape=3), qr.Normal(mean=-9, sd=1)]
    dist = qr.Mixture(parts, [[5, 0], [0, 1], [1, 1]])
    assert_allclose(dist.quantiles(PROBS)[:2], [part.ppf(PROBS) for part in parts])
    assert_array_equal(dist.ppf(0), [0, -np.inf, -np.inf])
    assert_allclose(dist.mean(), [2, -9, -3.5])


@pytest.mark.parametrize("zero", [0, 0.3, 0.95, 1])
@pytest.mark.parametrize("plain", [False, True])
def test_zero_inflated_counts_are_their_masses(zero, plain):
    k, counts = np.arange(80), qr.Poisson(mean=6)
    dist = qr.ZeroInflated(counts, zero)
    if plain:
        dist = qr.Mixture([counts, qr.Poisson(mean=0)], [1 - zero, zero])
    masses = (1 - zero) * stats.poisson.pmf(k, 6) + zero * (k == 0)
    assert_allclose(np.exp(dist.logpdf(k)), masses)
    assert_array_equal(dist.ppf(PROBS), masses.cumsum().searchsorted(PROBS))
    assert_array_equal(dist.ppf(dist.cdf(k[:12])), k[:12] * (zero < 1))
    assert_allclose(dist.mean(), masses @ k)


def test_zeros_can_lie_inside_the_support():
    dist = qr.ZeroInflated(qr.Normal(mean=0, sd=1), 0.5)
    quartile = stats.norm.ppf(0.75)
    assert_allclose(dist.ppf([0.125, 0.3, 0.7, 0.875]), [-quartile, 0, 0, quartile])
    assert_allclose(np.exp(dist.logpdf([0, 1])), [0.5, stats.norm.pdf(1) / 2])


@given(st.floats(-8, 8), st.floats(0.5, 20))
def test_a_censored_normal_has_tobins_moments(z, sd):
    dist = qr.Censored(qr.Normal(mean=z * sd, sd=sd), low=0)
    first = z * stats.norm.cdf(z) + stats.norm.pdf(z)
    second = (z * z + 1) * stats.norm.cdf(z) + z * stats.norm.pdf(z)
    assert_allclose(dist.mean(), sd * first, rtol=1e-5)
    assert_allclose(dist.var(), sd**2 * (second - first**2), rtol=1e-5)
    assert_allclose(dist.logpdf([-1, 0]), [-np.inf, stats.norm.logcdf(-z)], atol=1e-12)


def test_bounds_can_differ_by_row():
    dist = qr.Censored(qr.Poisson(mean=3), high=[1, 2, np.inf])
    assert_allclose(dist.mean(), [1 - np.exp(-3), 2 - 5 * np.exp(-3), 3])
    assert_allclose(np.exp(dist[1].logpdf(2)), stats.poisson.sf(1, 3))


NORMAL = qr.Normal(mean=[0, 1, 2], sd=1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: qr.Mixture([]), "components is empty"),
        (lambda: qr.Mixture([NORMAL, NORMAL[:2]]), "component 0 has 3, component 1 has 2"),
        (lambda: qr.Mixture([NORMAL] * 2, [1, 1, 1]), r"weights must have shape \(2,\)"),
        (lambda: qr.Mixture([NORMAL] * 2, [2, -1]), "weights must be finite and zero or more"),
        (lambda: qr.Mixture([NORMAL] * 2, [0, 0]), "weights must be positive for some"),
        (lambda: qr.ZeroInflated(NORMAL, 1.5), "zero_prob must be between 0 and 1"),
        (lambda: qr.Censored(NORMAL, 2, 1), "low must be below high"),
        (lambda: qr.Censored(NORMAL, high=np.nan), "high must be a number or None"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
