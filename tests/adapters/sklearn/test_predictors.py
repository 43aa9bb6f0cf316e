import tracemalloc
import warnings

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from scipy import sparse, stats
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import quantrecal as qr

with warnings.catch_warnings():
    # NGBoost's import runs SymPy, which calls a deprecated part of mpmath.
    warnings.filterwarnings("ignore", "bitcount function", DeprecationWarning)
    from ngboost import NGBRegressor

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": rng.normal(size=600), "b c": rng.normal(size=600)})
TABLE["kind"] = rng.choice(["u", "v", "w"], 600)
TABLE["y"] = 3 * TABLE["a"] - TABLE["b c"] + 2 * (TABLE["kind"] == "w") + rng.normal(size=600)
TRAIN, HELD = TABLE[:300], TABLE[300:]
NUMERIC = ["a", "b c"]
X, y = TRAIN[NUMERIC], TRAIN["y"]


def means(model, X):
    return qr.predict_dist(model, X, dispersion=1).mean()


def calibrate(model, X=HELD, y=HELD["y"], **keywords):
    return qr.recalibrate(model, X, y, qr.LocalRecalibrator(n_neighbors=50), **keywords)


def feature_names(model):
    return [column.name for column in model.recalibrator.fitted_.encoder.columns]


def to_polars(frame):
    return pl.DataFrame(frame.to_dict("list"))


NAMED = {
    "ridge": lambda: Ridge().fit(X, y),
    "pipeline": lambda: make_pipeline("passthrough", StandardScaler(), Ridge()).fit(X, y),
    "frozen": lambda: FrozenEstimator(Ridge().fit(X, y)),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(X, y),
    "lightgbm booster": lambda: lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 5),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=5, n_jobs=1).fit(X, y),
    "xgboost booster": lambda: xgboost.train({}, xgboost.DMatrix(X, y), 5),
}


@pytest.mark.parametrize("kind", NAMED)
def test_columns_are_matched_by_name(kind):
    model, clean = NAMED[kind](), HELD[NUMERIC]
    own = model.predict(xgboost.DMatrix(clean) if kind == "xgboost booster" else clean)
    shuffled = HELD[["y", "b c", "kind", "a"]]
    for table in (shuffled, to_polars(shuffled), clean.to_numpy(), clean.to_numpy().tolist()):
        assert means(model, table) == pytest.approx(own)
    assert feature_names(calibrate(model, shuffled)) == NUMERIC
    assert len(means(model, clean[:0])) == 0
    with pytest.raises(ValueError, match="missing the column 'a'"):
        means(model, HELD.drop(columns="a"))
    with pytest.raises(ValueError, match="must have the 2 columns"):
        means(model, np.ones((4, 3)))


def test_a_model_without_names_keeps_the_calibration_order():
    ridge = Ridge().fit(X.to_numpy(), y)
    model = calibrate(ridge, HELD[["a", "y", "b c"]], "y")
    expected = ridge.predict(HELD[NUMERIC].to_numpy())
    assert model.base_dist(HELD[["b c", "a"]]).mean() == pytest.approx(expected)


def test_dropped_columns_are_neither_needed_nor_features():
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", [0]))
    pipeline = make_pipeline(columns, Ridge()).fit(TRAIN, y)
    model = calibrate(pipeline)
    assert feature_names(model) == ["a", "kind"]
    assert model.base_dist(HELD[["kind", "a"]]).mean() == pytest.approx(pipeline.predict(HELD))


@pytest.mark.parametrize(
    "chosen",
    [
        ["a", "b c"],
        ("a", "b c"),
        [0, -3],
        slice(2),
        slice("a", "b c"),
        np.array([True, True, False, False]),
        lambda frame: frame.columns[:2],
    ],
)
def test_every_way_to_choose_columns_gives_the_same_features(chosen):
    columns = make_column_transformer((StandardScaler(), chosen), (OneHotEncoder(), []))
    assert feature_names(calibrate(make_pipeline(columns, Ridge()).fit(TRAIN, y))) == NUMERIC


def test_a_random_search_is_opened_unless_it_has_its_own_predict():
    class Doubled(RandomizedSearchCV):
        def predict(self, X):
            return 2 * super().predict(X)

    search, doubled = (
        kind(BayesianRidge(), {"tol": [1e-3]}, n_iter=1, cv=2).fit(X, y)
        for kind in (RandomizedSearchCV, Doubled)
    )
    mean, sd = search.best_estimator_.predict(X, return_std=True)
    assert qr.predict_dist(search, X).std() == pytest.approx(sd)
    assert means(doubled, X) == pytest.approx(2 * mean)


def test_a_pipeline_written_for_polars_gets_polars():
    square = FunctionTransformer(lambda X: X.select(pl.col("a") ** 2))
    pipeline = make_pipeline(square, Ridge()).fit(to_polars(X), y)
    assert means(pipeline, to_polars(HELD)) == pytest.approx(
        pipeline.predict(to_polars(HELD[NUMERIC]))
    )


def test_lightgbm_takes_categories_as_text():
    train = TRAIN[["a", "kind"]].astype({"kind": "category"})
    model = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(train, y)
    rows = TRAIN["kind"] == "w"
    assert means(model, TRAIN[rows]) == pytest.approx(model.predict(train)[rows])


@pytest.mark.parametrize("convert", [pd.DataFrame, to_polars])
def test_the_response_is_never_a_feature_of_a_function(convert):
    model = calibrate(lambda X: 3 * X["a"], convert(HELD))
    assert feature_names(model) == ["a"]
    assert len(model.predict(convert(HELD.drop(columns="y")))) == 300


def test_the_response_is_refused_as_a_feature():
    with pytest.raises(ValueError, match="'y' is y itself"):
        calibrate(Ridge().fit(X, y), features=["a", "y"])


def test_functions_may_return_draws_or_distributions():
    draws = qr.predict_dist(lambda X: X + np.arange(5), np.array([[0], [10]]))
    assert isinstance(draws, qr.Empirical)
    assert draws.ppf(0.5) == pytest.approx([2, 12])
    foreign = qr.predict_dist(lambda X: stats.logistic(X["a"]), HELD)
    assert foreign.cdf(1) == pytest.approx(stats.logistic.cdf(1, HELD["a"]))
    assert len(qr.predict_dist(lambda X: qr.Normal(mean=0, sd=1), HELD)) == 300


def test_a_recalibrated_model_is_a_model():
    once = calibrate(Ridge().fit(X, y))
    assert qr.predict_dist(once, HELD).ppf(0.9) == pytest.approx(once.predict_dist(HELD).ppf(0.9))


def test_return_std_is_found_inside_a_search_and_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), BayesianRidge())
    search = GridSearchCV(pipeline, {"bayesianridge__tol": [1e-3]}).fit(X, y)
    mean, sd = search.best_estimator_.predict(HELD[NUMERIC], return_std=True)
    dist = qr.predict_dist(search, HELD)
    assert np.allclose([dist.mean(), dist.std()], [mean, sd])


def test_ngboost_gives_its_own_distribution():
    model = NGBRegressor(n_estimators=5, verbose=False).fit(X, y)
    expected = model.pred_dist(HELD[NUMERIC]).dist.ppf(0.9)
    assert qr.predict_dist(model, HELD[NUMERIC]).ppf(0.9) == pytest.approx(expected)


def test_a_gaussian_process_works_in_blocks():
    model = GaussianProcessRegressor(alpha=1, optimizer=None).fit(X[:100].to_numpy(), y[:100])
    rows = rng.normal(size=(300_000, 2))
    tracemalloc.start()
    dist = qr.predict_dist(model, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * len(rows)
    assert dist[-5:].std() == pytest.approx(model.predict(rows[-5:], return_std=True)[1])


@pytest.mark.parametrize(("width", "features"), [(5, 5), (100_000, 1)])
def test_sparse_rows(width, features):
    rows = sparse.random_array((600, width), density=2 / width, format="csr", rng=0)
    model = calibrate(Ridge().fit(rows[:300], y), rows[300:])
    assert len(feature_names(model)) == features
    assert np.isfinite(model.predict(rows.tocoo())).all()


def test_documents_are_compared_by_their_prediction():
    documents = ("kind_" + TABLE["kind"] + " word" + TABLE.index.astype(str)).tolist()
    pipeline = make_pipeline(TfidfVectorizer(), Ridge()).fit(documents[:300], y)
    model = calibrate(pipeline, documents[300:])
    assert model.recalibrator.fitted_.encoder.columns[0].form == "number"
    assert model.base_dist(documents).mean() == pytest.approx(pipeline.predict(documents))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: LogisticRegression().fit(X, y > 0), TypeError, "classifier"),
        (lambda: make_pipeline(LogisticRegression()).fit(X, y > 0), TypeError, "classifier"),
        (
            lambda: xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, y > 0), 1),
            TypeError,
            "classifier",
        ),
        (lambda: KMeans(2).fit(X), TypeError, "clusterer"),
        (lambda: Ridge().fit(X, X), ValueError, "one response"),
        (lambda: GaussianProcessRegressor(optimizer=None).fit(X, X), ValueError, "one response"),
        (Ridge, ValueError, "not fitted"),
        (GaussianProcessRegressor, ValueError, "not fitted"),
        (NGBRegressor, ValueError, "not fitted"),
        (lightgbm.LGBMRegressor, ValueError, "fit"),
        (xgboost.XGBRegressor, ValueError, "fit"),
        (TransformedTargetRegressor, ValueError, "not fitted"),
        (lambda: make_pipeline(StandardScaler(), Ridge()), ValueError, "not fitted"),
        (lambda: Ridge, TypeError, "the class Ridge"),
        (object, TypeError, r"AutoRecalibrator\(\).fit\(dist"),
        (lambda: lambda X: "text", TypeError, "returned a str"),
        (lambda: lambda X: np.ones(3), ValueError, "prediction has 3"),
        (lambda: lambda X: X["a"].where(X.index != 302), ValueError, "row 2 has NaN"),
        (list, ValueError, "two models or more"),
        (lambda: {"low": np.ravel, "high": np.ravel}, ValueError, "key of a dict"),
        (lambda: {5: np.ravel, 95: np.ravel}, ValueError, "between 0 and 1"),
    ],
)
def test_unusable_models_are_refused(make, error, message):
    model = make()
    with pytest.raises(error, match=message):
        calibrate(model, HELD[NUMERIC])


MEMORISERS = [
    KNeighborsRegressor(),
    make_pipeline(StandardScaler(), KNeighborsRegressor()),
    GaussianProcessRegressor(alpha=0.1, optimizer=None, normalize_y=True),
    DecisionTreeRegressor(),
    RandomForestRegressor(3, random_state=0),
    TransformedTargetRegressor(ExtraTreesRegressor(3), transformer=StandardScaler()),
]


@pytest.mark.parametrize("model", MEMORISERS, ids=lambda model: type(model).__name__)
class TestTrainingRows:
    def test_they_are_refused(self, model):
        with pytest.raises(ValueError, match="trained on"):
            calibrate(model.fit(X, y), X[::2], y[::2])

    def test_they_are_refused_through_a_transform_or_an_ensemble(self, model):
        with pytest.raises(ValueError, match="trained on"):
            calibrate([model.fit(X, y), model], X, np.exp(y), target_transform="log")

    @pytest.mark.parametrize("case", ["same design", "rounded y", "rounded both", "few twins"])
    def test_fresh_rows_pass(self, model, case):
        rows, outcomes = TABLE[NUMERIC], TABLE["y"]
        if case == "same design":
            rows = pd.concat([X, X])
        elif case == "few twins":
            chosen = np.r_[0:300, 0:20, 320:600]
            rows, outcomes = rows.iloc[chosen], outcomes.iloc[chosen]
        else:
            rows, outcomes = rows.round(0 if case == "rounded both" else 9), (outcomes / 3).round()
        model.fit(rows[:300], outcomes[:300])
        assert calibrate(model, rows[300:], outcomes[300:]).recalibrator.fitted_.rows == 300


QUANTILE_MODELS = {
    "linear": lambda p: make_pipeline(StandardScaler(), QuantileRegressor(quantile=p, alpha=0)),
    "boosted": lambda p: GradientBoostingRegressor(loss="quantile", alpha=p, n_estimators=5),
    "lightgbm": lambda p: lightgbm.LGBMRegressor(
        objective="quantile", alpha=p, n_estimators=5, verbose=-1, n_jobs=1
    ),
    "xgboost": lambda p: xgboost.XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=p, n_estimators=5, n_jobs=1
    ),
}


@pytest.mark.parametrize("kind", QUANTILE_MODELS)
def test_quantile_regressors_know_their_levels(kind):
    high, low = (QUANTILE_MODELS[kind](p).fit(X, y) for p in (0.9, 0.2))
    expected = np.sort(np.column_stack([low.predict(X), high.predict(X)]))
    for model in ([high, low], {0.9: high, 0.2: low}):
        assert qr.predict_dist(model, X).quantiles([0.2, 0.9]) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match=r"model\[0.1\] was trained for the quantile at 0.9"):
        qr.predict_dist({0.1: high, 0.9: low}, X)
    with pytest.raises(ValueError, match="Name them in a dict"):
        qr.predict_dist([high, low, Ridge().fit(X, y)], X)


def test_members_with_distributions_are_mixed():
    members = [BayesianRidge().fit(X[[name]], y) for name in NUMERIC]
    own = [stats.norm(*m.predict(HELD[m.feature_names_in_], return_std=True)) for m in members]
    assert qr.predict_dist(members, HELD).cdf(1) == pytest.approx(
        (own[0].cdf(1) + own[1].cdf(1)) / 2
    )
    assert feature_names(calibrate(members)) == NUMERIC


def test_a_private_name_that_is_gone_costs_only_the_check_for_training_rows():
    class Renamed(KNeighborsRegressor):
        def predict(self, X):
            return X["a"]

    model = Renamed().fit(X, y)
    del model._fit_X
    assert calibrate(model).base_dist(HELD).mean() == pytest.approx(HELD["a"])


def test_a_model_that_takes_only_pandas_gets_it():
    class ByLabel(Ridge):
        def predict(self, X):
            return super().predict(X.loc[:, self.feature_names_in_])

    table = pd.DataFrame({"a": [1.0, 2.0, 4.0]})
    model = ByLabel(alpha=0).fit(table, [3, 5, 9])
    found = qr.predict_dist(model, pl.from_pandas(table), dispersion=1)
    assert found.mean() == pytest.approx([3, 5, 9])
