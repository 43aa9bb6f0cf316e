import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantrecal.sample.leaves import losses
from quantrecal.sample.leaves.evidence import grown_on
from quantrecal.sample.leaves.trees import Tree, Trees


def leaf_means(leaves, y):
    """A forest of one tree, written out by hand."""
    counts = np.bincount(leaves)
    tree = Tree(leaves, counts, np.bincount(leaves, y) / counts, counts)
    return Trees([tree], losses.SquaredError())


@given(st.integers(0, 10**6), st.integers(2, 200), st.floats(-6, 6), st.floats(-2, 2))
def test_only_the_outcomes_that_gave_the_means_are_refused(seed, size, log_unit, log_noise):
    rng = np.random.default_rng(seed)
    leaves = rng.permutation(np.repeat(np.arange(60), size))
    signal = rng.normal(size=60)[leaves] + rng.normal(size=len(leaves))
    y, replicate = 10**log_unit * (signal + 10**log_noise * rng.normal(size=(2, len(leaves))))
    model = leaf_means(leaves, y)
    assert grown_on(lambda count: model, y, predict=None)
    assert not grown_on(lambda count: model, replicate, predict=None)


@pytest.mark.parametrize(
    ("loss", "value"),
    [
        (losses.SquaredError(), lambda y, m: (y - m) ** 2 / 2),
        (losses.Deviance(1), lambda y, m: np.exp(m) - y * m),
        (losses.Deviance(1.5), lambda y, m: 2 * y * np.exp(-m / 2) + 2 * np.exp(m / 2)),
        (losses.Deviance(2), lambda y, m: y * np.exp(-m) + m),
        (losses.CrossEntropy(), lambda y, m: np.logaddexp(0, m) - y * m),
    ],
)
def test_derivatives_match_finite_differences(loss, value):
    y, margin, step = np.array([0.1, 0.5, 0.9]), np.array([-1, 0.3, 2]), 1e-4
    below, at, above = (value(y, margin + shift) for shift in (-step, 0, step))
    gradient, hessian = loss.derivatives(y, margin)
    assert gradient == pytest.approx((below - above) / (2 * step), rel=1e-5)
    assert hessian == pytest.approx((below - 2 * at + above) / step**2, rel=1e-5)
