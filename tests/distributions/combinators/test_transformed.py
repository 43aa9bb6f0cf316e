import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import boxcox, expit, inv_boxcox, logit

import quantrecal as qr

MEAN = np.array([0.2, 1.0, 3.0])
NORMAL = qr.Normal(mean=MEAN, sd=0.7)
P = np.array([[1e-8], [0.1], [0.6], [1 - 1e-6]])


@pytest.mark.parametrize(
    ("dist", "expected"),
    [
        (qr.Transformed(NORMAL, np.exp, np.log), stats.lognorm(0.7, scale=np.exp(MEAN))),
        (
            qr.Transformed(NORMAL, np.exp, np.log, lambda y: -np.log(y)),
            stats.lognorm(0.7, scale=np.exp(MEAN)),
        ),
        (qr.Transformed(NORMAL, expit, logit), stats.johnsonsb(-MEAN / 0.7, 1 / 0.7)),
        (
            qr.Transformed(qr.Gamma(mean=MEAN, shape=9), np.reciprocal, np.reciprocal),
            stats.invgamma(9, scale=9 / MEAN),
        ),
        (
            qr.Transformed(stats.gamma(3 * MEAN), np.log, np.exp),
            stats.loggamma(3 * MEAN),
        ),
        (
            qr.Transformed(NORMAL, lambda x: 1e6 - 2 * x, lambda y: (1e6 - y) / 2),
            stats.norm(1e6 - 2 * MEAN, 1.4),
        ),
    ],
)
def test_agrees_with_the_named_distribution(dist, expected):
    y = expected.ppf(P)
    assert not dist.has_atoms
    assert_allclose(dist.quantiles(P).T, y, rtol=1e-8)
    assert_allclose(dist.to_scores(y), stats.norm.ppf(P).repeat(3, axis=1), atol=1e-8)
    assert_allclose(dist.log_density(y), expected.logpdf(y), atol=1e-5)
    assert_allclose([dist.mean(), dist.var()], expected.stats(), rtol=1e-4)
    assert_array_equal([dist.ppf(0), dist.ppf(1)], expected.support())
    assert_array_equal(dist.logpdf(dist.ppf(0) - 1), -np.inf)


@pytest.mark.parametrize(
    ("forward", "inverse", "edge"),
    [
        (np.square, np.sqrt, 0),
        (lambda x: np.maximum(x, 0) ** 2, np.sqrt, 0),
        (lambda x: inv_boxcox(x, 0.4), lambda y: boxcox(y, 0.4), -2.5),
        (lambda x: inv_boxcox(x, 2), lambda y: boxcox(y, 2), -0.5),
        (lambda x: np.sin(x) ** 2, lambda y: np.arcsin(np.sqrt(y)), 0),
    ],
)
def test_probability_beyond_the_maps_domain_is_an_atom_at_the_end(forward, inverse, edge):
    dist, mass = qr.Transformed(NORMAL, forward, inverse), NORMAL.cdf(edge)
    assert_allclose([dist.cdf(0), np.exp(dist.logpdf(0))], [mass, mass], rtol=1e-9)
    assert_array_equal([dist.cdf(-1e-9), dist.ppf(mass / 2)], 0)
    assert (np.diff(dist.quantiles(np.linspace(0, 1, 50))) >= 0).all()


def test_a_map_that_is_nan_at_infinity_ends_at_its_limits():
    dist = qr.Transformed(NORMAL, lambda x: x / (1 + abs(x)), lambda y: y / (1 - abs(y)))
    assert_array_equal(dist.quantiles([0, 1]), [[-1, 1]] * 3)
    assert not dist.has_atoms


def test_a_falling_map_of_counts_keeps_their_masses():
    dist, k = qr.Transformed(qr.Poisson(mean=3), lambda x: -x / 10, lambda y: -10 * y), np.arange(9)
    assert_allclose(dist.logpdf(-k / 10), stats.poisson.logpmf(k, 3))
    assert_allclose(dist.cdf(-k / 10), stats.poisson.sf(k - 1, 3))
    assert_array_equal(dist.ppf(dist.cdf(-k / 10)), -k / 10)
    assert_allclose([dist.mean(), dist.var()], [[-0.3], [0.03]], rtol=1e-3)


def test_maps_that_do_not_undo_each_other_are_refused():
    with pytest.raises(ValueError, match="inverse must undo forward"):
        qr.Transformed(NORMAL, np.exp, np.sqrt)
    with pytest.raises(TypeError, match="forward must be a function"):
        qr.Transformed(NORMAL, "exp", np.log)
