import numpy as np
from scipy import stats

import quantrecal as qr
from quantrecal.distributions.numerics.moments import numerical_moments


def test_rows_with_many_kinks_few_or_none_beyond_their_atom():
    mean = np.random.default_rng(0).permutation(np.linspace(-6, 6, 700))
    dist = qr.Censored(qr.Normal(mean=mean, sd=1), low=0)
    first = mean * stats.norm.cdf(mean) + stats.norm.pdf(mean)
    second = mean * first + stats.norm.cdf(mean)
    found = numerical_moments(dist, (-7, *np.linspace(-3, 3, 13), 7))
    np.testing.assert_allclose(found, [first, second - first**2], rtol=1e-5)


def test_counts_with_short_long_and_huge_supports_in_one_batch():
    trials, prob = np.array([1, 40, 3000, 1e9, 7]), np.array([1e-9, 0.5, 0.1, 0.3, 1])
    found = numerical_moments(qr.Binomial(trials=trials, prob=prob))
    np.testing.assert_allclose(found, stats.binom.stats(trials, prob), rtol=1e-5)
