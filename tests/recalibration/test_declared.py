"""`groups=` and `time=`, on every recalibrator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import quantrecal as qr
from tests.dependent import coverage, independent, series, units

METHODS = [qr.GlobalRecalibrator(), qr.LocalRecalibrator(n_jobs=1), qr.AutoRecalibrator(n_jobs=1)]
NEW = independent(np.random.default_rng(99), 300)
each_method = pytest.mark.parametrize("method", METHODS, ids=str)


def for_new_groups(method, rows, groups):
    return method.fit(rows.truth, rows.y, rows.X, groups=groups).predict_dist(NEW.truth, NEW.X)


@each_method
@pytest.mark.parametrize(
    ("sizes", "runs"),
    [([8] * 40, 6), ([30] * 4, 100), ([300] + [3] * 30, 6)],
    ids=["many groups", "few groups", "one huge group"],
)
def test_new_groups_are_covered(method, sizes, runs):
    samples = (units(np.random.default_rng(seed), sizes) for seed in range(runs))
    covered = [coverage(for_new_groups(method, rows, rows.labels), NEW.truth) for rows in samples]
    assert 0.925 < np.mean(covered) < 0.985


def crps_over_truth(dist, truth):
    """Exact, from the expected pinball loss of each quantile under a normal of sd 1."""
    probs = (np.arange(100) + 0.5) / 100
    found, best = (each.quantiles(probs) - truth.mean()[:, None] for each in (dist, truth))
    losses = [np.mean(q * (norm.cdf(q) - probs) + norm.pdf(q)) for q in (found, best)]
    return losses[0] / losses[1]


# The local method may choose neighbours that all share the huge time, and must then widen.
@pytest.mark.parametrize("method", METHODS[::2], ids=str)
@pytest.mark.parametrize("correlation", [0, 0.5])
@pytest.mark.parametrize("sizes", [[392] + [1] * 8, [1] * 8 + [392]], ids=["first", "last"])
def test_one_huge_time_does_not_hide_the_others(method, correlation, sizes):
    found = []
    for seed in range(8):
        rows = units(np.random.default_rng(seed), sizes, correlation)
        method.fit(rows.truth, rows.y, rows.X, time=rows.labels)
        dist = method.predict_dist(NEW.truth, NEW.X, time=np.full(300, 9))
        found.append([crps_over_truth(dist, NEW.truth), coverage(dist, NEW.truth)])
    crps, covered = np.mean(found, axis=0)
    assert crps < 1.25
    assert covered > 0.925


@pytest.mark.parametrize("known", [600, 200], ids=["in calibration", "in an update"])
def test_a_huge_last_time_does_not_teach_the_filters_its_own_narrow_errors(known):
    found = []
    for seed in range(20):
        rows = units(np.random.default_rng(seed), [1] * 200 + [400])
        method = qr.GlobalRecalibrator()
        method.fit(rows.truth[:known], rows.y[:known], time=rows.labels[:known])
        if known < len(rows.y):
            method.update(rows.truth[known:], rows.y[known:], time=rows.labels[known:])
        dist = method.predict_dist(NEW.truth, time=np.full(300, 201))
        found.append([crps_over_truth(dist, NEW.truth), coverage(dist, NEW.truth)])
    crps, covered = np.mean(found, axis=0)
    assert crps < 1.15
    assert covered > 0.9


def test_the_local_method_does_not_take_a_units_own_rows_for_neighbours():
    rows = units(np.random.default_rng(0), [30] * 40)
    method, traits = qr.LocalRecalibrator(), rows.X[:, :2]
    assert method.fit(rows.truth, rows.y, traits).n_neighbors_ < 60
    assert method.fit(rows.truth, rows.y, traits, groups=rows.labels).n_neighbors_ > 250


def test_a_real_fault_is_still_mended_for_new_groups():
    rows = units(np.random.default_rng(0), [6] * 100, correlation=0.5)
    method = qr.AutoRecalibrator().fit(qr.Normal(mean=0, sd=2), rows.y, rows.X, groups=rows.labels)
    dist = method.predict_dist(qr.Normal(mean=0, sd=2), NEW.X)
    assert np.std(dist.mean() - NEW.truth.mean()) < 0.5
    assert coverage(dist, NEW.truth) > 0.93
    assert "100 groups" in repr(method)


@each_method
def test_groups_of_one_are_independent_rows(method):
    rows = independent(np.random.default_rng(0), 120)
    plain, told = (for_new_groups(method, rows, each).interval() for each in (None, rows.labels))
    assert_array_equal(plain, told)


@each_method
def test_neither_the_order_of_rows_nor_the_type_of_labels_matters(method):
    rows = units(np.random.default_rng(0), [5] * 24)
    other = rows.take(np.random.default_rng(1).permutation(120))
    expected = for_new_groups(method, rows, rows.labels).interval()
    for labels in (other.labels * 1.0, pl.Series(other.labels.astype(str))):
        assert_allclose(for_new_groups(method, other, labels).interval(), expected)


@each_method
def test_later_rows_are_covered(method):
    covered = []
    for seed in range(5):
        rows = series(np.random.default_rng(seed), 1200)
        past, later = rows.take(slice(600)), rows.take(slice(600, None))
        method.fit(past.truth, past.y, past.X, time=past.labels)
        dist = method.predict_dist(later.truth, later.X, time=later.labels)
        covered.append(coverage(dist, later.truth))
    assert 0.925 < np.mean(covered) < 0.985


@each_method
def test_times_may_be_unsorted_and_of_any_kind(method):
    rows = series(np.random.default_rng(0), 150)
    other = rows.take(np.random.default_rng(1).permutation(150))
    days = pd.Timestamp("2020") + pd.to_timedelta(other.labels, "D")

    def knots(rows, time):
        method.fit(rows.truth, rows.y, rows.X[:, :3], time=time)
        return method.predict_dist(NEW.truth[:1], NEW.X[:1], time=[time.max()]).interval()

    expected = knots(rows, rows.labels)
    for time in (other.labels, days, days.to_period("D"), pd.Series(days.date)):
        assert_allclose(knots(other, time), expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": ["a", None, "b", None]}, r"groups must be known.*row 1 \(2 such rows\)"),
        ({"groups": [1, 2, 3]}, "groups has 3"),
        ({"groups": "patient"}, "groups must have one value a row"),
        ({"groups": [7, 7, 7, 7]}, "groups must have two values or more"),
        ({"groups": [1, 1, 1, 2], "sample_weight": [1, 1, 1, 0]}, "among the rows with weight"),
        ({"time": [1, 2, np.nan, 4]}, "time must be known.*row 2"),
        ({"time": [1, 2, np.inf, 4]}, "time must be finite"),
        ({"time": [5, 5, 5, 5]}, "time must have two values or more"),
        ({"time": ["May", "June", "July", "May"]}, "time must hold numbers, dates or periods"),
        ({"strata": [1, 1, 2, 2]}, "strata .* needs a method with guarantee=True"),
    ],
)
def test_errors_name_their_cause(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qr.GlobalRecalibrator().fit(qr.Normal(mean=0, sd=1), [1, 2, 3, 4], **keywords)


def test_new_rows_bring_what_calibration_had():
    base, method = qr.Normal(mean=0, sd=1), qr.GlobalRecalibrator()
    with pytest.raises(ValueError, match="time is needed"):
        method.fit(base, [1, 2, 3], time=[1, 2, 3]).predict_dist(base)
    with pytest.raises(ValueError, match="time has no use"):
        method.fit(base, [1, 2, 3]).predict_dist(base, time=[4])


@each_method
def test_the_effective_number_of_rows_is_told_where_it_differs(method):
    rows = independent(np.random.default_rng(0), 100)
    assert "worth" not in repr(method.fit(rows.truth, rows.y, rows.X))
    weighted = method.fit(rows.truth, rows.y, rows.X, sample_weight=np.tile([1, 3], 50))
    assert "worth 80 independent rows" in repr(weighted)
