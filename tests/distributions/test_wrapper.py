"""What `Transformed`, `Censored` and `Stacked` keep of the distribution inside them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quantrecal as qr
from quantrecal.distributions.combinators.stacked import Stacked


def decay(x):
    return np.exp(-x)


def folded(dist):
    return qr.Transformed(dist, np.square, np.sqrt)


#: Each wraps a distribution, and does the same to values.
MAPS = {
    "rising": (lambda dist: qr.Transformed(dist, np.exp, np.log), np.exp),
    "falling": (lambda dist: qr.Transformed(dist, decay, lambda y: -np.log(y)), decay),
    "folded": (folded, lambda x: np.maximum(x, 0) ** 2),
    "censored": (lambda dist: qr.Censored(dist, 0, 4), lambda x: np.clip(x, 0, 4)),
    "nested": (
        lambda dist: qr.Censored(qr.Transformed(dist, np.negative, np.negative), low=-2),
        lambda x: np.maximum(-x, -2),
    ),
}
MEAN = np.linspace(1, 3, 300)
BASES = {"normal": qr.Normal(mean=MEAN, sd=1), "counts": qr.Poisson(mean=MEAN)}
NORMAL = BASES["normal"]
KNOWN, NEW = qr.Normal(mean=MEAN, sd=1.7).sample(2, rng=0).T


def recalibrated(rows=300, **options):
    return qr.GlobalRecalibrator(**options).fit(NORMAL[:rows], KNOWN[:rows]).predict_dist(NORMAL)


@pytest.mark.parametrize(("wrap", "function"), MAPS.values(), ids=MAPS)
class TestEveryMap:
    @pytest.mark.parametrize("side", ["both", "upper", "lower"])
    def test_too_few_rows_still_give_the_whole_support(self, wrap, function, side):
        dist = wrap(recalibrated(rows=5, guarantee=True))
        whole = np.sort(function(np.array([-np.inf, np.inf])))
        assert_array_equal(np.ravel(dist[:1].interval(side=side)), whole)
        assert qr.coverage(function(NEW), dist) == 1

    @settings(max_examples=3)
    @given(st.integers(0, 1000), st.sampled_from([0.5, 0.7, 0.8]))
    def test_rows_left_out_in_turn_are_covered_on_each_side(self, wrap, function, seed, level):
        x, base = np.random.default_rng(seed).normal(1, 2, 10), NORMAL[:1]
        method = qr.GlobalRecalibrator(guarantee=True)
        dists = [wrap(method.fit(base, np.delete(x, i)).predict_dist(base)) for i in range(10)]
        for side in ("both", "upper", "lower"):
            lower, upper = np.squeeze([dist.interval(level, side) for dist in dists]).T
            assert np.mean((lower <= function(x)) & (function(x) <= upper)) >= level - 1e-9

    def test_every_caller_and_every_slice_reads_the_mapped_interval(self, wrap, function):
        inner = recalibrated(rows=45, guarantee=True)
        dist, y = wrap(inner), function(NEW)
        lower, upper = np.sort(function(np.array(inner.interval(0.9))), axis=0)
        assert_allclose(dist.interval(0.9), [lower, upper])
        assert_allclose(dist[5:9][[2, 0]].summary(0.9)[2:], [lower[[7, 5]], upper[[7, 5]]])
        assert qr.coverage(y, dist, 0.9) == np.mean((lower <= y) & (y <= upper))
        misses = abs(y - y.clip(lower, upper))
        assert_allclose(qr.interval_score(y, dist, 0.9), upper - lower + 20 * misses)

    def test_weighted_samples_stay_exact(self, wrap, function):
        dist = wrap(recalibrated(rows=30, smooth=False))[:4]
        expected = np.sort(function(MEAN[:4, None] + (KNOWN - MEAN)[:30]))
        assert_allclose(dist.weighted_samples()[0], expected)
        assert_allclose([dist.mean(), dist.var()], [expected.mean(axis=1), expected.var(axis=1)])
        assert_allclose(qr.crps(1, dist), qr.crps(1, qr.Empirical(expected)))

    def test_gaps_are_passed_on(self, wrap, function):
        assert wrap(qr.Mixture([NORMAL, qr.Normal(mean=9, sd=1)]))[:2].has_gaps
        assert not wrap(NORMAL).has_gaps

    @pytest.mark.parametrize("base", BASES.values(), ids=BASES)
    def test_diagnose_knows_the_calibration_rows_and_what_came_before(self, wrap, function, base):
        y = base.from_scores(np.random.default_rng(1).normal(0, 1.7, 300))
        known, new = slice(0, None, 2), slice(1, None, 2)
        dist = wrap(qr.GlobalRecalibrator().fit(base[known], y[known]).predict_dist(base))
        for rows in (known, slice(100, 250, 2)):
            with pytest.raises(ValueError, match="calibrated on"):
                qr.diagnose(dist[rows], y=function(y)[rows])
        before = qr.diagnose(dist[new], y=function(y)[new]).before
        assert str(before) == str(qr.diagnose(wrap(base)[new], y=function(y)[new]))


def test_heavy_censoring_does_not_hide_the_calibration_rows():
    with pytest.raises(ValueError, match="calibrated on"):
        qr.diagnose(qr.Censored(recalibrated(), low=4), y=KNOWN.clip(4))


def test_common_values_that_censoring_leaves_are_not_taken_for_calibration_rows():
    base = qr.Poisson(mean=np.full(400, 3))
    known, new = np.random.default_rng(0).lognormal(2, 3, (2, 400)).round()
    dist = qr.Censored(qr.GlobalRecalibrator().fit(base, known).predict_dist(base), high=5)
    assert qr.diagnose(dist, y=new.clip(max=5)).before is not None


def test_bounds_by_row_are_sliced_with_the_guarantee():
    dist = qr.Censored(recalibrated(rows=5, guarantee=True), low=MEAN - 1)[[4, 2]]
    assert_array_equal(dist.interval(), [MEAN[[4, 2]] - 1, [np.inf, np.inf]])


@pytest.mark.parametrize("smooth", [True, False])
def test_recalibrating_again_ends_the_guarantee(smooth):
    inner = recalibrated(rows=5, guarantee=True)
    again = qr.GlobalRecalibrator(smooth=smooth).fit(inner, NEW).predict_dist(inner)
    assert not again.is_guaranteed


def test_stacked_batches_keep_their_own_intervals_and_samples():
    few, many = (recalibrated(rows, guarantee=True, smooth=False)[:2] for rows in (5, 50))
    stacked = Stacked.of([few, many])
    assert_array_equal(stacked.interval(), np.hstack([few.interval(), many.interval()]))
    assert stacked.is_guaranteed
    assert stacked.is_weighted
    assert_allclose(qr.crps(1, stacked), np.append(qr.crps(1, few), qr.crps(1, many)))
