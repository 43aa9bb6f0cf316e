import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import quantrecal as qr

PAIRS = {
    "normal": lambda: (qr.Normal(mean=1, sd=2), qr.Normal(mean=-1, sd=0.3)),
    "lognormal": lambda: (qr.LogNormal(meanlog=1, sdlog=0.5), qr.LogNormal(meanlog=0, sdlog=1)),
    "gamma": lambda: (qr.Gamma(mean=3, shape=2), qr.Gamma(mean=5, shape=7)),
    "inverse gaussian": lambda: (
        qr.InverseGaussian(mean=2, dispersion=0.3),
        qr.InverseGaussian(mean=3, dispersion=0.1),
    ),
    "gamma, lognormal": lambda: (qr.Gamma(mean=3, shape=2), qr.LogNormal(meanlog=1, sdlog=1)),
    "t, normal": lambda: (qr.StudentT(loc=0, scale=1, df=5), qr.Normal(mean=1, sd=2)),
    "mixture": lambda: (
        qr.Normal(mean=0, sd=2),
        qr.Mixture([qr.Normal(mean=-2, sd=1), qr.Normal(mean=3, sd=1)]),
    ),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_densities_against_adaptive_quadrature(pair):
    p, q = PAIRS[pair]()

    def integrand(y):
        return (np.exp(p.logpdf(y)) * (p.logpdf(y) - q.logpdf(y)))[0]

    expected = integrate.quad(integrand, p.support()[0], np.inf, epsabs=1e-6)[0]
    assert qr.kl_divergence(p, q) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("p", "q", "first", "second"),
    [
        (qr.Poisson(mean=3), qr.Poisson(mean=5), stats.poisson(3), stats.poisson(5)),
        (
            qr.Binomial(trials=9, prob=0.2),
            qr.Binomial(trials=9, prob=0.6),
            stats.binom(9, 0.2),
            stats.binom(9, 0.6),
        ),
        (
            qr.NegativeBinomial(mean=6, size=2),
            qr.Poisson(mean=5),
            stats.nbinom(2, 0.25),
            stats.poisson(5),
        ),
    ],
)
def test_counts_against_the_sum(p, q, first, second):
    k = np.arange(150)
    expected = stats.entropy(first.pmf(k), second.pmf(k))
    assert qr.kl_divergence(p, q) == pytest.approx(expected, rel=1e-6)


def test_a_shared_atom_counts_by_its_mass():
    p, q = stats.norm(0.5, 1), stats.norm(1, 2)
    rest = integrate.quad(lambda y: p.pdf(y) * (p.logpdf(y) - q.logpdf(y)), 0, np.inf)[0]
    expected = rest + p.cdf(0) * np.log(p.cdf(0) / q.cdf(0))
    found = qr.kl_divergence(qr.Censored(p, low=0), qr.Censored(q, low=0))
    assert found == pytest.approx(expected, rel=1e-5)


def recalibrated(smooth):
    y = np.random.default_rng(0).gamma(4, size=500)
    base = qr.Normal(mean=3, sd=1)
    return qr.GlobalRecalibrator(smooth=smooth).fit(base, y).predict_dist(base)


def test_a_recalibrated_density_has_jumps_that_do_not_spoil_the_integral():
    p, q = qr.Gamma(mean=4, shape=4), recalibrated(smooth=True)
    y = np.arange(0.5e-4, 40, 1e-4)
    expected = np.sum(np.exp(p.logpdf(y)) * (p.logpdf(y) - q.logpdf(y))) * 1e-4
    assert qr.kl_divergence(p, q) == pytest.approx(expected, rel=2e-3)


def test_atoms_against_a_density_is_infinite_either_way():
    density = qr.Normal(mean=3, sd=2)
    for atoms in (qr.Poisson(mean=3), qr.Censored(density, low=0), recalibrated(smooth=False)):
        assert qr.kl_divergence(atoms, density) == np.inf
        assert qr.kl_divergence(density, atoms) == np.inf
        assert qr.kl_divergence(atoms, atoms) == pytest.approx(0, abs=1e-12)


def test_probability_outside_the_support_is_infinite_however_little():
    assert qr.kl_divergence(qr.Normal(mean=100, sd=1), qr.Gamma(mean=100, shape=1e4)) == np.inf
    assert qr.kl_divergence(qr.Poisson(mean=1), qr.Binomial(trials=90, prob=0.01)) == np.inf
    assert qr.kl_divergence(qr.Binomial(trials=90, prob=0.01), qr.Poisson(mean=1)) < 0.01


def test_lengths_must_match():
    with pytest.raises(ValueError, match="p has 2, q has 3"):
        qr.kl_divergence(qr.Normal(mean=[0, 1], sd=1), qr.Normal(mean=[0, 1, 2], sd=1))


@given(st.floats(0.1, 50), st.floats(0.5, 100), st.floats(0.1, 50), st.floats(0.5, 100))
def test_quadrature_agrees_with_the_formula(mean, shape, other_mean, other_shape):
    p, q = qr.Gamma(mean=mean, shape=shape), qr.Gamma(mean=other_mean, shape=other_shape)
    expected = qr.kl_divergence(p, q)
    assert qr.kl_divergence(p, qr.Mixture([q])) == pytest.approx(expected, rel=1e-5, abs=1e-7)
