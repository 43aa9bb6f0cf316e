"""One value a row takes little more memory than the answer, however long the batch."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr

ROWS = 1_000_000


@pytest.mark.parametrize("method", ["cdf", "sf", "logpdf", "ppf"])
def test_a_long_batch_is_evaluated_in_blocks(method):
    rng = np.random.default_rng(0)
    fitted = qr.GlobalRecalibrator().fit(qr.Gamma(mean=1, shape=3), rng.gamma(2, size=300))
    dist = fitted.predict_dist(qr.Gamma(mean=rng.uniform(1, 2, ROWS), shape=3))
    values, some = rng.random(ROWS), rng.integers(ROWS, size=50)
    expected = getattr(dist[some], method)(values[some])
    tracemalloc.start()
    try:
        result = getattr(dist, method)(values)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(result[some], expected)
    assert peak < 5 * result.nbytes
