import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import quantrecal as qr
from quantrecal.errors import InputError
from quantrecal.response.expression import parse
from quantrecal.response.formula import from_formula
from quantrecal.response.transforms import IDENTITY, LOG

Y = np.linspace(0.2, 0.8, 7)
SIDES = {
    "sqrt(y)": np.sqrt(Y),
    "np.log(y + 3)": np.log(Y + 3),
    "base::log1p(y)": np.log1p(Y),
    "log10(1e-2 + y)": np.log10(Y + 0.01),
    "log(y, 2L)": np.log2(Y),
    "log(y, base = 10)": np.log10(Y),
    "log(y)/log(2)": np.log2(Y),
    "I(y / 10)": Y / 10,
    "(y - 3) * .5": (Y - 3) / 2,
    "y^0.5": Y**0.5,
    "I(y ** (1 / 3))": np.cbrt(Y),
    "np.cbrt(y - 0.45)": np.cbrt(Y - 0.45),
    "np.power(y, 2)": Y**2,
    "-y^2": -(Y**2),
    "1/y": 1 / Y,
    "-100/sqrt(y)": -100 / np.sqrt(Y),
    "(y^-0.5 - 1)/-0.5": special.boxcox(Y, -0.5),
    "log(5 - y)": np.log(5 - Y),
    "qlogis(y)": special.logit(Y),
    "scipy.special.logit(y)": special.logit(Y),
    "log(y/(1 - y))": special.logit(Y),
    "asin(sqrt(y))": np.arcsin(np.sqrt(Y)),
    "np.arcsinh(y)": np.arcsinh(Y),
}


@pytest.mark.parametrize("side", SIDES)
def test_a_side_means_what_it_says(side):
    t = SIDES[side]
    transform = pickle.loads(pickle.dumps(from_formula(side, t)))
    assert_allclose(transform.forward(Y), t, atol=1e-12)
    assert_allclose(transform.inverse(t), Y)
    assert transform.is_increasing == (t[1] > t[0])

    sd = abs(t[4] - t[3])
    dist = transform.restore(qr.Normal(mean=t[3], sd=sd))
    assert_allclose(dist.cdf(Y[4]), stats.norm.cdf(1))
    draws = transform.inverse(t[3] + sd * stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000))
    assert_allclose(dist.mean(), draws.mean(), rtol=5e-3)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Sepal.Length", "Sepal.Length"),
        ("lambda", "lambda"),
        ("log", "log"),
        ("x2", "x2"),
        ("preço", "preço"),
        ("d$y", "d$y"),
        ("`a^b (c)`", "a^b (c)"),
        (r"`a\`b`", "a`b"),
        ("Q('2020 / sales')", "2020 / sales"),
        ('Q("it\'s")', "it's"),
    ],
)
def test_any_name_stays_as_it_is(written, name):
    assert from_formula(written) == IDENTITY
    assert from_formula(f"log({written})") == LOG
    assert parse(f"log({written})")[1] == [name]


@pytest.mark.parametrize(
    "side",
    [
        *("log(y / e)", "y * y", "scale(y)", "exp(y)", "2^y", "y > 0", "y %% 2", "y % 2", "3", ""),
        *("0 * y", "y / 0", "y^0", "log(y, 1)", "y + 1e999", "y + log(-1)", "y - mean(y)", "1/y"),
        *("log(y).cumsum()", "cbind(y, y)", "(" * 500 + "y" + ")" * 500),
    ],
)
def test_anything_else_is_refused(side):
    with pytest.raises(InputError, match="not recognised"):
        from_formula(side)


def test_text_is_never_run(tmp_path):
    path = tmp_path / "made"
    with pytest.raises(InputError):
        from_formula(f"y + open({str(path)!r}, 'w').write('')")
    assert not path.exists()


def test_a_reciprocal_has_a_mean_where_its_forecast_crosses_zero():
    transform = from_formula("1/y", [0.1, 1])
    dist = transform.restore(qr.Normal(mean=0.2, sd=0.1))
    assert_allclose(dist.ppf(0.5), 5)
    assert 5 < dist.mean()[0] < 10


@given(st.lists(st.sampled_from(["({} + 2)", "sqrt({})", "log1p({})", "(3 * {})", "(1 / {})"])))
def test_any_composition_is_undone(steps):
    side = "y"
    for step in steps[:5]:
        side = step.format(side)
    t = eval(side, {"y": Y, "sqrt": np.sqrt, "log1p": np.log1p})
    assert_allclose(from_formula(side, t).inverse(t), Y)
