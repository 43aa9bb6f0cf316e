"""Forecasts for new groups, by the default beside the global and local methods, as Markdown.

    python benchmarks/groups.py FOLDER

FOLDER holds Parquet tables with the response in column `y` and a label in column `group`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from methods import BASES, PROBS, score
from quality import show
from sklearn.preprocessing import StandardScaler

import quantrecal as qr

LOCAL = "local at 10%"
#: Each method, whether it is given the groups, and whether its calibration rows are shuffled.
METHODS = {
    "global": (qr.GlobalRecalibrator(), False, False),
    LOCAL: (qr.LocalRecalibrator(fraction=0.1), False, False),
    "default, given `groups=`": (qr.AutoRecalibrator(), True, False),
    "default, told nothing": (qr.AutoRecalibrator(), False, False),
    "default, told nothing, rows shuffled": (qr.AutoRecalibrator(), False, True),
}


def measure(file: Path, seed: int, methods: dict = METHODS) -> Iterator[tuple]:
    """Each base's and method's scores on new groups, as ratios to the base's own."""
    table, rng = pd.read_parquet(file), np.random.default_rng(seed)
    groups = pd.factorize(table["group"])[0]
    places = rng.permutation(groups.max() + 1)[groups] / (groups.max() + 1)
    train, known, new = (np.flatnonzero(np.digitize(places, [0.4, 0.7]) == j) for j in range(3))
    X = pd.get_dummies(table.drop(columns=["y", "group"])).to_numpy(float)
    X, y = StandardScaler().fit(X[train]).transform(X), table["y"].to_numpy(float)
    shuffled = rng.permutation(known)
    for name, make in BASES.items():
        mean = make().fit(X[train], y[train]).predict(X)
        base = qr.Normal(mean=mean, sd=np.sqrt(np.mean((y - mean)[known] ** 2)))
        own = score(y[new], base[new].quantiles(PROBS))
        for method, (recalibrator, is_told, is_shuffled) in methods.items():
            rows = shuffled if is_shuffled else known
            recalibrator.fit(base[rows], y[rows], X[rows], groups=groups[rows] if is_told else None)
            found = score(y[new], recalibrator.predict_dist(base[new], X[new]).quantiles(PROBS))
            yield method, file.stem, name, *found / [*own[:2], 1]


def report(records: list[tuple]) -> None:
    results = pd.DataFrame(records, columns=["method", "table", "base", "CRPS", "IS", "coverage"])
    results[["CRPS", "IS"]] = np.log(results[["CRPS", "IS"]])

    def average(column: str, by: str) -> pd.DataFrame:
        return results.pivot_table(column, "method", by, sort=False)

    ratios = pd.DataFrame(
        {
            f"{base}: {column}": np.exp(average(column, "base")[base])
            for base in BASES
            for column in ("CRPS", "IS")
        }
    )
    coverage = average("coverage", "table")
    overall = {"coverage": coverage.mean(axis=1), "worst table": coverage.min(axis=1)}
    show("All tables", ratios.assign(**overall))
    show("Over the local method's", ratios / ratios.loc[LOCAL])
    show("Coverage on each table", coverage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    if not (files := sorted(given.folder.glob("*.parquet"))):
        parser.error(f"{given.folder} holds no Parquet tables.")
    report([row for file in files for seed in range(given.seeds) for row in measure(file, seed)])


if __name__ == "__main__":
    main()
