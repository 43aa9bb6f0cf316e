"""What every kind of distribution has to satisfy. A kind joins by being listed."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, ndtr

import quantrecal as qr
from quantrecal.distributions.combinators.normal_tails import NormalTails
from quantrecal.distributions.combinators.random_effect import EFFECTS, RandomEffectMixture
from quantrecal.distributions.combinators.survival import Spliced
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.families.hazard_curve import HazardCurve
from quantrecal.distributions.families.log_logistic import LogLogistic

X = np.array([0.7, 1.5, 4.0])
DRAWS = np.random.default_rng(0).gamma(3, X[:, None], (3, 12))


class Logistic(qr.Distribution):
    """The least that a subclass has to define."""

    def __init__(self, centre):
        self.centre = np.atleast_1d(centre)

    def __len__(self):
        return len(self.centre)

    def __getitem__(self, rows):
        return type(self)(self.centre[rows])

    def cdf(self, y):
        return expit(y - self.centre)


def recalibrated(recalibrator, base):
    """`base` corrected for outcomes that are shifted, and more spread out in later rows."""
    rng = np.random.default_rng(1)
    rows = rng.integers(3, size=600)
    y = base[rows].from_scores(rng.normal(0.3, 0.8 + 0.2 * rows))
    recalibrator.fit(base[rows], y, features=rows + rng.normal(0, 0.1, 600))
    return recalibrator.predict_dist(base, features=np.arange(3.0))


def pooled(base, **options):
    return recalibrated(qr.GlobalRecalibrator(**options), base)


def local(base, **options):
    return recalibrated(qr.LocalRecalibrator(n_neighbors=150, **options), base)


#: These have a density everywhere, and scores that stay exact past underflow.
EXACT_TAILS = {
    "Normal": lambda: qr.Normal(mean=X, sd=X / 2),
    "Gamma": lambda: qr.Gamma(mean=X, shape=12),
    "Gamma, shapes by row": lambda: qr.Gamma(mean=3, shape=5 * X),
    "LogNormal": lambda: qr.LogNormal(meanlog=X, sdlog=0.4),
    "LogLogistic": lambda: LogLogistic(shape=9 + X, scale=X),
    "StudentT": lambda: qr.StudentT(loc=X, scale=2, df=9),
    "StudentT, df by row": lambda: qr.StudentT(loc=1, scale=X, df=8 + X),
    "NormalTails": lambda: NormalTails(kind("StudentT, df by row")),
    "InverseGaussian": lambda: qr.InverseGaussian(mean=X, dispersion=0.1),
    "Empirical": lambda: qr.Empirical(DRAWS),
    "QuantileGrid": lambda: qr.QuantileGrid([0.1, 0.5, 0.8], DRAWS[:, :3]),
    "Transformed": lambda: qr.Transformed(qr.Normal(mean=X, sd=0.4), np.sinh, np.arcsinh),
    "Transformed, falling": lambda: qr.Transformed(kind("Gamma"), np.negative, np.negative),
    "Mixture": lambda: qr.Mixture([kind("Normal"), qr.Normal(mean=-2, sd=1)], [0.3, 0.7]),
    "global": lambda: pooled(kind("Normal")),
    "local": lambda: local(kind("Gamma")),
    "local, QuantileGrid": lambda: local(kind("QuantileGrid")),
    "recalibrated twice": lambda: pooled(kind("local")),
}
CONTINUOUS = EXACT_TAILS | {
    # A float cannot come close enough to a bound for the far tails of these.
    "Beta": lambda: qr.Beta(mean=X / 5, precision=30),
    "Truncated": lambda: Truncated(kind("Normal"), 0.5, 5),
    "Truncated below": lambda: Truncated(kind("StudentT"), 1, np.inf),
    "Weibull": lambda: qr.Weibull(shape=1 + X, scale=X),
    "HazardCurve": lambda: HazardCurve(X, np.array([[0.2, 1, 3]]), np.zeros(3, int), X),
    "Spliced": lambda: Spliced(kind("Weibull"), X, kind("Gamma")),
    "given survival": lambda: Spliced(kind("Weibull"), X / 2),
    "cdf only": lambda: Logistic(X),
    "random effect, Gamma": lambda: RandomEffectMixture(
        [qr.Gamma(mean=X * np.exp(effect / 3), shape=12) for effect in EFFECTS]
    ),
    "global, cdf only": lambda: pooled(kind("cdf only")),
    "SciPy, frozen": lambda: qr.as_distribution(stats.weibull_min(1 + X, scale=2)),
    "SciPy, random variable": lambda: qr.as_distribution(stats.Uniform(a=0, b=X) * 2),
}
COUNTS = {
    "random effect, Poisson": lambda: RandomEffectMixture(
        [qr.Poisson(mean=X * np.exp(effect / 3)) for effect in EFFECTS]
    ),
    "Poisson": lambda: qr.Poisson(mean=X),
    "NegativeBinomial": lambda: qr.NegativeBinomial(mean=X, size=3),
    "Binomial": lambda: qr.Binomial(trials=[3, 10, 40], prob=X / 5),
    "ZeroInflated counts": lambda: qr.ZeroInflated(kind("Poisson"), 0.3),
    "Censored counts": lambda: qr.Censored(kind("Poisson"), high=5),
    "SciPy, discrete": lambda: qr.as_distribution(stats.geom(X / 5)),
    "local, counts": lambda: local(kind("Poisson")),
}
MIXED = {
    "Tweedie": lambda: qr.Tweedie(mean=X, dispersion=1, power=1.4),
    "ZeroInflated amounts": lambda: qr.ZeroInflated(kind("Gamma"), X / 5),
    "Censored": lambda: qr.Censored(kind("Normal"), low=0.5, high=4),
    "Empirical, ties": lambda: qr.Empirical((DRAWS / X[:, None]).round()),
    "Transformed, folded": lambda: qr.Transformed(qr.Normal(mean=X, sd=1), np.square, np.sqrt),
    "Transformed counts": lambda: qr.Transformed(kind("Poisson"), np.log1p, np.expm1),
    "local, Censored": lambda: local(kind("Censored")),
}
WITH_DENSITY = CONTINUOUS | COUNTS | MIXED
KINDS = WITH_DENSITY | {
    "global, not smooth": lambda: pooled(kind("Gamma"), smooth=False),
    "global, counts, not smooth": lambda: pooled(kind("Poisson"), smooth=False),
    "local, not smooth": lambda: local(kind("Normal"), smooth=False),
}


@cache
def kind(name):
    return KINDS[name]()


def each(kinds):
    return pytest.mark.parametrize("name", list(kinds))


def answers(dist, y):
    return np.array([dist.cdf(y), dist.sf(y), dist.ppf(0.3), *dist.summary(0.9)])


@each(KINDS)
def test_a_quantile_is_the_smallest_value_whose_cdf_reaches_p(name):
    dist = kind(name)
    for p in np.array([[1e-6, 0.02, 0.31], [0.52, 0.87, 0.9999], [0.93, 0.41, 0.07]]):
        y = dist.ppf(p)
        nudge = 1e-7 * (1 + abs(y))
        assert (dist.cdf(y + nudge) >= p * (1 - 1e-12)).all()
        assert (dist.cdf(y - nudge) < p).all()
        assert_allclose(dist.cdf(y) + dist.sf(y), 1)
        assert_allclose(dist.ppf(dist.cdf(y) * (1 - 1e-14)), y, rtol=1e-7, atol=1e-9)


@each(EXACT_TAILS)
@given(z=st.lists(st.floats(-30, 30), min_size=3, max_size=3))
def test_scores_come_back_from_both_tails(name, z):
    dist, z = kind(name), np.array(z)
    y = dist.from_scores(z)
    assert_allclose(dist.to_scores(y), z, atol=1e-9)
    assert_allclose([dist.cdf(y), dist.sf(y)], ndtr([z, -z]), rtol=1e-7)


@each(EXACT_TAILS)
def test_the_density_is_the_slope_of_the_cdf_past_underflow(name):
    dist, z = kind(name), np.array([[-41.0], [-12.0], [9.0], [39.0]])
    slope = 2e-5 / (dist.from_scores(z + 1e-5) - dist.from_scores(z - 1e-5))
    expected = stats.norm.logpdf(z) + np.log(slope)
    assert_allclose(dist.log_density(dist.from_scores(z)), expected, atol=1e-5, rtol=0)


@each(WITH_DENSITY)
def test_density_and_masses_add_up_to_the_cdf(name):
    dist = kind(name)
    edges = dist.from_scores(np.linspace(-4.5, 4.5, 1201)[:, None])
    for row in range(len(dist)):
        one, y = dist[row : row + 1], np.unique(edges[:, row])
        is_atom = np.abs(one.cdf(y) - one.cdf(y - 1e-11 * (abs(y) + 1e-3))) > 1e-9
        masses = np.where(is_atom, np.exp(one.logpdf(y)), 0)
        between = np.exp(one.logpdf(y[:-1] + np.diff(y) / np.where(np.diff(y) % 1, 2, np.e)))
        total = masses.cumsum() + np.append(0, (between * np.diff(y)).cumsum())
        tolerance = 2e-5 if name in COUNTS else 5e-3
        assert_allclose(total, one.cdf(y), atol=tolerance)
        assert total[-1] == pytest.approx(1, abs=tolerance)
        assert is_atom.any() == (name not in CONTINUOUS) == dist.has_atoms


@each(KINDS)
def test_moments_match_draws(name):
    dist = kind(name)
    draws = dist.sample(10_000, rng=0)
    squares = (draws - dist.mean()[:, None]) ** 2
    assert (abs(draws.mean(axis=1) - dist.mean()) < 4 * draws.std(axis=1) / 100).all()
    assert (abs(squares.mean(axis=1) - dist.var()) < 4 * squares.std(axis=1) / 100).all()
    assert dist.is_count == (draws == draws.round()).all()


@each(KINDS)
def test_the_ends_of_the_line(name):
    dist = kind(name)
    assert_array_equal([dist.cdf(-np.inf), dist.sf(np.inf)], 0)
    assert_array_equal([dist.cdf(np.inf), dist.sf(-np.inf)], 1)
    assert (np.diff(dist.quantiles([0, 1e-12, 0.5, 1 - 1e-12, 1])) >= 0).all()


@each(WITH_DENSITY)
def test_nothing_lies_outside_the_support(name):
    dist = kind(name)
    low, high = (np.broadcast_to(end, len(dist)) for end in dist.support())
    assert_array_equal([dist.ppf(0), dist.ppf(1)], [low, high])
    assert_array_equal([dist.to_scores(low - 1), -dist.to_scores(high + 1)], -np.inf)
    assert_array_equal([dist.logpdf(low - 1), dist.logpdf(high + 1)], -np.inf)


@each(KINDS)
@pytest.mark.parametrize("rows", [[1], [2, 0, 2, 2], slice(1, None), [True, False, True]], ids=str)
def test_rows_answer_alone_as_they_do_in_the_batch(name, rows):
    dist, y = kind(name), kind(name).ppf(0.6)
    assert_allclose(answers(dist[rows], y[rows]), answers(dist, y)[:, rows], rtol=1e-9, atol=1e-13)


@each(KINDS)
def test_a_grid_is_its_lines_one_by_one(name):
    dist, z = kind(name), np.array([-1.5, 0.2, 0.9, 2.5]).reshape(2, 2, 1)
    y = dist.from_scores(z)
    assert y.shape == (2, 2, 3)
    assert_allclose(y.reshape(4, 3).T, dist.quantiles(ndtr(z.ravel())), rtol=1e-9)
    methods = [dist.to_scores, dist.to_scores_below] + [dist.log_density] * (name in WITH_DENSITY)
    for method in methods:
        assert_allclose(method(y)[1, 0], method(y[1, 0]), rtol=1e-9)
        assert_allclose(method(y[..., :1])[0, 1], method(y[0, 1, :1].repeat(3)), rtol=1e-9)


@each(KINDS)
def test_pickling(name):
    dist = kind(name)
    assert_array_equal(answers(pickle.loads(pickle.dumps(dist)), X), answers(dist, X))


@each(KINDS)
def test_an_empty_batch_gives_empty_answers(name):
    empty = kind(name)[:0]
    assert answers(empty, []).shape == (7, 0)
    assert empty.quantiles([0.1, 0.9]).shape == empty.sample(2).shape == (0, 2)
    if name in WITH_DENSITY:
        assert empty.logpdf([]).shape == (0,)


@each(KINDS)
def test_a_one_sided_interval_runs_from_a_quantile_to_the_end_of_the_support(name):
    dist = kind(name)
    least, greatest = (np.broadcast_to(end, len(dist)) for end in dist.support())
    assert_allclose(dist.interval(0.75, side="upper"), [least, dist.ppf(0.75)])
    assert_allclose(dist.interval(0.75, side="lower"), [dist.ppf(0.25), greatest])


def test_an_unknown_side_is_refused():
    with pytest.raises(ValueError, match="side must be one of 'both', 'upper', 'lower'"):
        kind("Normal").interval(side="left")
