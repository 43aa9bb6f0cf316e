"""Rows that are few, or small, do not get the correction of the many or the large."""

import numpy as np
import pandas as pd
import pytest

import quantrecal as qr
from tests.dependent import coverage


def flagged(rng, rows, count):
    """The truth, and a base that has it only where the flag is set."""
    X = pd.DataFrame({"a": rng.normal(size=rows), "flag": rng.permutation(rows) < count})
    flag, a = X["flag"], X["a"]
    truth = qr.Normal(mean=a + np.where(flag, 4, np.sin(2 * a)), sd=np.where(flag, 2.1, 0.4))
    return X, truth, qr.Normal(mean=a + 4 * flag, sd=np.where(flag, 2.1, 0.8))


@pytest.mark.parametrize(("count", "least"), [(5, 0.88), (15, 0.92), (40, 0.93)])
def test_a_rare_flag_keeps_a_forecast_that_was_right(count, least):
    covered = []
    for rng in map(np.random.default_rng, range(8)):
        X, truth, base = flagged(rng, 500, count)
        fitted = qr.AutoRecalibrator().fit(base, truth.sample(1, rng)[:, 0], X)
        new, truth, base = flagged(rng, 200, 100)
        dist, flag = fitted.predict_dist(base, new), new["flag"].to_numpy()
        covered.append(coverage(dist[flag], truth[flag]))
        assert np.median(dist[~flag].std()) < 0.5
    assert np.mean(covered) > least


@pytest.mark.parametrize("rare", ["level", "gap", "extreme"])
def test_a_dozen_noisy_rows_get_a_wide_forecast_that_the_base_lacks(rare):
    covered, base = [], qr.Normal(mean=0, sd=1)
    for rng in map(np.random.default_rng, range(4)):
        x, is_rare = np.sort(rng.normal(size=2000)), np.arange(2000) >= 1985
        column = {
            "level": np.where(is_rare, "rare", rng.choice(["p", "q"], 2000)),
            "gap": np.where(is_rare, np.nan, rng.random(2000)),
            "extreme": x,
        }[rare]
        X, truth = pd.DataFrame({"column": column}), qr.Normal(mean=0, sd=np.where(is_rare, 4, 1))
        order = rng.permutation(2000)
        fitted = qr.AutoRecalibrator().fit(base, truth.sample(1, rng)[order, 0], X.iloc[order])
        dist = fitted.predict_dist(base, X)
        covered.append(coverage(dist[is_rare], truth[is_rare]))
        assert np.median(dist.std()) < 1.1
    assert np.mean(covered) > 0.88


def test_one_outlier_does_not_widen_its_label():
    rng, base = np.random.default_rng(0), qr.Normal(mean=0, sd=1)
    flag, y = 1.0 * (np.arange(1000) % 25 == 0), rng.normal(size=1000)
    y[0] = 1e4
    lower, upper = qr.AutoRecalibrator().fit(base, y, flag).predict_dist(base, [1.0]).interval()
    assert upper - lower < 5


@pytest.mark.parametrize(("noise", "keywords"), [(1, {}), (0.1, {"family": "normal"})])
def test_shops_whose_sizes_span_decades_each_get_their_own_width(noise, keywords):
    sizes = np.logspace(0, 4, 10)
    for rng in map(np.random.default_rng, range(3)):
        last = sizes.repeat(200) * rng.uniform(0.8, 1.2, 2000)
        model = qr.recalibrate(np.ravel, last[:, None], rng.normal(last, noise * last), **keywords)
        widths = np.diff(model.predict_interval(sizes[:, None], 0.9))[:, 0]
        ratios = widths / (3.29 * noise * sizes)
        assert 1 / 1.5 < ratios.min() <= ratios.max() < 1.5


def test_a_rare_level_keeps_its_mean_while_the_others_get_a_factor():
    for rng in map(np.random.default_rng, range(6)):
        is_rare, mean = rng.permutation(800) < 12, np.exp(rng.normal(2, 0.5, 800))
        X = pd.DataFrame({"kind": np.where(is_rare, "rare", rng.choice([*"pqr"], 800))})
        base = qr.PointPrediction(mean).distribution("gamma", 0.5)
        shape = np.where(is_rare, 2, 30)
        y = rng.gamma(shape, np.where(is_rare, 1, 1.6) * mean / shape)
        factors = qr.AutoRecalibrator().fit(base, y, X).predict_dist(base, X).mean() / mean
        assert factors[is_rare].mean() == pytest.approx(1, abs=0.2)
        assert factors[~is_rare].mean() == pytest.approx(1.6, rel=0.03)
