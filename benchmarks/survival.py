"""Censored outcomes: the Brier score after recalibration, over the base's.

    python benchmarks/survival.py FOLDER [--cv] [--splits 3] [--only NAME ...] [--jobs 1]
    python benchmarks/survival.py --quick

FOLDER holds `survival/*.parquet`, with the columns `time` and `event`, and the `CUT` tables, with
`y`. `--quick` needs none: it uses lifelines' breast cancer table and a part of the diamonds.

Each table is split 50/30/20 for training, calibration and testing. The bases are a log-normal
regression, and XGBoost's AFT with that regression's scale. The score is Brier's at the nine deciles
of the event times, with Kaplan–Meier censoring weights. A cut table has about 40% of its rows
censored at limits that depend on a feature, and is scored against the true y.
`--cv` gives the clinical tables' linear base the calibration rows too, and calibrates out of fold.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from markdown_table import show
from scipy.optimize import minimize
from scipy.special import log_ndtr
from scipy.stats import gmean, norm

import quantrecal as qr

CUT = ("diamonds", "california", "cps1988", "concrete", "bike")
MOST_ROWS = 10_000


def features_of(table: pd.DataFrame) -> pd.DataFrame:
    X = pd.get_dummies(table, drop_first=True).astype(float)
    X = X.fillna(X.median()).loc[:, X.std() > 0]
    return ((X - X.mean()) / X.std()).set_axis([f"x{j}" for j in range(X.shape[1])], axis=1)


def clinical(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    known = table[["time", "event"]].astype({"time": float, "event": bool})
    return features_of(table.drop(columns=list(known))), known


def cut(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng(0)
    table = table.sample(min(len(table), MOST_ROWS), random_state=0)
    X, y = features_of(table.drop(columns="y")), table["y"].to_numpy(float)
    limits = np.log(y).std() * (0.5 * X["x0"].to_numpy().clip(-2, 2) + rng.normal(size=len(y)))
    limits = np.exp(limits + np.quantile(np.log(y) - limits, 0.6))
    return X, pd.DataFrame({"time": np.minimum(y, limits), "event": y <= limits, "y": y})


def log_normal_regression(X: pd.DataFrame, y: qr.Outcome) -> tuple[np.ndarray, float]:
    """The coefficients and the scale, by maximum likelihood with a slight ridge penalty."""
    design, logs = np.c_[np.ones(len(X)), X], np.log(y.lower)
    event = ~y.is_censored

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, scale = np.append(0, theta[1:-1]), np.exp(theta[-1])
        z = (logs - design @ theta[:-1]) / scale
        terms = np.where(event, z**2 / 2 + theta[-1], -log_ndtr(-z))
        pull = np.where(event, z, np.exp(norm.logpdf(z) - log_ndtr(-z)))
        gradient = np.append(slopes - design.T @ pull / scale, event.sum() - pull @ z)
        return terms.sum() + slopes @ slopes / 2, gradient

    start = np.r_[logs.mean(), np.zeros(X.shape[1] + 1)]
    theta = minimize(loss, start, jac=True, method="L-BFGS-B").x
    return theta[:-1], float(np.exp(theta[-1]))


def linear(X: pd.DataFrame, y: qr.Outcome) -> Callable[[pd.DataFrame], qr.Distribution]:
    slopes, scale = log_normal_regression(X, y)
    return lambda rows: qr.LogNormal(meanlog=slopes[0] + rows @ slopes[1:], sdlog=scale)


def bases(X: pd.DataFrame, y: qr.Outcome, jobs: int) -> dict[str, object]:
    coefficients, scale = log_normal_regression(X, y)
    rows = xgboost.DMatrix(X, label_lower_bound=y.lower, label_upper_bound=y.upper)
    settings = {"objective": "survival:aft", "aft_loss_distribution_scale": scale}
    settings |= {"max_depth": 4, "eta": 0.1, "base_score": np.exp(coefficients[0]), "nthread": jobs}
    return {"linear": linear(X, y), "boosted": xgboost.train(settings, rows, 100)}


def ratios(
    X: pd.DataFrame, known: pd.DataFrame, split: int, jobs: int, cv: bool
) -> Iterator[tuple]:
    order = np.random.default_rng(split).permutation(len(X))
    train, held, test = np.split(order, [len(X) // 2, int(0.8 * len(X))])
    times = np.unique(known["time"][known["event"]].quantile(np.arange(1, 10) / 10))
    y = qr.Outcome(known["time"], known["time"].where(known["event"], np.inf))

    def brier(dist: qr.Distribution) -> float:
        if "y" in known:
            return qr.brier_score(known["y"].iloc[test], dist, times).mean()
        return qr.brier_score(y[test], dist, times).mean()

    if cv:
        both, method = np.append(train, held), qr.AutoRecalibrator(n_jobs=jobs)
        rows, seen = X.iloc[both], y[both]
        fitted = qr.recalibrate(linear(rows, seen), rows, seen, method, cv=5, refit=linear)
        before = brier(linear(X.iloc[train], y[train])(X.iloc[test]))
        yield "linear", "default, cv=5", brier(fitted.predict_dist(X.iloc[test])) / before
        return
    methods = {
        "global": qr.GlobalRecalibrator(),
        "local": qr.LocalRecalibrator(n_jobs=jobs),
        "default": qr.AutoRecalibrator(n_jobs=jobs),
    }
    for base, model in bases(X.iloc[train], y[train], jobs).items():
        before = brier(qr.predict_dist(model, X.iloc[test]))
        for name, method in methods.items():
            fitted = qr.recalibrate(model, X.iloc[held], y[held], method)
            yield base, name, brier(fitted.predict_dist(X.iloc[test])) / before


def tables(folder: Path | None) -> Iterator[tuple[str, str, tuple[pd.DataFrame, pd.DataFrame]]]:
    if folder is None:
        from lifelines.datasets import load_gbsg2

        yield "clinical", "breast", clinical(load_gbsg2().rename(columns={"cens": "event"}))
        diamonds = qr.datasets.load_diamonds().rename(columns={"y": "width", "price": "y"})
        yield "cut", "diamonds", cut(diamonds.sample(2000, random_state=0))
        return
    for file in sorted(folder.glob("survival/*.parquet")):
        yield "clinical", file.stem, clinical(pd.read_parquet(file))
    for name in CUT:
        yield "cut", name, cut(pd.read_parquet(folder / f"{name}.parquet"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=Path)
    source.add_argument("--quick", action="store_true")
    parser.add_argument("--cv", action="store_true")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    found = [
        (kind, name, *row)
        for kind, name, (X, known) in tables(arguments.folder)
        if (not arguments.only or name in arguments.only) and not (arguments.cv and kind == "cut")
        for split in range(1 if arguments.quick else arguments.splits)
        for row in ratios(X, known, split, arguments.jobs, arguments.cv)
    ]
    results = pd.DataFrame(found, columns=["kind", "table", "base", "method", "ratio"])
    for title, index, columns in [
        ("By table", "table", ["base", "method"]),
        ("Geometric means", "method", ["kind", "base"]),
    ]:
        table = results.pivot_table("ratio", index, columns, aggfunc=gmean, sort=False)
        show(title, table.set_axis(table.columns.map(": ".join), axis=1))


if __name__ == "__main__":
    main()
