"""Forecast quality beside crepes, MAPIE and quantile-forest, printed as Markdown.

    python benchmarks/quality.py FOLDER [--skip TABLE ...]

FOLDER holds Parquet tables with the response in column `y`. Without it, only the
simulations run.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from crepes import ConformalPredictiveSystem
from crepes.extras import DifficultyEstimator, binning
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from quantile_forest import RandomForestQuantileRegressor
from scipy.stats import norm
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
    "quantile-forest on the residuals": residual_forest,
}
OURS: dict[str, Callable[[Case], Array]] = {
    "quantrecal, global": partial(ours, qr.GlobalRecalibrator()),
    "quantrecal, local at 10%": partial(ours, qr.LocalRecalibrator(fraction=0.1)),
    DEFAULT: partial(ours, qr.AutoRecalibrator()),
}


def score(y: Array, quantiles: Array) -> Array:
    """The CRPS, the 95% interval score and the coverage."""
    errors = y[:, None] - quantiles
    pinball = (errors * (PROBS - (errors < 0))).mean(axis=0)
    covered = (errors[:, 0] >= 0) & (errors[:, 1] <= 0)
    return np.array([2 * pinball[2:].mean(), 40 * pinball[:2].sum(), covered.mean()])


def measure(file: Path, seed: int, methods: dict[str, Callable[[Case], Array]]) -> Iterator[tuple]:
    """Each base's and method's scores, as ratios to the base's own."""
    split = Split(pd.read_parquet(file), seed)
    for base, make in BASES.items():
        model = make().fit(split.X_train, split.y_train)
        case = Case(split, model.predict(split.X), model.predict(split.X_test))
        own = score(split.y_test, case.normal(case.new_mean).quantiles(PROBS))
        for name, method in methods.items():
            yield file.stem, base, name, *score(split.y_test, method(case)) / [*own[:2], 1]


def report(records: list[tuple]) -> None:
    results = pd.DataFrame(records, columns=["table", "base", "method", "CRPS", "IS", "coverage"])

    def average(*by: str) -> pd.DataFrame:
        logs = results.assign(CRPS=np.log(results["CRPS"]), IS=np.log(results["IS"]))
        means = logs.groupby([*by, "base"], sort=False)[["CRPS", "IS", "coverage"]].mean()
        means[["CRPS", "IS"]] = np.exp(means[["CRPS", "IS"]])
        return pd.concat({b: means.xs(b, level="base") for b in BASES}, axis=1).pipe(flat)

    def flat(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.set_axis([": ".join(column) for column in frame.columns], axis=1)

    show("All tables", average("method"))
    each = average("method", "table")
    default = each.loc[DEFAULT]
    show("The default on each table", default)
    peers = each.loc[list(PEERS)].filter(regex="CRPS|IS")
    best = peers.groupby("table", sort=False).min()
    show("The default over the best peer for that table and score", default[best.columns] / best)


def exact_scores(dist: Any, truth: Any) -> Array:
    """The expected 95% interval score and coverage of `dist` under a normal `truth`."""
    low, high = (truth.to_scores(end) for end in dist.interval())
    misses = norm.pdf(low) + low * norm.cdf(low) + norm.pdf(high) - high * norm.sf(high)
    return np.mean([truth.std() * (high - low + 40 * misses), norm.cdf(high) - norm.cdf(low)], 1)


def simulate(rows: int, runs: int, right: bool, guarantee: bool = False) -> dict[str, float]:
    """The quadratic problem, from the true model or from a straight line with a constant sd."""

    def base(data: Any) -> Any:
        return data.truth if right else qr.Normal(mean=110 * data.X["x"] - 460, sd=380)

    found = []
    for rng in map(np.random.default_rng, range(runs)):
        known, new = (qr.datasets.simulate_quadratic(size, rng) for size in (rows, 500))
        fitted = qr.AutoRecalibrator(guarantee=guarantee).fit(base(known), known.y, known.X)
        scores = exact_scores(fitted.predict_dist(base(new), new.X), new.truth)
        found.append(scores / [exact_scores(new.truth, new.truth)[0], 1])
    (ratio, coverage), error = np.mean(found, axis=0), np.std(found, axis=0)[1] / np.sqrt(runs)
    return {"runs": runs, "IS over the truth's": ratio, "coverage": coverage, "its s.e.": error}


def simulations() -> None:
    results = {
        "right, 400": simulate(400, 40, right=True),
        "right, 2,000": simulate(2000, 15, right=True),
        "biased, 15": simulate(15, 400, right=False),
        "biased, 40": simulate(40, 200, right=False),
        "biased, 400": simulate(400, 40, right=False),
        "biased, 400, guaranteed": simulate(400, 200, right=False, guarantee=True),
    }
    show("Simulations", pd.DataFrame(results.values(), pd.Index(results, name="base, rows")))


def show(title: str, table: pd.DataFrame) -> None:
    def cell(value: Any) -> str:
        return f"{value:.3f}".replace("nan", "") if isinstance(value, float) else str(value)

    table = table.reset_index()
    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    print(f"### {title}\n", *(f"| {' | '.join(map(cell, line))} |" for line in lines), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--skip", nargs="*", default=[], help="tables to leave out, by name")
    given = parser.parse_args()
    logging.disable(logging.INFO)  # MAPIE reports every pair of crossed quantiles.
    if given.folder:
        files = [f for f in sorted(given.folder.glob("*.parquet")) if f.stem not in given.skip]
        if not files:
            parser.error(f"{given.folder} holds no Parquet tables.")
        report([r for f in files for seed in SEEDS for r in measure(f, seed, PEERS | OURS)])
    simulations()


if __name__ == "__main__":
    main()
