import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import quantrecal as qr
from quantrecal.distributions.families.by_name import MEAN_FAMILIES

VARIANCES = {
    "normal": lambda mu, phi: phi,
    "gamma": lambda mu, phi: phi * mu**2,
    "lognormal": lambda mu, phi: np.expm1(phi) * mu**2,
    "inverse_gaussian": lambda mu, phi: phi * mu**3,
    "tweedie": lambda mu, phi: phi * mu**1.5,
    "negative_binomial": lambda mu, phi: mu + phi * mu**2,
    "beta": lambda mu, phi: mu * (1 - mu) * phi / (1 + phi),
    "poisson": lambda mu, phi: mu,
    "binomial": lambda mu, phi: mu * (1 - mu),
}


def build(family, mean, dispersion):
    dispersion = dispersion if family.has_dispersion else None
    return family.from_mean(mean, dispersion, trials=1 if family.has_trials else None)


@pytest.mark.parametrize("name", MEAN_FAMILIES)
class TestEveryFamily:
    @given(mean=st.floats(0.01, 0.99), dispersion=st.floats(0.01, 5))
    def test_has_the_mean_and_the_variance_of_its_glm(self, name, mean, dispersion):
        dist = build(MEAN_FAMILIES[name], mean, dispersion)
        assert_allclose([dist.mean(), dist.var()], [[mean], [VARIANCES[name](mean, dispersion)]])

    def test_describes_itself_truly(self, name):
        family = MEAN_FAMILIES[name]
        dist = build(family, [1e-6, 2e-6], 0.5)
        assert np.diff(np.log2(dist.var())) == pytest.approx(family.variance_power, abs=1e-5)
        assert family.needs_positive_y == (dist.cdf(0) == 0).all()
        for mean in np.add(family.mean_range, [-0.1, 0.1]):
            with pytest.raises(ValueError, match="must be"):
                build(family, mean, 0.5)


def test_power_and_trials():
    assert_allclose(qr.Tweedie.from_mean(3, 2, power=1.2).var(), 2 * 3**1.2)
    assert_allclose(qr.Binomial.from_mean(0.3, trials=[5, 50]).mean(), [1.5, 15])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qr.Gamma.from_mean(1), "dispersion is needed"),
        (lambda: qr.Gamma.from_mean(1, 0), "dispersion must be positive"),
        (lambda: qr.Poisson.from_mean(1, 2), "dispersion must be 1 or left out"),
        (lambda: qr.Gamma.from_mean(1, 1, power=1.5), "power must be left out"),
        (lambda: qr.Binomial.from_mean(0.5), "trials is needed"),
        (lambda: qr.Poisson.from_mean(1, trials=3), "trials must be left out"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
