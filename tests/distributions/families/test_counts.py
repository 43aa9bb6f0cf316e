"""The count families against SciPy and against their masses summed one by one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_ndtr, logsumexp

import quantrecal as qr

PROBS = np.array([1e-12, 1e-4, 0.025, 0.31, 0.52, 0.975, 1 - 1e-6])
SIZES = st.floats(-3, 5).map(lambda power: 10**power)


def poisson(mean):
    return qr.Poisson(mean=mean), stats.poisson(mean)


def negative_binomial(mean, size):
    return qr.NegativeBinomial(mean=mean, size=size), stats.nbinom(size, size / (size + mean))


def binomial(trials, prob):
    return qr.Binomial(trials=trials, prob=prob), stats.binom(trials, prob)


PAIRS = st.one_of(
    st.builds(poisson, SIZES),
    st.builds(negative_binomial, SIZES, st.floats(0.05, 500)),
    st.builds(binomial, st.integers(1, 10**5), st.floats(0.001, 0.999).map(np.sqrt)),
)


@given(PAIRS)
def test_everything_matches_scipy(pair):
    ours, theirs = pair
    k = ours.ppf(PROBS)
    assert (theirs.cdf(k - 1) < PROBS).all()
    assert (theirs.cdf(k) > PROBS * (1 - 1e-9)).all()
    for method in "cdf", "sf":
        assert_allclose(getattr(ours, method)(k + 0.5), getattr(theirs, method)(k), rtol=1e-9)
    assert_allclose(ours.logpdf(k), theirs.logpmf(k), atol=1e-7)
    assert_allclose([ours.mean()[0], ours.var()[0]], theirs.stats(), rtol=1e-9)


@given(PAIRS)
def test_a_quantile_finds_its_own_count_again(pair):
    dist = pair[0]
    k = dist.ppf(PROBS[:-1])
    k = k[dist.sf(k) > 1e-5]
    assert_array_equal(dist.ppf(dist.cdf(k)), k)


@pytest.mark.parametrize(
    "pair",
    [poisson(0.001), poisson(3000), negative_binomial(3000, 2000), binomial(9000, 0.4)],
)
def test_scores_are_the_summed_masses_past_underflow(pair):
    ours, theirs = pair
    k = np.arange(9000.0)
    scores, masses = ours.to_scores(k), theirs.logpmf(np.arange(12_000))
    assert scores[-1] > 38
    assert (np.diff(scores) > 0).all()
    assert_allclose(log_ndtr(scores), np.logaddexp.accumulate(masses)[:9000], atol=1e-5)
    above = np.logaddexp.accumulate(masses[::-1])[::-1]
    assert_allclose(log_ndtr(-scores), above[1:9001], atol=1e-5)
    assert_array_equal(ours.from_scores(scores[:3000]), k[:3000])


@given(PAIRS, st.integers(-3, 3000))
def test_a_run_of_counts_scores_as_they_do_one_by_one(pair, start):
    k = start + np.arange(300.0)
    assert_allclose(pair[0].to_scores(k[:, None])[:, 0], pair[0].to_scores(k), atol=1e-8)


@given(PAIRS, st.sampled_from([0, 1e-9]))
def test_a_grid_of_quantiles_is_found_as_they_are_one_by_one(pair, tail):
    probs = np.linspace(1 - tail, tail, 45)
    assert_array_equal(pair[0].quantiles(probs)[0], pair[0].ppf(probs))


@pytest.mark.parametrize("sds", [-40, -5, 5, 8, 40])
def test_a_huge_poisson_mean_keeps_its_tails(sds):
    dist, k = qr.Poisson(mean=1e8), 1e8 + 1e4 * sds
    outward = k - np.arange(1e5) if sds < 0 else k + 1 + np.arange(1e5)
    tail = log_ndtr(-abs(dist.to_scores(np.array([k]))))
    assert_allclose(tail, logsumexp(stats.poisson.logpmf(outward, 1e8)), atol=1e-5)


def test_a_huge_size_gives_the_poisson():
    k, dist = np.arange(30), qr.NegativeBinomial(mean=5, size=1e14)
    assert_allclose(dist.cdf(k), stats.poisson.cdf(k, 5), rtol=1e-9)
    assert_allclose(dist.logpdf(k), stats.poisson.logpmf(k, 5), rtol=1e-9)


@pytest.mark.parametrize(
    ("dist", "count"),
    [
        (qr.Poisson(mean=0), 0),
        (qr.NegativeBinomial(mean=0, size=2), 0),
        (qr.Binomial(trials=0, prob=0.3), 0),
        (qr.Binomial(trials=4, prob=0), 0),
        (qr.Binomial(trials=4, prob=1), 4),
    ],
)
def test_a_certain_count(dist, count):
    assert_array_equal(dist.ppf([0, 0.5, 1]), count)
    assert_array_equal(dist.cdf([count - 1, count]), [0, 1])
    assert_array_equal(dist.logpdf([count, count + 1]), [0, -np.inf])


def test_the_pit_of_a_zero_is_uniform_below_its_mass():
    pits = qr.pit(np.zeros(2000), qr.Poisson(mean=0.5), rng=0)
    assert stats.kstest(pits, stats.uniform(0, np.exp(-0.5)).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: qr.Poisson(mean=[1, -2]), "mean must be zero or more, but row 1 has -2"),
        (lambda: qr.NegativeBinomial(mean=1, size=0), "size must be positive"),
        (lambda: qr.Binomial(trials=2.5, prob=0.5), "trials must be a whole number"),
        (lambda: qr.Binomial(trials=2, prob=np.nan), "prob must be between 0 and 1"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@given(PAIRS)
def test_many_quantiles_at_once_are_the_first_counts_to_reach_their_scores(pair):
    dist = pair[0]
    k = np.unique(dist.from_scores(np.linspace(-25, 25, 41)))
    scores = dist.to_scores(k)
    k, scores = k[abs(scores) < 25], scores[abs(scores) < 25]
    grid = np.tile(scores[:, None], (1, 3))
    rows = dist[[0, 0, 0]]
    for shift, expected in (0, k), (1e-8, k + 1):
        many = rows.from_scores(np.tile(grid + shift, (1000 // len(k), 1)))
        assert_array_equal(many[: len(k), 0], expected)


def test_many_quantiles_of_certain_narrow_and_wide_rows_match_scipy():
    rng = np.random.default_rng(0)
    trials, probs = np.floor(10 ** rng.uniform(-1, 7, 400)), [1e-9, 0.025, 0.51, 0.975]
    prob = np.where(np.arange(400) < 40, np.arange(400) % 2, rng.random(400))
    ours, theirs = binomial(trials, prob)
    assert_array_equal(ours.quantiles(probs), theirs.ppf(np.c_[probs]).T)
