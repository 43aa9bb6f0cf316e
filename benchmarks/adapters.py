"""Each adapter's time beside the model's own prediction: python benchmarks/adapters.py"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.othermod.betareg import BetaModel
from timing import best_time, duration, print_table

from quantrecal.adapters.libraries.quantile_forest import QuantileForest
from quantrecal.datasets import simulate_nonlinear
from quantrecal.models.forecaster import Forecaster, Layout
from quantrecal.models.keywords import Keywords
from quantrecal.models.reader import Reader
from quantrecal.sample.outcome import Outcome

SIZES = (100, 100_000)


class Case(NamedTuple):
    name: str
    model: Any
    #: What the user would call for the same numbers; `model.predict` if None.
    own: Callable[[pd.DataFrame], Any] | None = None


def cases(X: pd.DataFrame, y: np.ndarray) -> Iterator[Case]:
    ridge = Ridge().fit(X, y)
    yield Case("ridge", ridge)
    yield Case("function", ridge.predict, ridge.predict)
    yield Case("pipeline", make_pipeline(StandardScaler(), Ridge()).fit(X, y))
    yield Case("random forest", RandomForestRegressor(20, max_features=5).fit(X, y))
    yield Case("LightGBM", lightgbm.LGBMRegressor(verbose=-1).fit(X, y))
    power = TransformedTargetRegressor(
        HistGradientBoostingRegressor(), transformer=PowerTransformer()
    )
    yield Case("transformed target", power.fit(X, y))

    bayes = BayesianRidge().fit(X, y)
    yield Case("Bayesian ridge", bayes, lambda X: bayes.predict(X, return_std=True))
    process = GaussianProcessRegressor(alpha=0.1, optimizer=None).fit(X[:200], y[:200])
    yield Case("Gaussian process", process, lambda X: process.predict(X, return_std=True))
    quantiles = [
        lightgbm.LGBMRegressor(objective="quantile", alpha=p, verbose=-1).fit(X, y)
        for p in (0.1, 0.5, 0.9)
    ]
    yield Case("quantile set", quantiles, lambda X: [model.predict(X) for model in quantiles])
    members = [lightgbm.LGBMRegressor(verbose=-1).fit(X[j::3], y[j::3]) for j in range(3)]
    yield Case("ensemble", members, lambda X: [model.predict(X) for model in members])

    formula, table = "y ~ " + " + ".join(X.columns), X.assign(y=np.exp(y / 100))
    ols = smf.ols(formula, table).fit()
    yield Case("statsmodels OLS", ols, lambda X: ols.get_prediction(X).se_obs)
    gamma = sm.families.Gamma(sm.families.links.Log())
    yield Case("statsmodels GLM", smf.glm(formula, table, family=gamma).fit())
    groups = np.arange(len(X)) // 10
    yield Case("statsmodels GEE", smf.gee(formula, groups, table).fit())
    yield Case("statsmodels RLM", smf.rlm(formula, table).fit())
    effects = np.random.default_rng(0).normal(0, table["y"].std(), len(X))[groups]
    grouped = table.assign(y=table["y"] + effects)
    yield Case("statsmodels MixedLM", smf.mixedlm(formula, grouped, groups=groups).fit())
    shares = X.assign(y=table["y"] / (1 + table["y"]))
    yield Case(
        "statsmodels BetaModel",
        BetaModel.from_formula(formula, shares).fit(method="newton", disp=0),
    )
    smoothed = X.columns[:1]
    wide = [{"lower_bound": -10, "upper_bound": 10}]
    splines = BSplines(X[smoothed], df=[6], degree=[3], knot_kwds=wide)
    gam = GLMGam.from_formula("y ~ " + " + ".join(X.columns[1:]), table, smoother=splines).fit()
    yield Case("statsmodels GLMGam", gam, lambda X: gam.predict(X, X[smoothed]))


def optional_cases(X: pd.DataFrame, y: np.ndarray) -> Iterator[Case]:
    """Networks are left untrained, which does not change their time."""
    if find_spec("xgboost"):
        import xgboost

        yield Case("XGBoost", xgboost.XGBRegressor().fit(X, y))
    if find_spec("ngboost"):
        import ngboost

        boosted = ngboost.NGBRegressor(n_estimators=20, verbose=False).fit(X, y)
        yield Case("NGBoost", boosted, boosted.pred_dist)
    if find_spec("catboost"):
        import catboost

        for loss in ("RMSE", "RMSEWithUncertainty", "MultiQuantile:alpha=0.1,0.5,0.9"):
            model = catboost.CatBoostRegressor(
                100, loss_function=loss, verbose=0, allow_writing_files=False
            )
            yield Case(f"CatBoost, {loss.partition(':')[0]}", model.fit(X, y))
    if find_spec("glum"):
        import glum

        gamma = glum.GeneralizedLinearRegressor(family="gamma")
        yield Case("glum", gamma.fit(X, np.exp(y / 100)))
    if find_spec("quantile_forest"):
        from quantile_forest import RandomForestQuantileRegressor

        forest = RandomForestQuantileRegressor(20, max_features=5).fit(X, y)
        levels = QuantileForest(forest).levels
        yield Case("quantile forest", forest, partial(forest.predict, quantiles=levels))
    if find_spec("torch"):
        import torch
        from torch import nn

        hidden = (nn.Linear(X.shape[1], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
        net = nn.Sequential(*hidden, nn.Linear(128, 1))
        run = torch.no_grad()(lambda X: net(torch.from_numpy(X.to_numpy(np.float32, copy=True))))
        yield Case("PyTorch", net, run)
        if find_spec("skorch"):
            import skorch

            wrapped = skorch.NeuralNetRegressor(net, batch_size=4096).initialize()
            yield Case("skorch", wrapped, lambda X: wrapped.predict(X.to_numpy(np.float32)))
    if find_spec("keras"):
        import keras

        layers = [keras.layers.Dense(128, activation="relu") for _ in range(2)]
        stack = keras.Sequential([keras.Input(X.shape[1:]), *layers, keras.layers.Dense(1)])
        yield Case("Keras", stack, lambda X: stack.predict(X, batch_size=4096, verbose=0))


def reader(model: Any, X: pd.DataFrame, y: np.ndarray) -> Callable[[pd.DataFrame], Any]:
    """A function from rows to the base distribution, as a recalibrated model calls it."""
    given = Keywords.sort({})
    forecaster = Forecaster.of(model, given, Layout.of(X, y, features=None), call=reader)
    forecast = forecaster.forecast(X, {})
    learned = Reader.learn(
        forecaster, given.settings, forecast, Outcome.exactly(y), np.ones(len(y))
    )
    return lambda rows: learned.distribution(learned.forecaster.forecast(rows, {}))


def measure(case: Case, X: pd.DataFrame, y: np.ndarray) -> Iterator[str]:
    yield case.name
    calls = (case.own or case.model.predict, reader(case.model, X, y))
    for size in SIZES:
        table = simulate_nonlinear(size, 1).X
        own, adapted = (best_time(partial(call, table), 0.3)[1] for call in calls)
        yield from (duration(adapted), f"{adapted / own - 1:+.0%}")


if __name__ == "__main__":
    X, y, _ = simulate_nonlinear(1000, 0)
    header = ["model", *(name for size in SIZES for name in (f"{size:,} rows", "added"))]
    rows = (measure(case, X, y) for case in (*cases(X, y), *optional_cases(X, y)))
    print_table("Adapters: time, and what that adds to the model's own prediction", header, rows)
