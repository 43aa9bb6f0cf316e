from decimal import Decimal

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantrecal as qr

rng = np.random.default_rng(0)
x, level = rng.uniform(0, 100, 300), rng.integers(0, 3, 300)
y = x + np.array([0, 100, 50])[level]


def fit(X, **keywords):
    model = lightgbm.LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1, n_jobs=1)
    return model.fit(X, y, **keywords)


def means(model, X):
    return qr.predict_dist(model, X, dispersion=1).mean()


def test_a_nullable_boolean_is_a_number_in_any_batch():
    X = pl.DataFrame({"x": x, "flag": [[False, True, None][j] for j in level]})
    model, rows = fit(X), X.filter(level > 0)
    assert means(model, rows) == pytest.approx(model.predict(rows))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_numbers_held_as_objects_stay_numbers(convert):
    X = pd.DataFrame({"x": x, "level": level})
    model = fit(convert(X))
    held = X[:3].assign(x=[Decimal(value) for value in x[:3]]).astype(object)
    assert means(model, held) == pytest.approx(model.booster_.predict(X[:3].to_numpy()))


def test_codes_ordered_levels_and_new_levels_are_read_as_lightgbm_reads_them():
    sizes = pd.Categorical.from_codes(level, ["small", "medium", "large"], ordered=True)
    X = pd.DataFrame({"code": (x // 25).astype(int), "size": sizes})
    model = fit(X, categorical_feature=["code"])
    new = pd.DataFrame({"code": [3, 1, 0], "size": ["large", "huge", None]})
    expected = model.predict(new.astype({"size": "category"}))
    assert means(model, new) == pytest.approx(expected)


def test_text_in_a_column_of_numbers_is_refused():
    X = pd.DataFrame({"x": x, "level": level})
    with pytest.raises(TypeError, match="'level' of X must hold numbers"):
        means(fit(X), X.assign(level="high"))


def test_a_feature_may_be_infinite():
    rng = np.random.default_rng(0)
    visits = rng.poisson(1.5, 3000)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "spend": rng.lognormal(size=3000)})
    rows["spend"] /= visits
    outcomes = rows["x"] + rng.normal(0, np.where(visits == 0, 4, 1))
    booster = lightgbm.LGBMRegressor(n_estimators=30, num_leaves=4, n_jobs=1, verbose=-1)
    booster.fit(rows[:1000], outcomes[:1000])
    model = qr.recalibrate(booster, rows[1000:2000], outcomes[1000:2000])
    unvisited = np.flatnonzero(visits[2000:] == 0) + 2000
    dist = model.predict_dist(rows.iloc[unvisited])
    assert qr.coverage(outcomes[unvisited], dist, 0.9) == pytest.approx(0.9, abs=0.06)
    assert not qr.diagnose(booster, rows[2000:], outcomes[2000:]).calibrated
