"""Calibration on all the rows, out of fold, beside a split and the peers, printed as Markdown.

    python benchmarks/all_rows.py TABLES [--quick] [--no-peers] [--only WORD ...] [--jobs N]
    python benchmarks/all_rows.py --time

TABLES and the protocol are those of `quality.py`. With `cv=5` the base is fitted to the training
and the calibration rows together. Every score is over that of the base on the training rows alone.
"""

import argparse
import logging
import time
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from markdown_table import show
from methods import BASES, DEFAULT, OURS, PEERS, PROBS, SEEDS, Split, cases, score
from quality import averaged, read_tables
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold

import quantrecal as qr

HELD_OUT, ALL_ROWS = "the default on held-out rows", "**the default on all the rows**"
QUICK_TABLES, QUICK_ROWS = 2, 600


def on_all_rows(base: str, split: Split) -> np.ndarray:
    X, y = np.vstack([split.X_train, split.X]), np.append(split.y_train, split.y)
    model = qr.recalibrate(BASES[base]().fit(X, y), X, y, qr.AutoRecalibrator(n_jobs=1), cv=5)
    return model.predict_quantiles(split.X_test, PROBS)


def measure(name: str, table: pd.DataFrame, seed: int, peers: dict) -> list[tuple]:
    logging.disable(logging.INFO)  # MAPIE reports every pair of crossed quantiles.
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    records = []
    for base, case, own in cases(table, seed):
        found = {method: forecast(case) for method, forecast in peers.items()}
        found |= {HELD_OUT: OURS[DEFAULT](case), ALL_ROWS: on_all_rows(base, case.split)}
        for method, quantiles in found.items():
            records.append((name, base, method, *score(case.split.y_test, quantiles) / own))
    return records


def report(records: list[tuple]) -> None:
    results = pd.DataFrame(records, columns=["table", "base", "method", "CRPS", "IS", "coverage"])
    means = averaged(results, "method")
    show("All tables", means)
    scores = means.filter(regex="CRPS|IS")
    show("All the rows over each other method", scores.loc[ALL_ROWS] / scores.drop(ALL_ROWS))
    show("All the rows on each table", averaged(results, "method", "table").loc[ALL_ROWS])


def seconds(work) -> float:
    """The least of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def time_one(train, X: pd.DataFrame, y: pd.Series, half: int) -> dict[str, float]:
    """The first `half` of the rows train the model, and the others are held out."""
    own, other = (X[:half], y[:half]), (X[half:], y[half:])
    fit, folds = train(*own), [rows for rows, _ in KFold(5, shuffle=True).split(own[0])]
    refits = seconds(lambda: [train(X.iloc[rows], y.iloc[rows]) for rows in folds])
    held_out = seconds(lambda: qr.recalibrate(fit, *other))
    whole = seconds(lambda: qr.recalibrate(fit, *own, cv=5))
    ratio = whole / (refits + held_out)
    return {"refits, s": refits, "held out, s": held_out, "cv=5, s": whole, "over their sum": ratio}


def report_times(quick: bool) -> None:
    gamma = sm.families.Gamma(sm.families.links.Log())
    models = {
        "Gamma GLM": lambda X, y: sm.GLM(y, X.assign(const=1.0), family=gamma).fit(),
        "ridge": lambda X, y: BASES["linear"]().fit(X, y),
        "boosted": lambda X, y: BASES["boosted"]().fit(X, y),
        "forest": lambda X, y: RandomForestRegressor(50, min_samples_leaf=5).fit(X, y),
    }
    diamonds = pd.concat(qr.datasets.split_diamonds()).sample(frac=1, random_state=0)
    X = pd.get_dummies(diamonds.drop(columns="price"), drop_first=True, dtype=float)
    X = X.assign(carat=np.log(X["carat"])).drop(columns=list("xyz"), errors="ignore")
    found = {}
    for rows in (QUICK_ROWS,) if quick else (2_000, 20_000):
        for name, train in models.items():
            part = X[: 2 * rows], diamonds["price"][: 2 * rows].astype(float)
            found[f"{name}, {rows:,} rows"] = time_one(train, *part, rows)
    show("The whole call", pd.DataFrame(found).T.rename_axis("model"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="?")
    parser.add_argument("--time", action="store_true", help="time the call, on diamonds")
    parser.add_argument("--quick", action="store_true", help="one split of two small tables")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", nargs="*", default=[""], help="words in the tables' names")
    parser.add_argument("--splits", type=int, default=len(SEEDS))
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    if given.time:
        return report_times(given.quick)
    if given.tables is None:
        parser.error("TABLES is needed, unless there is --time.")
    tables = [
        (name, table)
        for name, table in read_tables(given.tables).items()
        if any(word in name for word in given.only)
    ]
    seeds = SEEDS[: 1 if given.quick else given.splits]
    if given.quick:
        tables = [(name, t.sample(QUICK_ROWS, random_state=0)) for name, t in tables[:QUICK_TABLES]]
    peers = {} if given.no_peers else PEERS
    jobs = (delayed(measure)(*named, seed, peers) for named in tables for seed in seeds)
    return report([record for part in Parallel(given.jobs)(jobs) for record in part])


if __name__ == "__main__":
    main()
