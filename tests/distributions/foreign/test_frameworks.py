import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from torch import distributions as td

import quantrecal as qr

# NGBoost's import goes through SymPy, which calls a function that newer mpmath deprecates.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "bitcount function", DeprecationWarning)
    from ngboost import distns

pytestmark = pytest.mark.torch

A = torch.tensor([0.7, 1.5, 4.0], dtype=torch.float64, requires_grad=True)
B = torch.tensor([2.0, 0.8, 3.0], dtype=torch.float64)
P = torch.tensor([0.2, 0.5, 0.7], dtype=torch.float64)
WIDE = torch.stack([A, B], dim=1)


class Doubled(td.Normal):
    def cdf(self, value):
        return super().cdf(value / 2)

    def log_prob(self, value):
        return super().log_prob(value / 2) - np.log(2)


CASES = [
    td.Normal(A, B),
    td.Normal(A[:, None], 2.0),
    td.Independent(td.Normal(A[:, None], B[:, None]), 1),
    td.LogNormal(A, B),
    td.StudentT(B, A, P),
    td.Cauchy(A, B),
    td.Gamma(A, B),
    td.Exponential(A),
    td.Chi2(A),
    td.Poisson(A),
    td.NegativeBinomial(A, P),
    td.Geometric(P),
    td.Binomial(7, logits=A),
    td.Bernoulli(P),
    td.Laplace(A, B),
    td.Gumbel(A, B),
    td.Beta(A, B),
    td.HalfNormal(A),
    td.Weibull(A, B),
    td.Uniform(-A, B),
    td.Pareto(A, B),
    td.HalfCauchy(A),
    td.TransformedDistribution(td.Normal(P, B), [td.ExpTransform(), td.AffineTransform(A, -2.0)]),
    td.TransformedDistribution(td.Gamma(A, B), td.AffineTransform(torch.ones(1), -2.0)),
    td.TransformedDistribution(td.Normal(P, B), td.SigmoidTransform()),
    td.MixtureSameFamily(td.Categorical(WIDE), td.Gamma(WIDE, 2.0)),
    td.MixtureSameFamily(td.Categorical(WIDE), td.Independent(td.Normal(WIDE[..., None], 1.0), 1)),
    Doubled(A, B),
]


@pytest.mark.parametrize("obj", CASES, ids=lambda obj: type(obj).__name__)
def test_torch_densities_and_draws_are_kept(obj):
    torch.manual_seed(0)
    draws = obj.sample((2000,)) * (2 if isinstance(obj, Doubled) else 1)
    y, dist = draws.numpy().reshape(-1, 3), qr.as_distribution(obj)
    wanted = obj.log_prob(draws[0]).detach().numpy().ravel()
    assert_allclose(dist.logpdf(y[0]), wanted, rtol=1e-6)
    assert_allclose(dist[[2, 0]].logpdf(y[0, [2, 0]]), wanted[[2, 0]], rtol=1e-6)
    quantile = dist.ppf(0.3)
    assert_allclose(np.mean(y <= quantile, axis=0), dist.cdf(quantile), atol=0.04)
    assert (dist.cdf(quantile) > 0.3 - 1e-9).all()


def test_families_map_to_our_own():
    assert isinstance(qr.as_distribution(td.Independent(td.Gamma(A[:, None], 1.0), 1)), qr.Gamma)
    assert len(qr.as_distribution(td.Normal(0.0, 1.0))) == 1


def test_a_single_precision_cdf_is_evaluated_in_double_precision():
    dist = qr.as_distribution(td.Pareto(1.0, 4.0))
    assert_allclose(dist.sf(100), 1e-8, rtol=1e-6)
    assert_allclose(dist.mean(), 4 / 3, rtol=1e-3)
    assert dist.cdf(-1) == 0


def test_a_shared_transform_keeps_the_far_tails():
    obj = td.TransformedDistribution(td.Normal(0.0, 1.0), td.AffineTransform(10, 2))
    assert_allclose(qr.as_distribution(obj).sf(70), stats.norm.sf(30))


def test_an_outlier_beyond_a_cdfs_precision_can_be_calibrated_on():
    obj = Doubled(torch.zeros(500), 1.0)
    y = np.r_[np.random.default_rng(0).normal(0, 2, 498), 100, -100]
    dist = qr.GlobalRecalibrator().fit(obj, y).predict_dist(obj)
    assert_allclose(np.transpose(dist.interval())[0], [-3.92, 3.92], rtol=0.15)


def test_later_training_does_not_reach_the_distribution():
    loc = torch.tensor([1.0, 2.0], dtype=torch.float64)
    dist = qr.as_distribution(Doubled(loc, 1.0))
    loc += 5
    assert_allclose(dist.ppf(0.5), [2, 4])


@pytest.mark.parametrize(
    ("obj", "error", "message"),
    [
        (td.Normal(WIDE, 1.0), ValueError, r"one value a row.*\(3, 2\)"),
        (td.MultivariateNormal(B, torch.eye(3).double()), TypeError, "multivariate"),
        (td.VonMises(A, B), TypeError, "Empirical"),
        (td.Categorical(WIDE), TypeError, "Empirical"),
        (distns.Bernoulli(np.zeros((1, 3))), TypeError, "no cdf"),
    ],
)
def test_what_cannot_be_read_is_refused(obj, error, message):
    with pytest.raises(error, match=message):
        qr.as_distribution(obj)


@pytest.mark.parametrize(
    "kind",
    [distns.Normal, distns.LogNormal, distns.Gamma, distns.T, distns.Laplace, distns.Poisson],
)
def test_ngboost_keeps_its_cdf(kind):
    obj = kind(np.random.default_rng(0).normal(size=(kind.n_params, 5)))
    assert_allclose(qr.as_distribution(obj).cdf(2), obj.dist.cdf(2))


def test_a_generalised_pareto_matches_torch():
    """torch's own formulas for it work in single precision only."""
    source = td.GeneralizedPareto(A.float(), B.float(), torch.tensor([-0.2, 0.0, 0.4]))
    dist, y = qr.as_distribution(source), A.detach().float() + 1
    assert_allclose(dist.cdf(y.numpy()), source.cdf(y).detach(), rtol=1e-5)
    assert_allclose(dist.mean(), source.mean.detach(), rtol=1e-5)
