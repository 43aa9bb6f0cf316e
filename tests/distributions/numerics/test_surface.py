import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from quantrecal.blocks import in_threads
from quantrecal.distributions.numerics.surface import Surface

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-3, 3, 200), RNG.uniform(-3, 3, (5, 200))


def smooth(x, y):
    return np.tanh(x) + np.logaddexp(x, y)


def test_patches_agree_with_the_function_and_then_replace_it():
    calls = []
    surface = Surface(lambda x, y: calls.append(len(x)) or smooth(x, y), 1e-10)
    assert_allclose(surface(X, Y), smooth(X, Y), atol=1e-9, rtol=0)
    calls.clear()
    surface(X, Y)
    assert calls == []


def test_a_kink_and_far_points_are_left_to_the_function():
    def kinked(x, y):
        return y + abs(x - 0.3)

    x, y = np.array([0.29, 0.31, 1, 30, 1]), np.array([1, 2, 3, 4, -70])
    assert_allclose(Surface(kinked, 1e-10)(x, y), kinked(x, y), rtol=1e-12)


def test_an_infinite_y_is_its_own_value():
    y = np.array([-np.inf, np.inf])
    assert_array_equal(Surface(smooth, 1e-10)(np.zeros(1), y), y)


def test_order_and_threads_change_nothing():
    shared = Surface(smooth, 1e-10)
    rows = in_threads(lambda row: shared(X[[row]], Y[:, [row]]), len(X), n_jobs=2)
    assert_array_equal(np.hstack(rows), Surface(smooth, 1e-10)(X, Y))
