"""Tables at the edge of what the learners expect."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quantrecal as qr
from quantrecal.recalibration.auto import neighbourhoods

BASE = qr.Normal(mean=0, sd=1)


def fit(*args, **keywords):
    return qr.AutoRecalibrator(n_jobs=1).fit(BASE, *args, **keywords)


@pytest.mark.parametrize("values", [[np.nan], [np.nan, 1.0]], ids=["empty", "one value"])
def test_a_column_that_showed_no_effect_of_its_value_has_none_on_new_rows(values):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.002, 700)
    fitted = fit(y[:600], np.column_stack([X[:600], rng.choice(values, 600)]))
    filled = fitted.predict_dist(BASE, np.column_stack([X[600:], np.full(100, 40)]))
    assert np.median(abs(filled.mean() - y[600:])) < 0.03


def test_a_rare_flag_or_a_new_level_that_does_not_matter_leaves_a_forecast_in_place():
    for rng in map(np.random.default_rng, range(3)):
        X = pd.DataFrame(rng.normal(size=(1200, 2)), columns=["a", "b"])
        X = X.assign(kind=rng.choice(list("uvw"), 1200), rare=1.0 * (X.index == 7))
        y = np.sin(2 * X["a"]) * X["b"] + rng.normal(0, 0.002, 1200)
        fitted, new = fit(y[:1000], X[:1000]), X[1000:]
        flagged = fitted.predict_dist(BASE, new.assign(rare=1.0))
        # One row cannot rule out that the base suits the flag, so the base keeps a small share.
        assert np.median(abs(flagged.mean() - y[1000:])) < np.median(abs(y[1000:])) / 4
        assert qr.coverage(y[1000:], flagged) > 0.9
        assert qr.coverage(y[1000:], fitted.predict_dist(BASE, new.assign(kind="unseen"))) > 0.85


def test_tiny_groups_that_a_sample_would_miss_beside_a_huge_one(monkeypatch):
    monkeypatch.setattr(neighbourhoods, "_MOST_MEMBERS", 50)
    rng, rows = np.random.default_rng(1), np.arange(2000)
    x, groups = rng.uniform(-1, 1, 2000), np.where(rows < 12, rows + 2, 0)
    fitted = fit(rng.normal(3 * x, 0.2), x, groups=groups)
    assert_allclose(fitted.predict_dist(BASE, [-0.5, 0.5]).ppf(0.5), [-1.5, 1.5], atol=0.3)
