"""Forecast quality beside crepes, MAPIE, quantile-forest and CatBoost, printed as Markdown.

    python benchmarks/quality.py TABLES [--skip TABLE ...] [--splits N]

TABLES is `design` or `check`, for a half of `tables.py`, or a folder of Parquet tables with the
response in column `y`.
"""

import argparse
import logging
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from markdown_table import show
from methods import BASES, DEFAULT, OURS, PEERS, RESIDUAL_FOREST, SEEDS, Case, cases, score
from tables import HALVES, tables_of

from quantrecal.checks import Array


def miscoverage(case: Case, quantiles: Array) -> float:
    """covmetrics' L1 excess risk of the target coverage: a lower bound on E|coverage(x) − 95%|."""
    from covmetrics import ERT

    X, y = np.c_[case.split.X_test, case.new_mean], case.split.y_test
    covered = ((quantiles[:, 0] <= y) & (y <= quantiles[:, 1])).astype(int)
    trees = {"n_estimators": 40, "num_leaves": 8, "max_bin": 63, "n_jobs": 1, "verbosity": -1}
    return float(ERT(LGBMClassifier, **trees).evaluate(X, covered, alpha=0.05))


def measure(name: str, table: pd.DataFrame, seed: int) -> list[tuple]:
    logging.disable(logging.INFO)  # MAPIE reports every pair of crossed quantiles.
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    records = []
    for base, case, own in cases(table, seed):
        for method, forecast in (PEERS | OURS).items():
            quantiles = forecast(case)
            ert = miscoverage(case, quantiles) if seed == SEEDS[0] else np.nan
            records.append((name, base, method, *score(case.split.y_test, quantiles) / own, ert))
    return records


def averaged(results: pd.DataFrame, *by: str) -> pd.DataFrame:
    """Each base's scores as geometric means, and the plain means of the other figures."""
    logs = results.assign(CRPS=np.log(results["CRPS"]), IS=np.log(results["IS"]))
    scores = np.exp(logs.groupby([*by, "base"], sort=False)[["CRPS", "IS"]].mean())
    columns = {
        f"{base}: {name}": scores[name].xs(base, level="base") for base in BASES for name in scores
    }
    others = results.drop(columns=["CRPS", "IS"]).groupby([*by], sort=False)
    return pd.DataFrame(columns).join(others.mean(numeric_only=True))


def report(records: list[tuple], skipped: list[str]) -> None:
    names = ["table", "base", "method", "CRPS", "IS", "coverage", "ERT"]
    results = pd.DataFrame(records, columns=names)
    show("All tables", averaged(results[~results["table"].isin(skipped)], "method"))
    each = averaged(results, "method", "table")
    show("The default on each table", each.loc[DEFAULT])
    each = each.filter(regex="CRPS|IS")
    best = each.loc[list(PEERS)].groupby("table", sort=False).min()
    show("The default over the best peer for that table and score", each.loc[DEFAULT] / best)
    show(f"The default over {RESIDUAL_FOREST}", each.loc[DEFAULT] / each.loc[RESIDUAL_FOREST])


def read_tables(source: str, quick: bool = False) -> dict[str, pd.DataFrame]:
    """With `quick`, only the first 400 rows of two tables."""
    if quick:
        return {name: table[:400] for name, table in list(read_tables(source).items())[:2]}
    if source in HALVES:
        return tables_of(source)
    return {file.stem: pd.read_parquet(file) for file in sorted(Path(source).glob("*.parquet"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables")
    parser.add_argument("--skip", nargs="*", default=[], help="tables to leave out of the means")
    parser.add_argument("--splits", type=int, default=len(SEEDS))
    given = parser.parse_args()
    if not (tables := read_tables(given.tables)):
        parser.error(f"{given.tables} holds no Parquet tables.")
    seeds = SEEDS[: given.splits]
    jobs = (delayed(measure)(*named, seed) for named in tables.items() for seed in seeds)
    report([record for part in Parallel(-1)(jobs) for record in part], given.skip)


if __name__ == "__main__":
    main()
