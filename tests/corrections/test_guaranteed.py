import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quantrecal as qr

BASE = qr.Normal(mean=0.37, sd=0.21)


def guaranteed(y, base=BASE, smooth=True):
    return qr.GlobalRecalibrator(guarantee=True, smooth=smooth).fit(base, y).predict_dist(base)


def share_covered(y, level, side):
    """Each row is left out in turn, so there is no Monte Carlo error."""
    ends = [guaranteed(np.delete(y, row)).interval(level, side) for row in range(len(y))]
    lower, upper = np.squeeze(ends, axis=2).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("side", ["upper", "lower"])
class TestOneSide:
    @settings(max_examples=15)
    @given(st.lists(st.integers(-30, 30), min_size=2, max_size=25), st.floats(0.05, 0.99))
    def test_covers_often_enough_with_ties(self, side, values, level):
        assert share_covered(np.array(values) / 10, level, side) >= level - 1e-9

    @pytest.mark.parametrize(("level", "misses"), [(0.96, 0), (0.95, 1), (0.9, 2), (0.33, 13)])
    def test_misses_exactly_as_many_rows_as_the_level_allows(self, side, level, misses):
        y = np.random.default_rng(0).normal(size=20)
        assert share_covered(y, level, side) == pytest.approx(1 - misses / 20)


@pytest.mark.parametrize("smooth", [True, False])
def test_one_side_needs_half_the_rows_and_ends_at_the_support(smooth):
    dist = guaranteed(np.arange(1.0, 20), qr.Gamma(mean=5, shape=2), smooth)
    assert_array_equal(dist.interval(0.95), [[0], [np.inf]])
    assert_allclose(dist.interval(0.95, "upper"), [[0], [19]])
    assert_allclose(dist.interval(0.95, "lower"), [[1], [np.inf]])
    assert_allclose(dist.interval(1e-14, "lower"), [[19], [np.inf]])
