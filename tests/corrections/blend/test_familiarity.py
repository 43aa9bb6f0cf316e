"""The searches for the nearest known value and point, against brute force."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from quantrecal.corrections.blend.familiarity import NearestPoint
from quantrecal.corrections.blend.familiarity_kernel import nearest_known


@given(
    rows=st.sampled_from([1, 2, 63, 64, 65, 129, 1000]),
    width=st.integers(1, 8),
    seed=st.integers(0, 100),
)
def test_the_nearest_point(rows, width, seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_t(2, (rows, width)).round(1).astype(np.float32)
    queries = np.vstack([rng.standard_t(2, (30, width)), points]).astype(np.float32)
    distances, nearest = NearestPoint(points).nearest(queries)
    every = cdist(queries, points)
    assert_allclose(distances, every.min(axis=1), rtol=1e-5)
    assert_allclose(every[np.arange(len(queries)), nearest], distances, rtol=1e-5)


@given(spans=st.integers(1, 9), seed=st.integers(0, 100))
def test_the_nearest_known_value(spans, seed):
    rng = np.random.default_rng(seed)
    ends, values = np.sort(rng.normal(size=2 * spans)).reshape(-1, 2), rng.normal(0, 2, 50)
    nearest, gaps = nearest_known(values, ends, False)
    assert_array_equal(gaps, abs(values[:, None].clip(*ends.T) - values[:, None]).min(axis=1))
    assert_array_equal(abs(nearest - values), gaps)


def test_a_missing_value_is_known_only_if_calibration_had_one():
    gaps = [nearest_known(np.array([np.nan]), np.ones((1, 2)), saw)[1][0] for saw in (True, False)]
    assert gaps == [0, np.inf]
