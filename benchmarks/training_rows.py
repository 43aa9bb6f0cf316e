"""Whether tree models tell their training rows from fresh ones: python benchmarks/training_rows.py

Each kind of tree model is fitted to each kind of data. It is then shown all its training rows,
half of them, and all of them shuffled with a fifth of fresh rows, which it should refuse. It is
also shown fresh samples, some of them at the training rows' own X, which it must accept.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from quantrecal.adapters.registry import adapter_for
from quantrecal.checks import Array

Rng = np.random.Generator
ROWS = 600
COLUMNS = 4

lightgbm = partial(LGBMRegressor, n_estimators=40, n_jobs=1, verbose=-1)
xgboost = partial(XGBRegressor, n_estimators=30, n_jobs=1)
catboost = partial(
    CatBoostRegressor, 40, border_count=32, thread_count=1, verbose=0, allow_writing_files=False
)
forest = partial(ensemble.RandomForestRegressor, 16, random_state=0)
MODELS: dict[str, Callable[[], Any]] = {
    "LightGBM": lightgbm,
    "LightGBM, subsampled": partial(lightgbm, subsample=0.8, subsample_freq=1),
    "LightGBM, Tweedie": partial(lightgbm, objective="tweedie"),
    "LightGBM, absolute error": partial(lightgbm, objective="l1"),
    "LightGBM, quantile": partial(lightgbm, objective="quantile", alpha=0.8),
    "XGBoost": xgboost,
    "XGBoost, Poisson, subsampled": partial(xgboost, objective="count:poisson", subsample=0.7),
    "XGBoost, quantile": partial(xgboost, objective="reg:quantileerror", quantile_alpha=0.5),
    "CatBoost": catboost,
    "CatBoost, absolute error": partial(catboost, loss_function="MAE"),
    "histogram boosting": partial(
        ensemble.HistGradientBoostingRegressor, max_iter=30, early_stopping=True, random_state=0
    ),
    "gradient boosting": partial(ensemble.GradientBoostingRegressor, n_estimators=30),
    "forest": forest,
    "forest, leaves of 3": partial(forest, min_samples_leaf=3),
    "extra trees, leaves of 10": partial(
        ensemble.ExtraTreesRegressor, 16, min_samples_leaf=10, random_state=0
    ),
    "tree": partial(DecisionTreeRegressor, max_depth=6, random_state=0),
}


def mean(X: Array) -> Array:
    return np.exp(X[:, 0] / 2 + np.sin(2 * X[:, 1]) / 2)


def scattered(rows: int, rng: Rng) -> Array:
    return rng.normal(size=(rows, COLUMNS))


def factorial(levels: int, rows: int, rng: Rng) -> Array:
    return rng.integers(levels, size=(rows, COLUMNS)) - 1.0


def grid(rows: int, rng: Rng) -> Array:
    """Evenly spaced along a line. Another call gives points between these."""
    steps = np.arange(rows) + rng.random()
    return np.tile(4 * steps[:, None] / rows - 2, COLUMNS)


def noisy(sd: float, X: Array, rng: Rng) -> Array:
    return mean(X) * np.exp(sd * rng.normal(size=len(X)))


def poisson(scale: float, X: Array, rng: Rng) -> Array:
    return rng.poisson(scale * mean(X)).astype(float)


@dataclass(frozen=True)
class Data:
    outcomes: Callable[[Array, Rng], Array]
    covariates: Callable[[int, Rng], Array] = scattered
    rows: int = ROWS
    weighted: bool = False
    #: Without noise, the same X would give the training rows themselves.
    has_noise: bool = True


DATA = {
    "continuous": Data(partial(noisy, 0.5)),
    "little noise": Data(partial(noisy, 0.1)),
    "hardly any noise": Data(partial(noisy, 0.01)),
    "noise in the fifth digit": Data(partial(noisy, 1e-5)),
    "little noise, rounded": Data(lambda X, rng: np.round(3 * noisy(0.01, X, rng))),
    "little noise, weights": Data(partial(noisy, 0.003), weighted=True),
    "no noise": Data(partial(noisy, 0), has_noise=False),
    "no noise, rounded": Data(lambda X, rng: np.round(3 * mean(X)), has_noise=False),
    "no noise, 81 distinct rows": Data(partial(noisy, 0), partial(factorial, 3), has_noise=False),
    "no noise, grid": Data(partial(noisy, 0), grid, has_noise=False),
    "little noise, grid": Data(partial(noisy, 0.03), grid),
    "16 distinct rows": Data(partial(noisy, 0.5), partial(factorial, 2)),
    "counts, 81 distinct rows": Data(partial(poisson, 1), partial(factorial, 3)),
    "counts": Data(partial(poisson, 2)),
    "rare events": Data(lambda X, rng: 1.0 * (poisson(0.04, X, rng) > 0)),
    "amounts with zeros": Data(lambda X, rng: noisy(1.5, X, rng) * (poisson(1, X, rng) > 0)),
    "large offset": Data(lambda X, rng: 1e6 + noisy(0.5, X, rng)),
    "weights": Data(partial(noisy, 0.5), weighted=True),
    "40 training rows": Data(partial(noisy, 0.5), rows=40),
}


def fresh_covariates(data: Data, X: Array, rng: Rng) -> Iterator[tuple[str, Array]]:
    for rows in (3, 20, len(X), 3 * len(X)):
        yield f"{rows} fresh rows", data.covariates(rows, rng)
    yield "shifted", data.covariates(len(X), rng) + 1
    if data.has_noise:
        yield "same X", X
        yield "same X, shuffled", rng.permutation(X)
        yield "half of X", X[::2]
        yield "X and more", np.vstack([X, data.covariates(len(X) // 4, rng)])


def is_refused(model: Any, X: Array, y: Array) -> bool:
    adapter = adapter_for(model)
    return adapter.was_trained_on(X, y, adapter.forecast(X))


def leaked_samples(data: Data, X: Array, y: Array, rng: Rng) -> dict[str, tuple[Array, Array]]:
    more = data.covariates(len(X) // 4, rng)
    mixed_X, mixed_y = np.r_[X, more], np.r_[y, data.outcomes(more, rng)]
    order = rng.permutation(len(mixed_y))
    half = rng.permutation(len(y))[::2]
    return {"all": (X, y), "half": (X[half], y[half]), "mixed": (mixed_X[order], mixed_y[order])}


def main(seed: int = 1) -> None:
    rng = np.random.default_rng(seed)
    trials = false_refusals = 0
    by_model: Counter[tuple[str, str]] = Counter()
    print(f"Of {len(MODELS)} models, how many refuse all, half and mixed training rows:")
    for kind, data in DATA.items():
        X = data.covariates(data.rows, rng)
        y = data.outcomes(X, rng)
        weights = rng.uniform(0.3, 2, len(y)) if data.weighted else None
        leaks = leaked_samples(data, X, y, rng)
        refusals: Counter[str] = Counter()
        for name, make in MODELS.items():
            model = make().fit(X, y, sample_weight=weights)
            refused = [leak for leak, rows in leaks.items() if is_refused(model, *rows)]
            refusals.update(refused)
            by_model.update((name, leak) for leak in refused)
            for sample, rows in fresh_covariates(data, X, rng):
                trials += 1
                if is_refused(model, rows, data.outcomes(rows, rng)):
                    false_refusals += 1
                    print(f"  FALSE REFUSAL: {name}; {kind}; {sample}")
        print(f"  {kind}:", *(refusals[leak] for leak in leaks), flush=True)
    print(f"The same by model, of {len(DATA)} kinds of data:")
    for name in MODELS:
        print(f"  {name}:", *(by_model[name, leak] for leak in leaks))
    print(f"{false_refusals} false refusals in {trials} fresh samples")


if __name__ == "__main__":
    main()
