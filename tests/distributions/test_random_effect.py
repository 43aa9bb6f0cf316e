"""Random-effect mixtures against a dense sum over the effect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax

import quantrecal as qr
from quantrecal.distributions.combinators.random_effect import EFFECTS, RandomEffectMixture
from quantrecal.distributions.combinators.zero_truncated import ZeroTruncated

# Each family, from its linear predictor.
FAMILIES = {
    "rare counts": lambda link: qr.Poisson(mean=np.exp(link - 3)),
    "counts": lambda link: qr.Poisson(mean=np.exp(link + 2)),
    "large counts": lambda link: qr.Poisson(mean=np.exp(link + 6)),
    "overdispersed": lambda link: qr.NegativeBinomial(mean=np.exp(link + 3), size=0.7),
    "truncated": lambda link: ZeroTruncated(qr.Poisson(mean=np.exp(link))),
    "few trials": lambda link: qr.Binomial(trials=8, prob=expit(link - 1)),
    "many trials": lambda link: qr.Binomial(trials=2000, prob=expit(link + 1)),
    "narrow gamma": lambda link: qr.Gamma(mean=np.exp(link), shape=400),
    "wide gamma": lambda link: qr.Gamma(mean=np.exp(link), shape=0.3),
    "beta": lambda link: qr.Beta(mean=expit(link / 2), precision=30),
    "normal": lambda link: qr.Normal(mean=np.exp(link / 2), sd=0.3),
    "tweedie": lambda link: qr.Tweedie(mean=np.exp(link), dispersion=1, power=1.5),
}
DENSE = np.linspace(-7, 7, 8001)
WEIGHTS = softmax(-(DENSE**2) / 2)
LEVELS = np.array([0.001, 0.025, 0.2, 0.5, 0.8, 0.975, 0.999])


def mixture(family, sd):
    return RandomEffectMixture([FAMILIES[family](np.multiply(sd, effect)) for effect in EFFECTS])


@pytest.mark.parametrize("sd", [0.05, 0.7, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_the_integral_over_the_effect(family, sd):
    dist, given = mixture(family, sd), FAMILIES[family](sd * DENSE)
    y = dist.quantiles(LEVELS)[0]
    expected = np.array([WEIGHTS @ given.cdf(value) for value in y])
    assert_allclose(dist.cdf(y), expected, atol=2e-3)
    assert_allclose(dist.sf(y), 1 - expected, rtol=0.03, atol=1e-9)
    density = [WEIGHTS @ np.exp(given.logpdf(value)) for value in y]
    assert_allclose(np.exp(dist.logpdf(y)), density, rtol=0.05)
    assert_allclose(dist.mean(), WEIGHTS @ given.mean(), rtol=1e-4)
    # A quantile is the smallest y whose cdf reaches the level.
    assert (dist.cdf(y) >= LEVELS - 1e-9).all()
    assert (stats.norm.cdf(dist.to_scores_below(y[:, None]))[:, 0] <= LEVELS + 1e-9).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_rise_and_a_row_does_not_depend_on_its_batch(family):
    sd = np.random.default_rng(0).uniform(0, 3, 40)
    dist = mixture(family, sd)
    y = dist.from_scores(np.linspace(-9, 9, 73)[:, None])
    assert np.isfinite(y).all()
    assert (np.diff(y, axis=0) >= 0).all()
    assert_allclose(dist[[7]].quantiles(LEVELS), mixture(family, sd[7]).quantiles(LEVELS))
    assert_array_equal(dist.quantiles([0, 1]).T, dist.support())
    assert_array_equal([dist.cdf(-np.inf), dist.sf(np.inf)], 0)
    if dist.is_count:
        assert_array_equal(dist.from_scores(dist.to_scores(y[20:50])), y[20:50])
