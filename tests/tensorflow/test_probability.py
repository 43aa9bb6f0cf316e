import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from numpy.testing import assert_allclose
from scipy import stats

import quantrecal as qr
from tests.examples import ROOT, blocks
from tests.networks import assert_covers_both_ends, quadratic

tfd, tfb = tfp.distributions, tfp.bijectors
A, B, P = np.float32([[0.7, 1.5, 4.0], [2.0, 0.8, 3.0], [0.2, 0.5, 0.7]])
WIDE = np.column_stack([A, B])

CASES = [
    tfd.Normal(tf.Variable(A), B),
    tfd.Independent(tfd.Normal(A[:, None], 2.0), 1),
    tfd.LogNormal(A, B),
    tfd.StudentT(B, A, P),
    tfd.Cauchy(A, B),
    tfd.Gamma(A, log_rate=B),
    tfd.Exponential(A),
    tfd.Chi2(A),
    tfd.InverseGaussian(A, B),
    tfd.Poisson(log_rate=A),
    tfd.NegativeBinomial(A, probs=P),
    tfd.Geometric(probs=P),
    tfd.Binomial(7.0, logits=A),
    tfd.Bernoulli(logits=P),
    tfd.Laplace(A, B),
    tfd.Logistic(A, B),
    tfd.Gumbel(A, B),
    tfd.Beta(A, B),
    tfd.HalfNormal(A),
    tfd.Weibull(A, B),
    tfd.TruncatedNormal(A, B, 0.0, 5.0),
    tfd.JohnsonSU(P, B, A, 1.0),
    tfd.SinhArcsinh(A, B, skewness=P),
    tfd.TransformedDistribution(tfd.Normal(P, B), tfb.Chain([tfb.Shift(A), tfb.Exp()])),
    tfd.TransformedDistribution(tfd.Normal(P, B), tfb.Chain([tfb.Scale(-2.0), tfb.Exp()])),
    tfd.TransformedDistribution(tfd.Gamma(A, B), tfb.Scale(3.0)),
    tfd.MixtureSameFamily(tfd.Categorical(WIDE), tfd.Gamma(WIDE, 2.0)),
    tfd.Mixture(tfd.Categorical(WIDE), [tfd.Normal(A, B), tfd.Laplace(B, A)]),
    tfp.layers.MixtureNormal(2, [1])(np.hstack([WIDE, -WIDE, WIDE])),
]


@pytest.mark.parametrize("obj", CASES, ids=lambda obj: type(obj).__name__)
def test_densities_and_draws_are_kept(obj):
    draws = obj.sample(2000, seed=(0, 1))
    y, dist = draws.numpy().reshape(-1, 3), qr.as_distribution(obj)
    wanted = obj.log_prob(draws[0]).numpy().ravel()
    assert_allclose(dist.logpdf(y[0]), wanted, atol=1e-4)
    assert_allclose(dist[[2, 0]].logpdf(y[0, [2, 0]]), wanted[[2, 0]], atol=1e-4)
    quantile = dist.ppf(0.3)
    assert_allclose(np.mean(y <= quantile, axis=0), dist.cdf(quantile), atol=0.04)
    assert (dist.cdf(quantile) > 0.3 - 1e-9).all()


def test_a_single_precision_cdf_is_evaluated_in_double_precision():
    dist = qr.as_distribution(tfd.JohnsonSU(0.5, 2.0, 0.0, 1.0))
    assert_allclose(dist.cdf(1.0), stats.johnsonsu(0.5, 2).cdf(1), rtol=1e-12)
    assert_allclose(dist.mean(), stats.johnsonsu(0.5, 2).mean(), rtol=1e-3)


@pytest.mark.parametrize(
    "obj", [tfd.Zipf(1 + A), tfd.Categorical(WIDE), tfd.MultivariateNormalDiag(WIDE)]
)
def test_what_cannot_be_read_is_refused(obj):
    with pytest.raises(TypeError, match="cannot be read"):
        qr.as_distribution(obj)


@pytest.mark.parametrize(
    ("width", "head"),
    [
        (2, tfp.layers.DistributionLambda(lambda r: tfd.Normal(r[:, :1], tf.exp(r[:, 1:])))),
        (2, tfp.layers.IndependentNormal(1)),
        (6, tfp.layers.MixtureNormal(2, [1])),
    ],
)
def test_a_distribution_network_covers_both_ends(width, head):
    tf_keras.utils.set_random_seed(0)
    hidden = tf_keras.layers.Dense(16, activation="tanh", name="hidden")
    network = tf_keras.Sequential([hidden, tf_keras.layers.Dense(width), head])
    network.compile(tf_keras.optimizers.Adam(0.03), loss=lambda y, dist: -dist.log_prob(y))
    x, y, _ = quadratic(1000, seed=0)
    network.fit(x, y[:, None], batch_size=100, epochs=20, verbose=0)
    for layer in "hidden", "output":
        assert_covers_both_ends(network, layer=layer)


def test_the_manuals_examples_run():
    examples = blocks(ROOT / "docs" / "networks.md", "python tensorflow")
    assert examples
    exec("\n".join(examples), {})
