import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from quantrecal import Poisson
from quantrecal.distributions.combinators.zero_truncated import ZeroTruncated


@pytest.mark.parametrize("mean", [1e-3, 0.7, 30])
def test_it_is_the_count_without_its_zeros(mean):
    dist = ZeroTruncated(Poisson(mean=mean))
    counts = np.arange(100)
    mass = np.where(counts > 0, stats.poisson.pmf(counts, mean), 0) / -np.expm1(-mean)
    assert_allclose(np.exp(dist.logpdf(counts)), mass, atol=1e-12)
    assert_allclose(dist.cdf(counts + 0.5), mass.cumsum(), atol=1e-12)
    assert_allclose(dist.mean(), mass @ counts)
    assert_allclose(dist.var(), mass @ (counts - mass @ counts) ** 2)
    probs = [1e-12, 0.2, 0.6, 0.9999]
    assert_array_equal(dist.quantiles(probs)[0], mass.cumsum().searchsorted(probs))
