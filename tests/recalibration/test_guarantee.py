import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import quantrecal as qr
from tests.examples import ranked_rows

STANDARD = qr.Normal(mean=0, sd=1)
METHODS = [
    qr.GlobalRecalibrator(guarantee=True),
    qr.GlobalRecalibrator(guarantee=True, smooth=False),
    qr.AutoRecalibrator(guarantee=True),
]


def estimation_rows(method, y, features=None, ties=()):
    return ~ranked_rows(method, y, features, ties)


@pytest.mark.parametrize("method", METHODS, ids=str)
class TestFewRows:
    @pytest.mark.parametrize("rows", [5, 38])
    def test_too_few_give_the_whole_support(self, method, rows):
        y = np.linspace(1, 3, rows)
        assert_array_equal(
            method.fit(STANDARD, y).predict_dist(STANDARD).interval(), [[-np.inf], [np.inf]]
        )
        gamma = qr.Gamma(mean=2, shape=3)
        assert_array_equal(method.fit(gamma, y).predict_dist(gamma).interval(), [[0], [np.inf]])

    @pytest.mark.parametrize(("rows", "level"), [(19, 0.9), (39, 0.95)])
    def test_just_enough_give_the_extreme_ranks(self, method, rows, level):
        dist = method.fit(STANDARD, np.arange(1.0, rows + 1)).predict_dist(STANDARD)
        assert_allclose(dist.interval(level), [[1], [rows]])
        assert_allclose(dist.summary(level)[2:], [[1], [rows]])

    @pytest.mark.parametrize("other", [0, 2])
    def test_unequal_weights_are_refused(self, method, other):
        method.fit(STANDARD, [1, 2, 3], sample_weight=[7, 7, 7])
        with pytest.raises(ValueError, match="sample_weight must be equal"):
            method.fit(STANDARD, [1, 2, 3], sample_weight=[1, 1, other])


@given(st.lists(st.integers(-30, 30), min_size=2, max_size=45), st.floats(0.05, 0.99))
def test_each_row_left_out_in_turn_is_covered_often_enough(values, level):
    """The guarantee itself, with no Monte Carlo error, and with ties."""
    y, base = np.array(values) / 10, qr.Normal(mean=0.37, sd=0.21)
    method = qr.GlobalRecalibrator(guarantee=True)
    dists = (method.fit(base, np.delete(y, i)).predict_dist(base) for i in range(len(y)))
    hits = [qr.coverage([value], dist, level=level) for value, dist in zip(y, dists, strict=True)]
    assert np.mean(hits) >= level - 1e-9


def test_counts_get_whole_bounds_that_cover():
    rng, base = np.random.default_rng(0), qr.Poisson(mean=4)
    truth, covered = qr.NegativeBinomial(mean=6, size=2), []
    for _ in range(100):
        fitted = qr.GlobalRecalibrator(guarantee=True).fit(base, truth.sample(39, rng)[0])
        lower, upper = fitted.predict_dist(base).interval(0.9)
        assert lower % 1 == upper % 1 == 0
        covered.append(truth.cdf(upper) - truth.cdf(lower - 1))
    assert 0.9 <= np.mean(covered) < 0.97


@pytest.fixture(scope="module")
def problem():
    train, known, new = (qr.datasets.simulate_quadratic(400, seed) for seed in range(3))
    line = LinearRegression().fit(train.X, train.y)
    return line, known, new, qr.recalibrate(line, known.X, known.y, qr.AutoRecalibrator(True))


def test_the_ranks_are_those_of_rows_that_shaped_nothing(problem):
    line, known, _, model = problem
    used = estimation_rows(model.recalibrator, known.y, known.X, [-line.predict(known.X)])
    assert (~used).sum() == 119
    residuals = (known.y - line.predict(known.X))[used]
    assert_allclose(model.base_dist(known.X).var(), np.mean(residuals**2))
    alone = qr.recalibrate(line, known.X[used], known.y[used]).predict_dist(known.X[~used])
    assert_allclose(model.predict(known.X[~used]), alone.mean())
    lower, upper = model.predict_dist(known.X[~used]).interval()
    assert ((known.y[~used] < lower).sum(), (known.y[~used] > upper).sum()) == (2, 2)


def test_the_interval_survives_slicing_and_is_what_every_caller_reads(problem):
    *_, new, model = problem
    dist = model.predict_dist(new.X)
    lower, upper = dist.interval()
    assert not np.allclose(lower, dist.ppf(0.025))
    assert_allclose(dist[5:9][[2, 0]].interval(), [lower[[7, 5]], upper[[7, 5]]])
    assert_allclose(model.predict_interval(new.X), np.column_stack([lower, upper]))
    assert qr.coverage(new.y, dist) == np.mean((lower <= new.y) & (new.y <= upper))
    misses = abs(new.y - new.y.clip(lower, upper))
    assert_allclose(qr.interval_score(new.y, dist), upper - lower + 40 * misses)


@pytest.mark.parametrize("seed", [0, None])
def test_the_split_ignores_row_order_even_among_ties(seed):
    rng = np.random.default_rng(0)
    y, mean, order = rng.poisson(1, 200).astype(float), rng.random(200), rng.permutation(200)
    method = qr.AutoRecalibrator(guarantee=True, random_state=seed)
    shuffled = estimation_rows(method, y[order], ties=[mean[order]])
    assert_array_equal(shuffled, estimation_rows(method, y, ties=[mean])[order])


@pytest.mark.parametrize("smooth", [True, False])
def test_only_the_interval_differs_from_the_plain_forecast(smooth):
    y, base = np.random.default_rng(0).normal(1, 2, 50), qr.Normal(mean=np.zeros(50), sd=1)
    plain, safe = (
        qr.GlobalRecalibrator(guarantee, smooth).fit(base, y).predict_dist(base)
        for guarantee in (False, True)
    )
    assert_allclose(qr.crps(y, safe), qr.crps(y, plain), rtol=1e-4)
    assert_allclose([safe.mean(), safe.cdf(y)], [plain.mean(), plain.cdf(y)])


def test_every_rank_of_y_is_as_likely_to_be_set_aside_in_any_units():
    method, rng = qr.AutoRecalibrator(guarantee=True), np.random.default_rng(0)
    samples = np.sort(rng.normal(size=(400, 120)).round(2))
    used = np.array([estimation_rows(method, y) for y in samples])
    assert_allclose(used.mean(axis=0), 1 - 39 / 120, atol=0.1)
    assert_array_equal([estimation_rows(method, 1.8 * y + 32) for y in samples], used)
