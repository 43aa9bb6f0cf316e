"""SciPy's distributions, and a subclass that has only a cdf."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quantrecal as qr

A = np.array([2.0, 3.0, 7.0])
P = np.array([0.01, 0.45, 0.9999])


@pytest.mark.parametrize(
    ("frozen", "name"),
    [
        (stats.norm(A, 2), "Normal"),
        (stats.t(A + 1, scale=A, loc=-1), "StudentT"),
        (stats.gamma(A, 0, 3), "Gamma"),
        (stats.expon(scale=A), "Gamma"),
        (stats.chi2(df=A, scale=2), "Gamma"),
        (stats.lognorm(0.5, scale=A), "LogNormal"),
        (stats.invgauss(A, scale=3), "InverseGaussian"),
        (stats.poisson(A), "Poisson"),
        (stats.nbinom(A, 0.3), "NegativeBinomial"),
        (stats.binom(A, p=0.3), "Binomial"),
        (stats.bernoulli(1 / A), "Binomial"),
        (stats.gamma(A, loc=1), "Frozen"),
        (stats.beta(2, b=A), "Frozen"),
        (stats.gumbel_r(A), "Frozen"),
        (stats.poisson(A, loc=-2), "Frozen"),
        (stats.skellam(A, 4), "Frozen"),
        (stats.rv_discrete(values=([-1, 4, 9], [0.2, 0.5, 0.3])), "Frozen"),
        (stats.rv_histogram(([1, 3, 2], [0, 1, 2, 3])), "Frozen"),
    ],
)
def test_a_frozen_distribution_keeps_its_answers(frozen, name):
    dist, y = qr.as_distribution(frozen), frozen.ppf(P)
    log_density = frozen.logpmf if dist.is_count else frozen.logpdf
    assert type(dist).__name__ == name
    assert_allclose([dist.ppf(P), dist.cdf(y), dist.sf(y)], [y, frozen.cdf(y), frozen.sf(y)])
    assert_allclose(dist.logpdf(y), log_density(y), atol=1e-12)
    assert_allclose(dist.mean(), frozen.mean())
    assert_allclose(dist.var(), frozen.var())


@pytest.mark.parametrize(
    "variable",
    [
        stats.Normal(mu=A, sigma=2),
        stats.Normal(mu=A) * A + 1,
        stats.make_distribution(stats.gamma)(a=A),
        stats.truncate(stats.Normal(mu=A), lb=1),
        2 * stats.exp(stats.Normal(mu=A)),
        stats.Mixture([stats.Normal(), stats.Normal(mu=3)]),
    ],
    ids=lambda variable: type(variable).__name__,
)
def test_a_random_variable_keeps_its_answers_in_any_row_order(variable):
    y, mean, order = variable.icdf(P), np.full(3, variable.mean()), [2, 0, 0]
    dist = qr.as_distribution(variable).broadcast(3)[order]
    assert_allclose(dist.ppf(P[order]), y[order])
    assert_allclose(dist.sf(y[order]), variable.ccdf(y)[order])
    assert_allclose(dist.mean(), mean[order])
    assert_array_equal(variable.mean(), mean)


@pytest.mark.recent
def test_a_discrete_random_variable_does_too():
    test_a_random_variable_keeps_its_answers_in_any_row_order(stats.Binomial(n=A, p=0.3))


def test_scipys_log_tails_carry_the_scores_past_underflow():
    dist, y = qr.as_distribution(stats.logistic(scale=[1, 2])), np.array([-5e3, 1e4])
    assert_allclose(stats.norm.logsf(abs(dist.to_scores(y))), -5e3)
    assert_allclose(dist.from_scores(dist.to_scores(y)), y)


@pytest.mark.parametrize(
    ("obj", "error", "message"),
    [
        (stats.beta([1, -2], 3), ValueError, "row 1 has loc=0, scale=1, a=-2, b=3"),
        (stats.Uniform(a=0, b=[1, -1]), ValueError, "row 1 has a=0, b=-1"),
        (stats.norm(np.ones((2, 3))), ValueError, "loc must have one value a row"),
        (stats.poisson(3, loc=0.5), ValueError, "whole numbers"),
        (stats.poisson_binom([0.1, 0.2]), ValueError, "one value a row"),
        (stats.gamma, TypeError, "with its parameters"),
        (np.zeros(3), TypeError, r"ndarray. For point predictions use Normal\(mean=, sd=\)"),
    ],
)
def test_what_cannot_be_read_is_refused(obj, error, message):
    with pytest.raises(error, match=message):
        qr.as_distribution(obj)


class OnlyCdf(qr.Distribution):
    def __init__(self, formula, scale):
        self.formula, self.scale = formula, np.asarray(scale)

    def __len__(self):
        return len(self.scale)

    def __getitem__(self, rows):
        return OnlyCdf(self.formula, self.scale[rows])

    def cdf(self, y):
        assert np.shape(y) == self.scale.shape
        assert not np.isnan(y).any()
        return self.formula(y / self.scale)


@pytest.mark.parametrize("shape", [stats.norm(50), stats.gamma(0.7), stats.uniform(), stats.t(6)])
def test_a_cdf_alone_gives_the_rest_at_any_scale(shape):
    scale = np.array([1e-12, 1, 1e15])
    dist, y = OnlyCdf(shape.cdf, scale), shape.ppf(P)
    assert_allclose(dist.ppf(P), y * scale, rtol=1e-10)
    assert_allclose(dist.logpdf(y * scale), shape.logpdf(y) - np.log(scale), atol=1e-6)
    assert_allclose(dist.mean() / scale, shape.mean(), atol=1e-5)
    assert_allclose(dist.std() / scale, shape.std(), rtol=1e-4)


def test_a_cdf_is_not_asked_about_values_that_overflow_it():
    dist = OnlyCdf(lambda t: 0.5 + t / (2 * (8 + t**4) ** 0.25), A)
    assert_allclose(dist.cdf(dist.ppf(P)), P)


def test_a_cdf_with_jumps_has_exact_quantiles():
    assert_array_equal(OnlyCdf(stats.poisson(4).cdf, [1.0]).ppf(P), stats.poisson(4).ppf(P))
