import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from quantrecal.response.recognition import NAMES, from_functions, from_name


@given(st.sampled_from(NAMES), st.floats(0, 100), st.floats(1e-3, 1e9))
def test_a_name_means_numpys_function(name, offset, y):
    transform = from_name(name, offset)
    t = getattr(np, name)(np.array([y + offset]))
    assert transform.forward(np.array([y])) == pytest.approx(t)
    assert transform.inverse(t) == pytest.approx(y)


@pytest.mark.parametrize(
    ("name", "inverse"),
    [("log", np.exp), ("log1p", np.expm1), ("log2", np.exp2), ("log10", special.exp10)],
)
def test_a_logarithm_is_the_same_by_name_and_by_values(name, inverse):
    assert from_functions(lambda y: getattr(np, name)(y), inverse) == from_name(name)


def test_a_signed_root_is_not_taken_for_a_root():
    transform = from_functions(lambda y: np.sign(y) * abs(y) ** 0.5, lambda t: t * abs(t))
    assert transform.inverse(np.array([-3.0])) == pytest.approx(-9)
