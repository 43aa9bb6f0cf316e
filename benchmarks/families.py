"""What inferring a point prediction's bounds and family gains: python benchmarks/families.py HALF

HALF is `design` or `check`, for a half of `tables.py`. Each table's response, and two more of its
columns that are never negative, are predicted by a linear and a boosted model. Their forecasts are
recalibrated globally on 50 and on 400 rows. A figure is the change in the score when an inference
is switched off, in percent, with its standard error over the tables.
"""

import sys
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from markdown_table import show
from methods import BASES, PROBS, Split, score
from tables import tables_of

import quantrecal as qr

ROWS = (50, 400)
SETTINGS = {
    "default": {},
    "no family": {"family": "normal"},
    "no family or bounds": {"family": "normal", "bounds": None},
}


def with_each_response(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    yield table
    numbers = table.drop(columns="y").select_dtypes("number")
    for name in numbers.columns[(numbers.min() >= 0) & (numbers.nunique() >= 4)][:2]:
        yield table.rename(columns={"y": "y_first", name: "y"})


def measure(table: pd.DataFrame) -> Iterator[tuple]:
    split = Split(table, seed=0)
    for make in BASES.values():
        base = make().fit(split.X_train, split.y_train)
        known, new = base.predict(split.X)[:, None], base.predict(split.X_test)[:, None]
        for rows, (setting, keywords) in product(ROWS, SETTINGS.items()):
            method = qr.GlobalRecalibrator()
            model = qr.recalibrate(np.ravel, known[:rows], split.y[:rows], method, **keywords)
            yield setting, *score(split.y_test, model.predict_dist(new).quantiles(PROBS))[:2]


def main(half: str) -> None:
    records = [
        (name, *record)
        for name, table in tables_of(half).items()
        for each in with_each_response(table)
        for record in measure(each)
    ]
    scores = pd.DataFrame(records, columns=["table", "setting", "CRPS", "IS"])
    # A column that the model predicts without error has no score to compare.
    logs = np.log(scores.set_index(["setting", "table"]).clip(lower=1e-9))
    by_table = logs.groupby(["setting", "table"]).mean()
    changes = 100 * by_table.drop("default").sub(by_table.loc["default"], level="table")
    summary = changes.groupby("setting").agg(["mean", "sem"])
    show("Percent lost", summary.set_axis(summary.columns.map(" ".join), axis=1))


if __name__ == "__main__":
    main(sys.argv[1])
