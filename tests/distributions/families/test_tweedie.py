"""Tweedie against its defining series, summed in full, and a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp, ndtr

import quantrecal as qr


@pytest.mark.parametrize("power", [1.05, 1.3, 1.7, 1.95])
@pytest.mark.parametrize(("mean", "dispersion"), [(1, 2), (1e-3, 100), (50, 0.3), (10, 0.005)])
def test_it_matches_the_literal_series(mean, dispersion, power):
    dist = qr.Tweedie(mean=mean, dispersion=dispersion, power=power)
    rate = mean ** (2 - power) / (dispersion * (2 - power))
    n = np.arange(1, 2 * rate + 500)[:, None]
    amounts = stats.gamma(
        n * (2 - power) / (power - 1), scale=mean / rate * (power - 1) / (2 - power)
    )
    above = -np.expm1(-rate) * np.array([0.99, 0.5, 1e-3, 1e-20])
    y = dist.from_scores(stats.norm.isf(above))

    assert_allclose((stats.poisson.pmf(n, rate) * amounts.sf(y)).sum(axis=0), above, rtol=1e-7)
    assert_allclose(dist.sf(y), above, rtol=1e-7)
    density = logsumexp(stats.poisson.logpmf(n, rate) + amounts.logpdf(y), axis=0)
    assert_allclose(dist.logpdf(y), density, atol=1e-8)
    assert_allclose([dist.logpdf(0), dist.cdf(0)], [[-rate], [np.exp(-rate)]])


def test_power_one_and_a_half_is_a_noncentral_chi_square():
    # With mean 4 and dispersion 1 there are 4 exponential amounts on average, each of mean 1.
    y = np.geomspace(1e-6, 60, 30)
    dist = qr.Tweedie(mean=4, dispersion=1, power=1.5)
    assert_allclose(dist.cdf(y), stats.ncx2.sf(8, 2, 2 * y), rtol=1e-9)


def test_scores_rise_strictly_and_invert_past_underflow():
    dist, y = qr.Tweedie(mean=100, dispersion=0.01, power=1.5), np.geomspace(0.1, 1e4, 300)
    scores = dist.to_scores(y)
    assert scores[0] < -50 < 500 < scores[-1] < np.inf
    assert (np.diff(scores) > 0).all()
    assert_allclose(dist.from_scores(scores), y, rtol=1e-7)


def test_a_power_for_each_row_agrees_with_a_shared_one():
    dist, probs = qr.Tweedie(mean=[1, 20], dispersion=2, power=[1.3, 1.7]), ndtr(np.arange(-3, 4))
    alone = [dist[row].quantiles(probs)[0] for row in (0, 1)]
    assert_allclose(dist.quantiles(probs), alone, rtol=1e-8)


def test_quantiles_up_to_the_mass_at_zero_are_zero():
    dist = qr.Tweedie(mean=[0.01, 1, 5], dispersion=2, power=1.5)
    assert_array_equal(dist.ppf(dist.cdf(0)), 0)
    assert (dist.ppf(dist.cdf(0) + 1e-6) > 0).all()


@pytest.mark.parametrize("power", [1, 2, 0])
def test_other_powers_are_pointed_to_their_families(power):
    with pytest.raises(ValueError, match=r"power must be between 1 and 2.*Gamma"):
        qr.Tweedie(mean=1, dispersion=1, power=power)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_the_tables_of_a_shared_power_agree_with_the_series(power):
    rng = np.random.default_rng(0)
    mean = np.append(1, 10 ** rng.uniform(-1, 1, 40))
    series = qr.Tweedie(mean=mean, dispersion=1, power=np.append(1.6, np.full(40, power)))[1:]
    tables = qr.Tweedie(mean=mean[1:], dispersion=1, power=power)
    z = tables.to_scores(np.zeros(1)) + 10 ** rng.uniform(-4, 1, 40)
    y = series.from_scores(z)
    assert_allclose(tables.from_scores(z), y, rtol=1e-8)
    assert_allclose(tables.to_scores(y), z, atol=1e-8)


@pytest.mark.parametrize("mean", [1e-6, 1, 400])
def test_quantiles_just_beyond_the_zeros_come_from_a_single_amount(mean):
    # One amount has the chance rate × e⁻ʳᵃᵗᵉ, and near zero the density 4 / rate.
    dist, rate = qr.Tweedie(mean=mean, dispersion=1, power=1.5), 2 * np.sqrt(mean)
    floor = dist.to_scores(np.zeros(1))
    z = floor + np.array([1e-9, 1e-8])
    between = stats.norm.pdf(floor) * (z - floor)
    assert_allclose(dist.from_scores(z), between * np.exp(rate) / 4, rtol=1e-5)
