"""The moments of a warped distribution, against the literal sum and adaptive quadrature."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import tanhsinh
from scipy.special import ndtr, ndtri

import quantrecal as qr
from quantrecal.corrections.warped import Warped

LEVELS = np.array([-2.5, -1.0, -0.4, 0.0, 0.7, 2.0])


def warped(base, seed, n_jobs=1):
    """A map for each row, whose pieces have slopes from a third to three."""
    rng = np.random.default_rng(seed)
    rises = np.diff(LEVELS, prepend=-3)[:, None] * 3 ** rng.uniform(-1, 1, (6, len(base)))
    knots = rises.cumsum(axis=0)
    return Warped(base, LEVELS, knots - knots[3] + rng.normal(size=len(base)), n_jobs=n_jobs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (qr.Poisson(mean=0), stats.poisson(0)),
        (qr.Poisson(mean=1e-12), stats.poisson(1e-12)),
        (qr.Poisson(mean=3), stats.poisson(3)),
        (qr.Poisson(mean=2000), stats.poisson(2000)),
        (qr.NegativeBinomial(mean=0.5, size=0.1), stats.nbinom(0.1, 1 / 6)),
        (qr.NegativeBinomial(mean=30, size=10), stats.nbinom(10, 0.25)),
        (qr.Binomial(trials=1, prob=0.2), stats.binom(1, 0.2)),
        (qr.Binomial(trials=90, prob=0.99), stats.binom(90, 0.99)),
        (qr.Binomial(trials=7, prob=1), stats.binom(7, 1)),
    ],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_a_count_has_the_moments_of_its_masses(ours, theirs, seed):
    dist, k = warped(ours, seed), np.arange(4000.0)
    inner = np.where(theirs.cdf(k) < 0.5, ndtri(theirs.cdf(k)), -ndtri(theirs.sf(k)))
    masses = -np.diff(ndtr(-dist.warp(inner)[0]), prepend=1)
    mean = masses @ k
    assert_allclose(dist.mean(), mean, rtol=1e-7, atol=1e-9 * theirs.mean())
    assert_allclose(dist.var(), masses @ (k - mean) ** 2, rtol=1e-6, atol=1e-9 * theirs.var())


def test_counts_that_are_too_wide_or_too_far_out_to_sum_share_a_batch_with_the_rest():
    # Doubling the scores of a nearly normal count doubles its sd, and a shift moves it by sds.
    mean, shift = np.array([1e4, 1e10, 1e6]), np.array([0, 0, 30])
    dist = Warped(qr.Poisson(mean=mean), LEVELS, 2 * LEVELS[:, None] + shift)
    assert_allclose(dist.mean(), mean + shift * np.sqrt(mean), rtol=2e-4)
    assert_allclose(dist.std(), 2 * np.sqrt(mean), rtol=0.02)


@pytest.mark.parametrize(
    "base",
    [
        qr.Tweedie(mean=[0.01, 1, 50], dispersion=2, power=1.25),
        qr.Tweedie(mean=[1e-4, 1, 50], dispersion=2, power=1.5),
        qr.Tweedie(mean=[0.01, 1, 50], dispersion=9, power=1.8),
        qr.Censored(qr.Normal(mean=[-2, 0.3, 20], sd=1), low=0),
    ],
)
def test_an_amount_has_the_moments_of_its_winsorised_quantiles(base):
    batch = warped(base, 1)
    for row in range(len(batch)):
        dist = batch[row]
        low = max(dist.to_scores(np.zeros(1))[0], -dist.reach)
        high = -ndtri(ndtr(-dist.reach) * dist.sf(0)[0])
        edges = np.unique(np.r_[low, LEVELS, high].clip(low, high))

        def weighted(z, power, dist=dist):
            return dist.from_scores(z[..., None])[..., 0] ** power * stats.norm.pdf(z)

        powers = np.array([[1], [2]])
        pieces = tanhsinh(weighted, edges[:-1], edges[1:], args=(powers,), rtol=1e-8).integral
        tails = dist.from_scores(np.array([low, high])) ** powers @ ndtr([low, -high])
        first, second = pieces.sum(axis=1) + tails
        assert_allclose(batch.mean()[row], first, rtol=5e-6)
        assert_allclose(batch.var()[row], second - first**2, rtol=5e-6)


def test_bounds_that_hold_all_the_probability_or_none():
    base = qr.Censored(qr.Normal(mean=[-1e3, 0, 1e3], sd=1), high=[0, 1e3, 0])
    dist = Warped(base, LEVELS, LEVELS[:, None], reach=7.0)
    assert_allclose(dist.moments(), [[-1e3, 0, 0], [1, 1, 0]], atol=1e-5)


@pytest.mark.parametrize("family", [qr.NegativeBinomial, qr.Tweedie])
def test_threads_and_batches_change_no_moment(family):
    base = family.from_mean(np.linspace(0.5, 5, 12_000), dispersion=1)
    dist = warped(base, 0, n_jobs=2)
    assert_array_equal(dist.moments(), warped(base, 0).moments())
    assert_allclose(dist[[5, -1]].moments(), np.array(dist.moments())[:, [5, -1]], rtol=1e-12)
