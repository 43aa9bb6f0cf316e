"""Totals, squared error and deviance of amounts and counts, before and after recalibration.

    python benchmarks/amounts.py FOLDER

FOLDER holds the Parquet tables that `TABLES` names, with the response in column `y`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_squared_error, mean_tweedie_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import print_table

import quantrecal as qr

SEEDS, MOST_ROWS = (0, 1, 2), 30_000
#: Each table's Tweedie power, for its models and its deviance: 1 is Poisson, and 2 is Gamma.
TABLES = {"car_claim_count": 1, "auto_claim_amount": 2, "nmes_visits": 1, "rain_innsbruck": 1.5}


def models(power: float) -> dict:
    objective = {1: "poisson", 2: "gamma"}.get(power, "tweedie")
    glm = TweedieRegressor(power=power, link="log", alpha=0.01, max_iter=1000)
    booster = LGBMRegressor(
        objective=objective, num_leaves=8, learning_rate=0.05, n_jobs=1, verbosity=-1
    )
    return {"GLM": make_pipeline(StandardScaler(), glm), "LightGBM": booster}


def measure(table: pd.DataFrame, power: float, seed: int) -> Iterator[tuple]:
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))[:MOST_ROWS]]
    cuts = [int(0.5 * len(table)), int(0.8 * len(table))]
    X_train, X, X_test = np.split(pd.get_dummies(table.drop(columns="y")).to_numpy(float), cuts)
    y_train, y, y_test = np.split(table["y"].to_numpy(float), cuts)
    for name, model in models(power).items():
        model.fit(X_train, y_train)
        recalibrated = qr.recalibrate(model, X, y)
        before, after = model.predict(X_test), recalibrated.predict(X_test)
        yield (
            name,
            *(each.predict(X).sum() / y.sum() for each in (model, recalibrated)),
            *(each.sum() / y_test.sum() for each in (before, after)),
            mean_squared_error(y_test, after) / mean_squared_error(y_test, before),
            mean_tweedie_deviance(y_test, after, power=power)
            / mean_tweedie_deviance(y_test, before, power=power),
        )


def table_rows(folder: Path) -> Iterator[tuple]:
    for name, power in TABLES.items():
        table = pd.read_parquet(folder / f"{name}.parquet")
        results = pd.DataFrame(row for seed in SEEDS for row in measure(table, power, seed))
        for model, *means in results.groupby(0).mean().itertuples():
            yield name, model, *(f"{mean:.3f}" for mean in means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    totals = [
        f"{rows} total: {when}" for rows in ("calibration", "test") for when in ("before", "after")
    ]
    header = ["table", "model", *totals, "squared error", "deviance"]
    print_table("Amounts and counts", header, table_rows(parser.parse_args().folder))


if __name__ == "__main__":
    main()
