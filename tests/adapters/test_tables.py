"""Every adapter gives its model's own prediction, whatever kind of table the rows come in."""

import datetime
import warnings
from decimal import Decimal
from functools import cache

import catboost
import glum
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import quantile_forest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import quantrecal as qr

with warnings.catch_warnings():
    # NGBoost's import runs SymPy, which calls a deprecated part of mpmath.
    warnings.filterwarnings("ignore", "bitcount function", DeprecationWarning)
    from ngboost import NGBRegressor

ROWS = 240
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=ROWS),
        "count": rng.integers(0, 5, ROWS),
        "holed": np.where(rng.random(ROWS) < 0.3, np.nan, rng.normal(size=ROWS)),
        # Neither the order of the levels nor that of their first rows is alphabetical.
        "kind": pd.Categorical(rng.choice(["w", "é", "u"], ROWS), ["w", "é", "u"]),
        "zone": pd.Categorical(rng.choice([30, 10, 20], ROWS)),
        "gappy": pd.Categorical(rng.choice(["p", "q", None], ROWS)),
    }
)
codes = sum(TABLE[name].cat.codes for name in ("kind", "zone", "gappy"))
Y = (TABLE["x"] + TABLE["count"] + 2 * TABLE["holed"].isna() + 2 * codes).to_numpy()
Y = Y + rng.normal(size=ROWS)
TRAIN, y, NEW, y_new = TABLE[:180], Y[:180], TABLE[180:], Y[180:]

NUMBERS = ["x", "count"]
COMPLETE = [*NUMBERS, "kind", "zone"]
ALL = list(TABLE)
LIGHTGBM = {"n_estimators": 8, "min_child_samples": 5, "min_data_per_group": 5, "verbose": -1}
CATBOOST = {"iterations": 8, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def fitted(model, columns, **keywords):
    """The model, and its own prediction for the new rows."""
    model.fit(TRAIN[columns], y, **keywords)
    return model, model.predict(NEW[columns])


def lightgbm_booster():
    booster = fitted(lightgbm.LGBMRegressor(**LIGHTGBM, n_jobs=1), ALL)[0].booster_
    return lightgbm.Booster(model_str=booster.model_to_string()), booster.predict(NEW)


def xgboost_booster():
    train = xgboost.DMatrix(TRAIN, y, enable_categorical=True)
    booster = xgboost.train({"nthread": 1}, train, 5)
    return booster, booster.predict(xgboost.DMatrix(NEW, enable_categorical=True))


def cat_boost(loss):
    model = catboost.CatBoostRegressor(**CATBOOST, loss_function=loss)
    model, own = fitted(model, [*COMPLETE, "holed"], cat_features=["kind", "zone"])
    return model, own


def with_uncertainty():
    model, own = cat_boost("RMSEWithUncertainty")
    return model, own[:, 0]


def multi_quantile():
    model, own = cat_boost("MultiQuantile:alpha=0.1,0.5,0.9")
    return model, np.median(own, axis=1)


def pipeline():
    columns = make_column_transformer((OneHotEncoder(), ["kind", "zone"]), ("passthrough", NUMBERS))
    return fitted(make_pipeline(columns, Ridge()), COMPLETE)


def formula(make):
    fit = make("y ~ x + count + kind + C(zone)", TRAIN.assign(y=y)).fit()
    return fit, fit.predict(NEW)


def matrix():
    fit = sm.OLS(y, sm.add_constant(TRAIN[NUMBERS])).fit()
    return fit, fit.predict(sm.add_constant(NEW[NUMBERS]))


def quantile_set():
    (low, below), (high, above) = (
        fitted(lightgbm.LGBMRegressor(**LIGHTGBM, objective="quantile", alpha=p, n_jobs=1), ALL)
        for p in (0.1, 0.9)
    )
    return [low, high], (below + above) / 2


MODELS = {
    "ridge": lambda: fitted(Ridge(), NUMBERS),
    "return_std": lambda: fitted(BayesianRidge(), NUMBERS),
    "pipeline": pipeline,
    "histogram boosting": lambda: fitted(HistGradientBoostingRegressor(max_iter=5), ALL),
    "lightgbm": lambda: fitted(lightgbm.LGBMRegressor(**LIGHTGBM, n_jobs=1), ALL),
    "lightgbm booster": lightgbm_booster,
    "xgboost": lambda: fitted(
        xgboost.XGBRegressor(n_estimators=5, n_jobs=1, enable_categorical=True), ALL
    ),
    "xgboost booster": xgboost_booster,
    "catboost": lambda: cat_boost("RMSE"),
    "catboost with uncertainty": with_uncertainty,
    "catboost quantiles": multi_quantile,
    "glum": lambda: fitted(glum.GeneralizedLinearRegressor(alpha=0.1), COMPLETE),
    "glum with gaps": lambda: fitted(
        glum.GeneralizedLinearRegressor(alpha=0.1, cat_missing_method="convert"), ["x", "gappy"]
    ),
    "glum formula": lambda: fitted(
        glum.GeneralizedLinearRegressor(alpha=0.1, formula="count + x:kind + C(zone)"), ALL
    ),
    "quantile forest": lambda: fitted(
        quantile_forest.RandomForestQuantileRegressor(8, random_state=0), NUMBERS
    ),
    "statsmodels ols": lambda: formula(smf.ols),
    "statsmodels glm": lambda: formula(smf.glm),
    "statsmodels matrix": matrix,
    "quantile set": quantile_set,
    "function": lambda: (lambda X: 2 * np.asarray(X["x"], dtype=float), 2 * NEW["x"]),
    "column": lambda: ("x", NEW["x"]),
}


def torch_module():
    import torch

    net = torch.nn.Linear(2, 1)
    return net, net(torch.tensor(NEW[NUMBERS].to_numpy("float32"))).detach().ravel()


def skorch_net():
    import skorch
    import torch

    net = skorch.NeuralNetRegressor(torch.nn.Linear(2, 1), max_epochs=1, verbose=0)
    net.fit(TRAIN[NUMBERS].to_numpy("float32"), y[:, None].astype("float32"))
    return net, net.predict(NEW[NUMBERS].to_numpy("float32")).ravel()


def on_arrays(model):
    model.fit(TRAIN[NUMBERS].to_numpy(), y)
    return model, model.predict(NEW[NUMBERS].to_numpy())


#: These know no names, so calibration shows them their columns.
UNNAMED = {
    "ngboost": lambda: on_arrays(NGBRegressor(n_estimators=3, verbose=False)),
    "unnamed xgboost": lambda: on_arrays(xgboost.XGBRegressor(n_estimators=3, n_jobs=1)),
    "unnamed catboost": lambda: on_arrays(catboost.CatBoostRegressor(**CATBOOST)),
    "unnamed glum": lambda: on_arrays(glum.GeneralizedLinearRegressor()),
    "torch": torch_module,
    "skorch": skorch_net,
}
KINDS = [
    pytest.param(kind, marks=[pytest.mark.torch] if "orch" in kind else [])
    for kind in MODELS | UNNAMED
]


def as_text(frame):
    """Text and integers for categories, as a file or a database gives them."""
    return frame.astype({"kind": object, "zone": int, "gappy": object})


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def polars(frame):
    table = pl.from_arrow(arrow(as_text(frame)))
    return table.cast({"kind": pl.Categorical, "gappy": pl.Enum(["q", "p"])})


def recoded(frame):
    """Only the levels that these rows have, in their order of appearance."""
    names = ("kind", "zone", "gappy")
    return frame.astype({n: pd.CategoricalDtype(list(frame[n].dropna().unique())) for n in names})


FORMS = {
    "pandas": lambda frame: frame,
    "recoded": recoded,
    "text": as_text,
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype({"x": object, "count": object}),
    "polars": polars,
    "arrow": arrow,
    "arrow in pandas": lambda frame: arrow(frame).to_pandas(types_mapper=pd.ArrowDtype),
}


def untidy(frame):
    """With the columns in reverse, and others that no model reads."""
    extra = {"list": [[1, 2]] * len(frame), "clock": datetime.time(9), "note": "text"}
    return frame[frame.columns[::-1]].assign(**extra)


@cache
def calibrated(kind):
    model, own = (MODELS | UNNAMED)[kind]()
    X = NEW[NUMBERS] if kind in UNNAMED else NEW
    return model, np.asarray(own), qr.recalibrate(model, X, y_new, qr.GlobalRecalibrator())


def medians(recalibrated, X):
    return recalibrated.base_dist(X).ppf(0.5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_any_table_gives_the_models_own_prediction(kind, form):
    _, own, recalibrated = calibrated(kind)
    gap = int(np.flatnonzero(NEW["gappy"].isna() & NEW["holed"].isna())[0])
    for rows in (slice(None), slice(gap, gap + 1)):
        table = FORMS[form](untidy(NEW[rows]))
        assert medians(recalibrated, table) == pytest.approx(own[rows], abs=1e-5)


def needing_labels(param):
    """XGBoost 3.2 spoils labels that are not ASCII, so plain strings cannot be matched to them."""
    (kind,) = param.values
    return pytest.param(kind, marks=pytest.mark.recent) if "xgboost" in kind else param


@pytest.mark.parametrize("kind", [needing_labels(param) for param in KINDS])
def test_any_model_calibrates_on_another_table_and_is_saved(kind, tmp_path):
    model, _, on_pandas = calibrated(kind)
    table = polars(untidy(NEW))
    table = table[NUMBERS] if kind in UNNAMED else table
    qr.save(qr.recalibrate(model, table, y_new, qr.GlobalRecalibrator()), tmp_path / "model.qr")
    loaded = qr.load(tmp_path / "model.qr", model=model)
    expected = on_pandas.predict_interval(NEW).to_numpy()
    assert loaded.predict_interval(NEW).to_numpy() == pytest.approx(expected, abs=1e-4)


DAYS = rng.integers(0, 9, ROWS).tolist()
ODD_COLUMNS = {
    "dictionary": pd.array(
        pa.array([f"day {day}" for day in DAYS]).dictionary_encode(),
        dtype=pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())),
    ),
    "period": pd.period_range("2024-01", periods=9, freq="M")[DAYS],
    "time": [datetime.time(day) for day in DAYS],
    "arrow time": pd.array([datetime.time(d) for d in DAYS], pd.ArrowDtype(pa.time64("us"))),
    "arrow date": pd.array(
        [datetime.date(2024, 1, 1 + day) for day in DAYS], pd.ArrowDtype(pa.date32())
    ),
    "interval": pd.interval_range(0, 9)[DAYS],
    "polars time": pl.Series([datetime.time(day) for day in DAYS]),
    "polars duration": pl.Series([datetime.timedelta(day) for day in DAYS]),
    "polars decimal": pl.Series([Decimal(day) / 4 for day in DAYS]),
    "polars int128": pl.Series(DAYS, dtype=pl.Int128),
    "polars enum": pl.Series(map(str, DAYS), dtype=pl.Enum(list("876543210"))),
    "polars binary": pl.Series([bytes([day]) for day in DAYS]),
    "polars list": pl.Series([[day] * (1 + day) for day in DAYS]),
    "polars array": pl.Series([[day, 1] for day in DAYS], dtype=pl.Array(pl.Int8, 2)),
    "polars struct": pl.Series([{"day": day, "hour": 1} for day in DAYS]),
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_a_model_may_read_a_column_of_any_type(kind):
    library = pl if kind.startswith("polars") else pd
    table = library.DataFrame({"x": TABLE["x"].to_numpy(), "odd": ODD_COLUMNS[kind]})
    effects = dict(zip(map(str, table["odd"].to_list()), DAYS, strict=True))

    def model(X):
        assert isinstance(X, library.DataFrame)
        return X["x"].to_numpy() + [effects[str(cell)] for cell in X["odd"].to_list()]

    recalibrated = qr.recalibrate(model, table, Y, qr.LocalRecalibrator(n_neighbors=50))
    assert recalibrated.base_dist(table).mean() == pytest.approx(TABLE["x"] + DAYS)
    batch = recalibrated.predict(table).to_numpy()
    assert recalibrated.predict(table[7:8]).to_numpy() == pytest.approx(batch[7:8])


@pytest.mark.parametrize("knows_names", [True, False])
def test_an_estimator_written_for_polars_gets_polars(knows_names):
    class Doubler(RegressorMixin, BaseEstimator):
        n_features_in_ = 2
        feature_names_in_ = NUMBERS if knows_names else None

        def predict(self, X):
            return X.select(2 * pl.col("x")).to_numpy()

    table = polars(NEW)
    recalibrated = qr.recalibrate(Doubler(), table[NUMBERS], y_new, qr.GlobalRecalibrator())
    assert medians(recalibrated, table) == pytest.approx(2 * NEW["x"])
