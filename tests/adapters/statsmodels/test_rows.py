"""New rows as users have them: the clean result, or an error that names the cause."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import quantrecal as qr
from quantrecal.adapters.registry import adapter_for

GRADE = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)


def table(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 2, rows),
            "age": rng.integers(20, 90, rows),
            "grade": pd.Categorical(rng.choice(GRADE.categories, rows), dtype=GRADE),
            "town": rng.choice(["a", "b", "c"], rows),
            "code": rng.choice([10, 20, 30], rows),
            "flag": rng.random(rows) < 0.5,
            "floor area": rng.random(rows),
        }
    )
    return frame.assign(y=rng.normal(frame.x + frame.grade.cat.codes + frame.flag))


TRAIN, NEW = table(400, 0), table(120, 1)
FORMULA = "y ~ np.log(x) * grade + I(age**2) + town + C(code) + flag + Q('floor area')"


@pytest.fixture(params=["patsy", pytest.param("formulaic", marks=pytest.mark.recent)])
def engine(request, monkeypatch):
    # Before 0.15, statsmodels has only patsy.
    if hasattr(statsmodels.formula, "options"):
        monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)
    return request.param


@pytest.fixture
def fit(engine):
    return smf.ols(FORMULA, TRAIN).fit()


def mean(fit, X):
    return qr.predict_dist(fit, X).mean()


@pytest.mark.parametrize(
    "formula",
    [
        FORMULA,
        "y ~ 0 + town:grade + x:age",
        "y ~ bs(x, df=4, lower_bound=1, upper_bound=2):town + center(age) + C(grade, Sum)",
        "y ~ C(town, Treatment('b')) * C(code, Poly) + I(x > 1.5)",
    ],
)
def test_formulas_predict_as_statsmodels_does(engine, formula):
    fit = smf.ols(formula, TRAIN).fit()
    assert_allclose(mean(fit, NEW), fit.predict(NEW))
    assert_allclose(mean(fit, NEW[7:8]), fit.predict(NEW)[7:8])
    assert mean(fit, NEW[:0]).shape == (0,)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[rows.columns[::-1]].drop(columns="y"),
        lambda rows: rows.set_axis([3] * len(rows)).assign(np=1, C=np.nan),
        lambda rows: rows.astype({"grade": str, "town": "category", "code": float, "flag": int}),
        lambda rows: rows.astype({"age": np.int8, "x": object, "code": "category"}),
        lambda rows: rows.assign(grade=pd.Categorical(rows.grade.tolist(), ordered=True)),
        lambda rows: rows.convert_dtypes(),
        lambda rows: pl.DataFrame(rows.to_dict("list")),
        lambda rows: rows.to_dict("list"),
    ],
)
def test_the_form_of_the_rows_changes_nothing(fit, change):
    forecast, clean = adapter_for(fit).forecast(change(NEW)), adapter_for(fit).forecast(NEW)
    assert_allclose(forecast.base.mean(), fit.predict(NEW))
    pd.testing.assert_frame_equal(forecast.features, clean.features)


def test_features_are_the_raw_covariates(fit):
    features = adapter_for(fit).forecast(NEW.astype({"grade": str}).assign(other=1)).features
    assert set(features) == set(TRAIN) - {"y"}
    assert features.grade.dtype == GRADE
    assert isinstance(features.code.dtype, pd.CategoricalDtype)
    assert_allclose(features.x, NEW.x)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.drop(columns="x"), "missing the column 'x'"),
        (NEW.assign(x=NEW.x.mask(NEW.index == 4)), "'x' of X has a missing value .* row 4"),
        (NEW.assign(town=NEW.town.mask(NEW.index == 5)), "'town' of X has a missing .* row 5"),
        (NEW.assign(x=np.inf), "must be finite in X"),
        (NEW.assign(x=-1.0), r"'np.log\(x\)' must be finite"),
        (NEW.assign(town="elsewhere"), "elsewhere"),
        (NEW.assign(grade="top"), "'grade' has the level 'top'"),
        (NEW.assign(code=40), "40"),
        (NEW.assign(flag=2), "'flag' has the level 2"),
        (NEW.assign(age="old"), "'age' of X must hold numbers"),
        (NEW.to_numpy(), "X must be a data frame"),
    ],
)
def test_rows_that_cannot_be_predicted(fit, rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mean(fit, rows)


def test_a_missing_column_is_not_taken_from_the_callers_namespace(engine):
    x = NEW.x.to_numpy()
    fit = smf.ols("y ~ x + age", TRAIN).fit()
    with pytest.raises(ValueError, match="missing the column 'x'"):
        mean(fit, NEW.drop(columns="x"))
    assert_allclose(mean(fit, NEW.assign(x=x)), fit.predict(NEW))


def test_a_covariate_from_the_namespace_must_come_as_a_column():
    outside = TRAIN.x.to_numpy()
    fit = smf.ols("y ~ outside", TRAIN).fit()
    with pytest.raises(ValueError, match="missing the column 'outside'"):
        mean(fit, table(len(outside), 5))
    assert_allclose(mean(fit, NEW.assign(outside=NEW.x)), fit.params @ [NEW.x**0, NEW.x])


def test_a_formula_that_reads_around_its_data_is_refused(engine):
    with pytest.raises(ValueError, match="TRAIN"):
        mean(smf.ols("y ~ I(TRAIN.x)", TRAIN).fit(), table(len(TRAIN), 5))


def test_constants_and_functions_from_the_namespace_are_kept():
    knots, double = [1.3, 1.6], lambda v: 2 * v  # noqa: F841
    fit = smf.ols("y ~ cr(x, knots=knots) + double(age) - 1", TRAIN).fit()
    assert_allclose(mean(fit, NEW), fit.predict(NEW))


def test_a_term_that_depends_on_its_batch_is_refused(engine):
    with pytest.raises(ValueError, match="depends on the other rows"):
        mean(smf.ols("y ~ I(x - np.mean(x))", TRAIN).fit(), NEW)


def test_training_rows_with_gaps_subsets_and_dropped_columns(engine):
    gaps = TRAIN.assign(x=TRAIN.x.mask(TRAIN.index % 7 == 0))
    fit = smf.ols("y ~ np.log(x) + town + age", gaps, gaps.age > 30, drop_cols=["age"]).fit()
    assert_allclose(mean(fit, NEW), fit.predict(NEW))


def test_an_intercept_alone_has_no_features(engine):
    forecast = adapter_for(smf.ols("y ~ 1", TRAIN).fit()).forecast(NEW)
    assert_allclose(forecast.base.mean(), np.full(len(NEW), TRAIN.y.mean()))
    assert forecast.features is None


def test_a_fit_to_a_frame_matches_columns_by_name_and_supplies_the_constant():
    fit = sm.OLS(TRAIN.y, sm.add_constant(TRAIN[["x", "age"]])).fit()
    matrix = sm.add_constant(NEW[["x", "age"]])
    for X in (NEW, matrix, matrix[["age", "const", "x"]], matrix.to_numpy()):
        assert_allclose(mean(fit, X), fit.predict(matrix))
    assert list(adapter_for(fit).forecast(NEW).features) == ["x", "age"]
    assert "const" not in NEW
    with pytest.raises(ValueError, match="missing the column 'age'"):
        mean(fit, NEW[["x"]])


def test_a_fit_to_an_array_checks_the_constant():
    fit = sm.OLS(TRAIN.y.values, sm.add_constant(TRAIN[["x", "age"]].values)).fit()
    matrix = sm.add_constant(NEW[["x", "age"]].values)
    assert_allclose(mean(fit, matrix), fit.predict(matrix))
    assert_allclose(adapter_for(fit).forecast(matrix).features, matrix[:, 1:])
    with pytest.raises(ValueError, match="Add the constant"):
        mean(fit, matrix[:, 1:])
    with pytest.raises(ValueError, match="training order"):
        mean(fit, matrix[:, ::-1])
    with pytest.raises(ValueError, match="column 1 must be finite in X, but row 0 has NaN"):
        mean(fit, matrix * [1, np.nan, 1])


def refused(fit, rows, y="y"):
    adapter = adapter_for(fit)
    return adapter.was_trained_on(rows, rows[y].to_numpy(float), adapter.forecast(rows))


@given(st.integers(20, 400), st.integers(0, 2**16))
def test_training_rows_are_noticed_in_any_order_and_among_fresh_ones(size, seed):
    fit, some = smf.ols("y ~ x + grade", TRAIN).fit(), TRAIN.sample(size, random_state=seed)
    fresh = table(size, seed + 1)
    assert refused(fit, some)
    assert refused(fit, pd.concat([fresh, some]))
    assert not refused(fit, fresh)


def test_chance_duplicates_of_an_all_categorical_design_pass():
    train, fresh = (rows.assign(k=rows.y.round().clip(0)) for rows in (TRAIN, NEW))
    assert not refused(smf.poisson("k ~ grade + town", train).fit(disp=False), fresh, "k")


def test_diamonds():
    train, calibration, test = qr.datasets.split_diamonds(0)
    fit = qr.datasets.fit_diamonds_glm(train)
    assert_allclose(mean(fit, test), fit.predict(test))
    assert not refused(fit, calibration, "price")
    assert refused(fit, train[::9], "price")


def test_a_recalibrated_fit_survives_pickling_and_reads_plain_strings():
    fit = smf.ols("y ~ x + grade", TRAIN).fit()
    model = qr.recalibrate(fit, NEW, "y", qr.LocalRecalibrator(n_neighbors=50))
    rows = table(30, 2)
    again = pickle.loads(pickle.dumps(model)).predict(rows.astype({"grade": str}))
    assert_allclose(again, model.predict(rows))
