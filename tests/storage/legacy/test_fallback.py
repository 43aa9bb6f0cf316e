"""The searches for the nearest known value and point, against brute force."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from quantrecal.storage.legacy.fallback.familiarity import NearestPoint
from quantrecal.storage.legacy.fallback.known_values import FeatureValues, KnownReader, KnownValues


def known(column, spans, saw_missing=False):
    return KnownValues(np.array([column]), spans, saw_missing, 1.0, 1.0, is_grid=True)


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


@given(counts=st.lists(st.integers(1, 9), min_size=1, max_size=4), seed=st.integers(0, 100))
def test_the_nearest_known_value(counts, seed):
    rng = np.random.default_rng(seed)
    spans = [np.sort(rng.normal(size=2 * count)).reshape(-1, 2) for count in counts]
    table = rng.normal(0, 2, (50, len(counts)))
    nearest, gaps = KnownReader([known(j, ends) for j, ends in enumerate(spans)]).read(table)
    for j, ends in enumerate(spans):
        values = table[:, [j]]
        assert_array_equal(gaps[j], abs(values.clip(*ends.T) - values).min(axis=1))
    assert_array_equal(abs(nearest - table).T, gaps)


def test_a_missing_value_is_known_only_if_calibration_had_one():
    reader = KnownReader([known(0, np.ones((1, 2)), saw) for saw in (True, False)])
    assert_array_equal(reader.read(np.array([[np.nan]]))[1], [[0], [np.inf]])


def test_each_level_of_a_category_has_its_own_code():
    table = np.column_stack([np.arange(4.0), np.eye(4)])
    number, code = FeatureValues([np.array([0]), np.arange(1, 5)]).read(table)
    assert_array_equal(number, np.arange(4))
    assert len(set(code)) == 4
