"""The guarantee for a random row of a new group, and within each stratum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quantrecal as qr
from tests.dependent import units
from tests.examples import ranked_rows

BASE = qr.Normal(mean=0.37, sd=0.21)
GLOBAL, AUTO = qr.GlobalRecalibrator(guarantee=True), qr.AutoRecalibrator(guarantee=True, n_jobs=1)
SIDES = st.sampled_from(["both", "upper", "lower"])
OUTCOMES = st.integers(-30, 30).map(lambda value: value / 10)


def hits(dist, y, level, side):
    lower, upper = dist.interval(level, side)
    return (lower <= y) & (y <= upper)


@given(
    st.lists(st.lists(OUTCOMES, min_size=1, max_size=6), min_size=3, max_size=25),
    st.floats(0.05, 0.99),
    SIDES,
)
def test_each_group_left_out_in_turn_is_covered_often_enough(groups, level, side):
    """The guarantee itself, with no Monte Carlo error, with ties and with unequal sizes."""
    y = np.concatenate(groups)
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    shares = []
    for new in np.arange(len(groups))[:, None] == labels[:, None].T:
        dist = GLOBAL.fit(BASE, y[~new], groups=labels[~new]).predict_dist(BASE)
        shares.append(hits(dist, y[new], level, side).mean())
    assert np.mean(shares) >= level - 1e-9


@given(
    st.lists(st.tuples(OUTCOMES, st.sampled_from("abc")), min_size=2, max_size=45),
    st.floats(0.05, 0.99),
    SIDES,
)
def test_each_row_left_out_in_turn_is_covered_often_enough_in_its_stratum(rows, level, side):
    y, strata = map(np.array, zip(*rows, strict=True))
    covered = np.empty(len(y))
    for i in range(len(y)):
        fitted = GLOBAL.fit(BASE, np.delete(y, i), strata=np.delete(strata, i))
        covered[i] = hits(fitted.predict_dist(BASE, strata=strata[[i]]), y[i], level, side)[0]
    assert min(covered[strata == label].mean() for label in set(strata)) >= level - 1e-9


def test_groups_count_equally():
    y = np.append(np.zeros(500), np.arange(1.0, 19))
    dist = GLOBAL.fit(BASE, y, groups=y).predict_dist(BASE)
    assert_allclose(dist.interval(0.5, "upper")[1], 9)
    assert_array_equal(dist.interval(0.95), [[-np.inf], [np.inf]])


def test_each_stratum_has_its_own_ranks_and_an_unseen_one_has_none():
    y, strata = np.append(np.arange(1.0, 20), np.arange(101.0, 120)), np.repeat([1, 2], 19)
    dist = GLOBAL.fit(BASE, y, strata=strata).predict_dist(BASE, strata=[2.0, 7, 1])
    assert_allclose(dist.interval(0.9), [[101, -np.inf, 1], [119, np.inf, 19]])
    assert_allclose(dist[[2]].interval(0.9), [[1], [19]])
    with pytest.raises(ValueError, match="strata is needed"):
        GLOBAL.predict_dist(BASE)


def test_the_default_ranks_whole_groups_that_shaped_nothing():
    rows, flat = units(np.random.default_rng(0), [2, 5] * 60), qr.Normal(mean=0, sd=2)
    aside = ranked_rows(AUTO, rows.y, rows.X, groups=rows.labels)
    assert len(set(rows.labels[aside])) == 39
    assert not set(rows.labels[aside]) & set(rows.labels[~aside])

    rest, ranked = rows.take(~aside), rows.take(aside)
    alone = qr.AutoRecalibrator().fit(flat, rest.y, rest.X, groups=rest.labels)
    dist = AUTO.fit(flat, rows.y, rows.X, groups=rows.labels).predict_dist(flat, ranked.X)
    assert_allclose(dist.mean(), alone.predict_dist(flat, ranked.X).mean())
    # Of 39 groups, a 90% limit leaves at most (39 + 1) × 0.1 − 1 beyond it, and no row fewer.
    missed = ~hits(dist, ranked.y, 0.9, "upper") / np.bincount(ranked.labels)[ranked.labels]
    assert 2.5 <= missed.sum() <= 3 + 1e-9


def test_the_default_ranks_a_small_stratum_whole():
    rng, strata = np.random.default_rng(0), np.repeat(["large", "small"], [240, 45])
    y, x = rng.normal(0, np.where(strata == "small", 10, 1)), rng.random(285)
    aside = ranked_rows(AUTO, y, x, strata=strata)
    assert (aside[:240].sum(), aside[240:].sum()) == (79, 45)
    dist = AUTO.fit(BASE, y, x, strata=strata).predict_dist(BASE, x[240:], strata=strata[240:])
    assert hits(dist, y[240:], 0.95, "both").all()
    assert np.isfinite(dist.interval()).all()


def test_time_is_refused():
    with pytest.raises(ValueError, match="guarantee=True needs exchangeable rows or groups"):
        GLOBAL.fit(BASE, [1, 2, 3], time=[1, 2, 3])
