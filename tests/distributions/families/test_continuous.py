"""The continuous families against R, SciPy and plain integration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.special import log_ndtr

import quantrecal as qr

# Shape or df, y, the log of the nearer tail and the log density, from R 4.5's p* and d* functions.
R_GAMMA = [
    (0.05, 1e-40, -4.7281037271635, 84.379567719044),
    (0.05, 300, -20.599574386733, -23.537259165653),
    (2, 1e-200, -920.34089001706, -459.13072423769),
    (2, 0.7, -0.89607817258181, -0.37038058281884),
    (2, 1e06, -1999985.4913418, -1999984.7981951),
    (43, 0.3, -24.128987295406, -19.507134206611),
    (43, 25, -899.5688777043, -895.84749178046),
    (1e06, 0.995, -15.106647347553, -6.5479943400144),
    (1e06, 1.5, -94542.02544455, -94529.308540281),
    (1e08, 0.5, -19314727.492126, -19314709.071446),
]
R_STUDENT = [
    (0.5, -1e200, -231.39575543018, -692.60592120955),
    (3, -0.4, -1.0273128637578, -1.1048083274849),
    (3, 31, -10.207978770287, -12.545846861508),
    (30, -1e30, -2023.9364919859, -2089.6128473941),
    (5000, 29, -392.86999394763, -389.6569771447),
    (5000, -800, -12154.704706525, -12152.87990564),
    (1e09, 2000, -1996019.152614, -1996011.5557033),
]
BY_SHAPE = {
    "Gamma": (lambda a: qr.Gamma(mean=3, shape=a), lambda a: stats.gamma(a, scale=3 / a)),
    "LogNormal": (
        lambda a: qr.LogNormal(meanlog=1, sdlog=a**-0.5),
        lambda a: stats.lognorm(a**-0.5, scale=np.e),
    ),
    "StudentT": (lambda a: qr.StudentT(loc=1, scale=2, df=a), lambda a: stats.t(a, 1, 2)),
    "InverseGaussian": (
        lambda a: qr.InverseGaussian(mean=3, dispersion=1 / a),
        lambda a: stats.invgauss(3 / a, scale=a),
    ),
}
each_family = pytest.mark.parametrize(("ours", "scipys"), BY_SHAPE.values(), ids=BY_SHAPE)


@pytest.mark.parametrize(
    ("dist", "y", "log_tail", "log_density"),
    [(qr.Gamma(mean=1, shape=shape), *rest) for shape, *rest in R_GAMMA]
    + [(qr.StudentT(loc=0, scale=1, df=df), *rest) for df, *rest in R_STUDENT],
)
def test_agrees_with_r_far_into_the_tails(dist, y, log_tail, log_density):
    z = dist.to_scores(np.array([y]))
    assert_allclose(log_ndtr(z if y < 1 else -z), log_tail, rtol=1e-10)
    assert_allclose(dist.logpdf(y), log_density, rtol=1e-10)
    assert_allclose(dist.from_scores(z), y, rtol=1e-9)


@pytest.mark.parametrize(("dispersion", "y"), [(1, 1e-4), (1, 3e3), (1, 1e6), (1e-4, 2), (50, 1e7)])
def test_inverse_gaussian_tails_are_the_integral_of_the_density(dispersion, y):
    def log_density(x):
        return -((x - 1) ** 2 / (dispersion * x) + np.log(2 * np.pi * dispersion * x**3)) / 2

    decay = 2 * dispersion / (1 - y**-2)
    area = integrate.quad(lambda t: np.exp(log_density(y + t * decay) - log_density(y)), 0, 60)[0]
    z = qr.InverseGaussian(mean=1, dispersion=dispersion).to_scores(np.array([y]))
    assert_allclose(log_ndtr(-abs(z)) - log_density(y), np.log(area * abs(decay)), atol=1e-6)


@each_family
@given(log_shape=st.floats(-0.7, 4))
def test_agrees_with_scipy(ours, scipys, log_shape):
    dist, other = ours(10**log_shape), scipys(10**log_shape)
    p = np.array([1e-9, 1e-3, 0.2, 0.5, 0.77, 0.999, 1 - 1e-9])
    y = dist.ppf(p)
    assert_allclose([other.cdf(y), other.sf(y)], [p, 1 - p], rtol=1e-8)
    assert_allclose([dist.cdf(y), dist.sf(y)], [p, 1 - p], rtol=1e-8)
    assert_allclose(dist.logpdf(y), other.logpdf(y), atol=1e-8)
    if log_shape > 0.01:
        assert_allclose([dist.mean()[0], dist.var()[0]], other.stats(), rtol=1e-10)


@each_family
def test_a_shared_shape_gives_what_shapes_by_row_do(ours, scipys):
    shapes, z = np.array([0.8, 5, 43, 1e6]), np.linspace(-20, 20, 1001)[:, None]
    alone = np.hstack([ours(shape).from_scores(z) for shape in shapes])
    assert_allclose(alone, ours(shapes).from_scores(z), rtol=1e-11, atol=1e-11)
    back = np.array([ours(shape).to_scores(y) for shape, y in zip(shapes, alone.T, strict=True)])
    assert_allclose(back.T, ours(shapes).to_scores(alone), atol=1e-11)


@each_family
def test_scores_in_the_thousands_keep_their_rank(ours, scipys):
    dist, z = ours(np.array([1e5, 1e8])), np.linspace(-5000, 5000, 2001)[:, None]
    y = dist.from_scores(z)
    assert (np.diff(y, axis=0) > 0).all()
    assert_allclose(dist.to_scores(y), z.repeat(2, axis=1), atol=1e-7)
    assert np.isfinite(dist.log_density(y)).all()


def test_any_score_has_a_quantile():
    dist, z = qr.Gamma(mean=1, shape=2), np.array([1e6, 1e12, 1e100])
    assert_allclose(dist.from_scores(z), z**2 / 4, rtol=1e-9)
    assert_array_equal(dist.from_scores(-z), 0)


def test_a_gamma_glms_interval():
    assert_allclose(qr.Gamma(mean=10, shape=1 / 0.5).interval(0.9), [[1.777], [23.719]], atol=5e-4)


def test_a_heavy_t_lacks_moments():
    dist = qr.StudentT(loc=5, scale=1, df=[1, 2, 3])
    assert_array_equal([dist.mean(), dist.var()], [[np.nan, 5, 5], [np.nan, np.inf, 3]])


@pytest.mark.parametrize(
    ("family", "params", "message"),
    [
        (qr.Gamma, {"mean": [1, 0], "shape": 1}, "mean must be positive, but row 1 has 0"),
        (qr.Gamma, {"mean": [1, 2], "shape": [1, 2, 3]}, "mean has 2, shape has 3"),
        (qr.LogNormal, {"meanlog": 0, "sdlog": [1, -0.3]}, "sdlog must be positive, but row 1"),
        (qr.StudentT, {"loc": [np.nan, 0], "scale": 1, "df": 3}, "loc must be finite, but row 0"),
        (qr.InverseGaussian, {"mean": 1, "dispersion": 0}, "dispersion must be positive"),
    ],
)
def test_bad_parameters_are_named(family, params, message):
    with pytest.raises(ValueError, match=message):
        family(**params)


@pytest.mark.parametrize(
    "build",
    [
        lambda shape: qr.Gamma(mean=1, shape=shape),
        lambda shape: qr.InverseGaussian(mean=1, dispersion=1 / shape),
        lambda shape: qr.StudentT(loc=0, scale=1, df=shape),
    ],
)
def test_a_tabulated_grid_of_quantiles_agrees_with_solving_for_each(build):
    dist = build(np.geomspace(0.1, 1e5, 120))
    z = np.array([-np.inf, -7, -3, -0.4, 0.1, 1, 2.5, 6, np.inf])[:, None]
    solved = [dist.from_scores(score) for score in z]
    np.testing.assert_allclose(dist.from_scores(z), solved, rtol=1e-9)
