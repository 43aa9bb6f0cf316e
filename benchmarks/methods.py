"""The splits, base models, peers and scores that the benchmarks of quality share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from crepes import ConformalPredictiveSystem
from crepes.extras import DifficultyEstimator, binning
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from quantile_forest import RandomForestQuantileRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

import quantrecal as qr
from quantrecal.checks import Array

SEEDS, MOST_ROWS = (0, 1, 2), 10_000
#: The ends of the 95% interval, then the levels of the CRPS.
PROBS = np.r_[0.025, 0.975, np.arange(1, 20) / 20]
BASES = {"linear": RidgeCV, "boosted": partial(HistGradientBoostingRegressor, random_state=0)}
DEFAULT = "**quantrecal, default**"
RESIDUAL_FOREST = "quantile-forest on the residuals"


class Split:
    """A table's training, calibration and test rows, and the peers that need no base."""

    def __init__(self, table: pd.DataFrame, seed: int) -> None:
        table = table.iloc[np.random.default_rng(seed).permutation(len(table))[:MOST_ROWS]]
        cuts = [int(0.5 * len(table)), int(0.8 * len(table))]
        X = pd.get_dummies(table.drop(columns="y")).to_numpy(float)
        X = StandardScaler().fit(X[: cuts[0]]).transform(X)
        self.X_train, self.X, self.X_test = np.split(X, cuts)
        self.y_train, self.y, self.y_test = np.split(table["y"].to_numpy(float), cuts)

    @cached_property
    def retrained_forest(self) -> Array:
        known = np.vstack([self.X_train, self.X]), np.append(self.y_train, self.y)
        return forest(*known, self.X_test)

    @cached_property
    def catboost(self) -> Array:
        """The last 15% of the known rows stop it early, and give its standardised errors."""
        X, y = np.vstack([self.X_train, self.X]), np.append(self.y_train, self.y)
        cut, quiet = int(0.85 * len(y)), {"verbose": False, "allow_writing_files": False}
        model = CatBoostRegressor(loss_function="RMSEWithUncertainty", thread_count=1, **quiet)
        model.fit(X[:cut], y[:cut], eval_set=(X[cut:], y[cut:]), early_stopping_rounds=50)
        (mean, variance), (new_mean, new_variance) = (
            model.predict(rows).T for rows in (X[cut:], self.X_test)
        )
        errors = np.quantile((y[cut:] - mean) / np.sqrt(variance), PROBS)
        return new_mean[:, None] + np.sqrt(new_variance)[:, None] * errors

    @cached_property
    def mapie(self) -> Array:
        booster = LGBMRegressor(
            objective="quantile", alpha=0.5, random_state=0, verbosity=-1, n_jobs=1
        )
        model = ConformalizedQuantileRegressor(booster, confidence_level=0.95)
        model.fit(self.X_train, self.y_train).conformalize(self.X, self.y)
        quantiles = np.full((len(self.X_test), len(PROBS)), np.nan)
        quantiles[:, :2] = np.sort(model.predict_interval(self.X_test)[1][:, :, 0])
        return quantiles


@dataclass(frozen=True)
class Case:
    """A split, and a base model's predictions for its calibration and test rows."""

    split: Split
    mean: Array
    new_mean: Array

    @property
    def residuals(self) -> Array:
        return self.split.y - self.mean

    def normal(self, mean: Array) -> Any:
        return qr.Normal(mean=mean, sd=np.sqrt(np.mean(self.residuals**2)))


def ours(recalibrator: Any, case: Case) -> Array:
    recalibrator.fit(case.normal(case.mean), case.split.y, case.split.X)
    return recalibrator.predict_dist(case.normal(case.new_mean), case.split.X_test).quantiles(PROBS)


def crepes(case: Case, mondrian: bool) -> Array:
    """Residuals scaled by their size among 25 neighbours, and with `mondrian` binned by mean."""
    difficulty = DifficultyEstimator()
    difficulty.fit(case.split.X, residuals=case.residuals, scaler=True, oob=True)
    # With no argument, `apply` leaves each calibration row out of its own neighbours.
    known, new = {"sigmas": difficulty.apply()}, {"sigmas": difficulty.apply(case.split.X_test)}
    if mondrian:
        known["bins"], edges = binning(
            case.mean, int(np.clip(len(case.mean) // 200, 2, 10)), seed=0
        )
        new["bins"] = binning(case.new_mean, edges, seed=0)
    system = ConformalPredictiveSystem().fit(case.residuals, **known)
    order = np.argsort(PROBS < 0.5, kind="stable")[::-1]
    lower, higher = np.split(100 * PROBS[order], [np.sum(PROBS < 0.5)])
    found = system.predict_percentiles(
        case.new_mean, lower_percentiles=list(lower), higher_percentiles=list(higher), **new
    )
    return found[:, order.argsort()]


def forest(X: Array, y: Array, X_new: Array) -> Array:
    options = {"min_samples_leaf": 5, "max_features": 0.5, "max_samples_leaf": None}
    model = RandomForestQuantileRegressor(random_state=0, **options)
    return model.fit(X, y).predict(X_new, quantiles=list(PROBS))


def residual_forest(case: Case) -> Array:
    known, new = np.c_[case.split.X, case.mean], np.c_[case.split.X_test, case.new_mean]
    return case.new_mean[:, None] + forest(known, case.residuals, new)


PEERS: dict[str, Callable[[Case], Array]] = {
    "crepes, normalised": partial(crepes, mondrian=False),
    "crepes, normalised Mondrian": partial(crepes, mondrian=True),
    "MAPIE, CQR on its own LightGBM": lambda case: case.split.mapie,
    "quantile-forest, retrained": lambda case: case.split.retrained_forest,
    RESIDUAL_FOREST: residual_forest,
    "CatBoost with uncertainty, retrained": lambda case: case.split.catboost,
}
OURS: dict[str, Callable[[Case], Array]] = {
    "quantrecal, global": partial(ours, qr.GlobalRecalibrator()),
    "quantrecal, local at 10%": partial(ours, qr.LocalRecalibrator(fraction=0.1)),
    DEFAULT: partial(ours, qr.AutoRecalibrator(n_jobs=1)),
}


def score(y: Array, quantiles: Array) -> Array:
    """The CRPS, the 95% interval score and the coverage."""
    errors = y[:, None] - quantiles
    pinball = (errors * (PROBS - (errors < 0))).mean(axis=0)
    covered = (errors[:, 0] >= 0) & (errors[:, 1] <= 0)
    return np.array([2 * pinball[2:].mean(), 40 * pinball[:2].sum(), covered.mean()])


def cases(table: pd.DataFrame, seed: int) -> Iterator[tuple[str, Case, Array]]:
    """Each base's name and case, and what turns a method's scores into ratios to the base's."""
    split = Split(table, seed)
    for base, make in BASES.items():
        model = make().fit(split.X_train, split.y_train)
        case = Case(split, model.predict(split.X), model.predict(split.X_test))
        own = score(split.y_test, case.normal(case.new_mean).quantiles(PROBS))
        yield base, case, np.array([*own[:2], 1])
