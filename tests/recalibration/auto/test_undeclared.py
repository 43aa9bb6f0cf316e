"""The default is right on dependent rows without being told, and on rows unlike any it knows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quantrecal as qr
from tests.dependent import coverage, independent, series, units

NEW = independent(np.random.default_rng(99), 300)
FLAT = qr.Normal(mean=0, sd=2)


def fit(*args):
    return qr.AutoRecalibrator(n_jobs=1).fit(*args)


class TestCopies:
    def test_each_row_twice_is_each_row_once(self):
        rows = independent(np.random.default_rng(0), 200)
        once, twice = (fit(FLAT, np.tile(rows.y, n), np.tile(rows.X, (n, 1))) for n in (1, 2))
        assert_allclose(*(each.predict_dist(FLAT, NEW.X).interval() for each in (once, twice)))
        assert "copies of 200 distinct rows" in repr(twice)

    def test_a_bootstrap_resample(self):
        covered = []
        for rng in map(np.random.default_rng, range(3)):
            rows = independent(rng, 500).take(rng.integers(500, size=500))
            covered.append(coverage(fit(FLAT, rows.y, rows.X).predict_dist(FLAT, NEW.X), NEW.truth))
        assert np.mean(covered) > 0.93

    def test_copies_of_counts(self):
        rng, base = np.random.default_rng(0), qr.Poisson(mean=3)
        X, y = rng.normal(size=(300, 3)).repeat(3, axis=0), rng.poisson(3, 300).repeat(3)
        assert_allclose(fit(base, y, X).predict_dist(base, NEW.X).mean(), 3, atol=0.6)


@pytest.mark.parametrize("shuffled", [False, True])
class TestUnderARightBase:
    def test_new_units(self, shuffled):
        covered = []
        for rng in map(np.random.default_rng, range(4)):
            rows = units(rng, [10] * 50, correlation=0.9)
            rows = rows.take(rng.permutation(500)) if shuffled else rows
            fitted = fit(rows.truth, rows.y, rows.X)
            covered.append(coverage(fitted.predict_dist(NEW.truth, NEW.X), NEW.truth))
            assert "50 units that share feature 0, feature 1" in repr(fitted)
        assert 0.93 < np.mean(covered) < 0.98

    def test_later_dates(self, shuffled):
        covered = []
        for rng in map(np.random.default_rng, range(3)):
            rows = series(rng, 1600)
            past = rows.take(rng.permutation(1000) if shuffled else slice(1000))
            later = rows.take(slice(1000, None))
            dist = fit(past.truth, past.y, past.X).predict_dist(later.truth, later.X)
            covered.append(coverage(dist, later.truth))
        assert 0.93 < np.mean(covered) < 0.98


@pytest.fixture(scope="module")
def shops():
    """Independent rows, whose level, wave and age matter, and whose number doesn't."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1000), "shop": rng.choice(list("uvw"), 1000)})
    X = X.assign(age=rng.integers(20, 40, 1000), number=np.arange(1000))
    mean = 2 * np.sin(3 * X["x"]) + 3 * (X["shop"] == "u") + (X["age"] - 30) / 5
    truth = qr.Normal(mean=mean, sd=0.4)
    y = truth.sample(1, rng)[:, 0]
    return X[:700], y[:700], X[700:], truth[700:], fit(FLAT, y[:700], X[:700])


@pytest.mark.parametrize("by", ["y", "x", "shop", ["shop", "age"]], ids=str)
def test_independent_rows_give_one_answer_however_they_are_sorted(shops, by):
    X, y, new, _, fitted = shops
    order = X.assign(y=y).sort_values(by).index
    found = fit(FLAT, y[order], X.loc[order]).predict_dist(FLAT, new).interval()
    assert_array_equal(found, fitted.predict_dist(FLAT, new).interval())


class TestUnfamiliarRows:
    @pytest.mark.parametrize(
        "change",
        [{"shop": "U"}, {"shop": None}, {"x": np.nan}, {"x": 12.0}, {"age": 70}],
        ids=str,
    )
    def test_they_are_covered_whatever_the_feature_hides(self, shops, change):
        *_, new, truth, fitted = shops
        assert coverage(fitted.predict_dist(FLAT, new.assign(**change)), truth) > 0.93

    @pytest.mark.parametrize(
        "change",
        [{}, {"number": 1e6}, {"number": np.nan}, {"age": lambda X: X["age"].clip(21) - 0.4}],
        ids=["as they are", "an idle column far out", "an idle gap", "between whole years"],
    )
    def test_familiar_ones_stay_sharp(self, shops, change):
        *_, new, _, fitted = shops
        assert np.median(fitted.predict_dist(FLAT, new.assign(**change)).std()) < 0.65

    def test_the_forecast_gives_way_smoothly_and_in_any_batch(self, shops):
        *_, new, _, fitted = shops
        line = new.iloc[np.zeros(400, dtype=int)].assign(x=np.linspace(1, 9, 400))
        widths = fitted.predict_dist(FLAT, line).std()
        assert widths[-1] > 3 * widths[0]
        assert abs(np.diff(widths)).max() < 0.3 * widths[-1]
        alone = [fitted.predict_dist(FLAT, line[j : j + 1]).std()[0] for j in range(0, 400, 40)]
        assert_allclose(alone, widths[::40])


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_known_units_keep_their_own_error_and_new_ones_are_covered(jitter):
    rng, base = np.random.default_rng(0), qr.Normal(mean=0, sd=1)
    traits = rng.normal(size=(360, 3))
    errors = np.tile(rng.permutation(stats.norm.ppf((np.arange(60) + 0.5) / 60, scale=0.95)), 6)

    def draw(unit):
        X = traits[unit] + jitter * rng.normal(size=(len(unit), 3))
        return X, qr.Normal(mean=errors[unit], sd=0.3)

    X, truth = draw(rng.permutation(600) % 60)
    fitted = fit(base, truth.sample(1, rng)[:, 0], X)
    known, new = draw(np.arange(300) % 60), draw(np.arange(60, 360))
    both = fitted.predict_dist(base, np.vstack([known[0], new[0]]))
    assert np.median(both[:300].std()) < 0.45
    assert coverage(both[:300], known[1]) > 0.92
    assert coverage(both[300:], new[1]) > 0.92
    assert_allclose(fitted.predict_dist(base, known[0][:1]).interval(), both[:1].interval())
