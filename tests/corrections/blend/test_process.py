"""The compiled sum over a Gaussian process's anchors, against its formula."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from quantrecal.corrections.blend.gaussian_process import GaussianProcess


@given(
    anchors=st.sampled_from([1, 31, 32, 100]),
    rank=st.integers(1, 9),
    precision=st.sampled_from([np.float32, np.float64]),
)
def test_any_number_of_anchors_and_directions(anchors, rank, precision):
    rng = np.random.default_rng(0)
    points, known = rng.normal(size=(20, 9)), rng.normal(size=(anchors, 9)).astype(precision)
    metric, a, b = rng.normal(size=(9, rank)), rng.normal(size=anchors), rng.normal(size=9)
    process = GaussianProcess(np.arange(9), metric, known, np.r_[a, b, 3])
    squares = cdist(points @ metric, known @ metric, "sqeuclidean")
    expected = (1 + squares) ** -0.5 @ a + points @ b + 3
    assert_allclose(process.predict(points), expected, atol=300 * np.finfo(precision).eps)
