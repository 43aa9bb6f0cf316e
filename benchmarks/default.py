"""Time the default method through `qr.recalibrate`, beside a quantile forest and LightGBM.

    python benchmarks/default.py [FOLDER]

FOLDER holds the Parquet tables of `TABLES`, with the response in column `y`. Without it, every
size is cut from the diamonds.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from quantile_forest import RandomForestQuantileRegressor
from sklearn.linear_model import PoissonRegressor, Ridge, TweedieRegressor
from timing import best_time, duration, in_new_process, print_table

import quantrecal as qr

#: Each table's calibration rows.
TABLES = {"concrete": 400, "california": 3000, "diamonds": 10_000, "protein": 20_000}
NEW_ROWS, PROBS = 100_000, [0.025, 0.5, 0.975]
FIRST_PREDICTION = """
import time, pandas as pd, quantrecal as qr
(ridge, row), start = pd.read_pickle({given!r}), time.perf_counter()
qr.load({file!r}, ridge).predict_interval(row)
print(time.perf_counter() - start)
"""


def split(table, rows):
    """Training and calibration rows, and new ones: the others, repeated with a little noise."""
    table = table.sample(frac=1, random_state=0)
    X, y = pd.get_dummies(table.drop(columns="y"), dtype=float), table["y"].to_numpy(float)
    new = X[2 * rows :].sample(NEW_ROWS, replace=True, random_state=0)
    # No method may gain from rows that come twice.
    measured = new.columns[new.nunique() > 50]
    new[measured] *= np.random.default_rng(0).normal(1, 1e-4, (NEW_ROWS, len(measured)))
    return (X[:rows], y[:rows]), (X[rows : 2 * rows], y[rows : 2 * rows]), new


def beside_peers(name, table, rows, scratch):
    training, (X, y), new = split(table, rows)
    ridge = Ridge().fit(*training)

    def with_prediction(X):
        return np.column_stack([X, ridge.predict(X)])

    def fit_forest(kept_in_a_leaf=1):
        options = {"min_samples_leaf": 5, "max_features": 0.5, "n_jobs": -1, "random_state": 0}
        forest = RandomForestQuantileRegressor(max_samples_leaf=kept_in_a_leaf, **options)
        return forest.fit(with_prediction(X), y - ridge.predict(X))

    def interval_time(forest):
        return best_time(lambda: forest.predict(with_prediction(new), quantiles=PROBS[::2]))[1]

    model, our_fit = best_time(lambda: qr.recalibrate(ridge, X, y), 3)
    forest, forest_fit = best_time(fit_forest, 3)
    boosters = [
        LGBMRegressor(objective="quantile", alpha=prob, verbosity=-1).fit(X, y) for prob in PROBS
    ]
    ours = best_time(lambda: model.predict_interval(new), 2)[1]
    theirs, whole_leaves = interval_time(forest), interval_time(fit_forest(None))
    boosted = best_time(lambda: [booster.predict(new) for booster in boosters])[1]

    row, file = new[:1], scratch / "model.qr"
    one_row = best_time(lambda: model.predict_interval(row), 0.3)[1]
    ridge_row = best_time(lambda: ridge.predict(row), 0.3)[1]
    qr.save(model, file)
    pd.to_pickle((ridge, row), scratch / "given")
    code = FIRST_PREDICTION.format(given=str(scratch / "given"), file=str(file))
    return (
        f"{name}, {rows:,}",
        f"{duration(our_fit)}, {duration(forest_fit)}",
        f"{duration(ours)}, {duration(theirs)}, {duration(boosted)}",
        f"**{theirs / ours:.1f}×**, {whole_leaves / ours:.1f}×",
        f"{duration(one_row)}, {duration(ridge_row)}",
        f"{file.stat().st_size / 1e6:.1f} MB",
        duration(min(in_new_process(code)[0] for _ in range(2))),
    )


def simulated(rows, width, kind):
    """A model that misses a curve and a changing spread, its calibration rows, and new rows."""
    rng, size = np.random.default_rng(0), 2 * rows + 10_000
    X = pd.DataFrame(rng.normal(size=(size, width))).add_prefix("x")
    if kind == "categorical":
        X = X[["x0", "x1"]].join(pd.get_dummies(X.iloc[:, 2:].round().astype(str), dtype=float))
    signal = 0.5 * X["x0"] + np.sin(2 * X["x1"]) / 2
    model, y = Ridge(), signal + rng.normal(0, np.exp(X["x0"] / 3)) / 2
    if kind == "counts":
        model, y = PoissonRegressor(), rng.negative_binomial(3, 3 / (3 + np.exp(1 + signal)))
    if kind == "Tweedie":
        model, y = TweedieRegressor(power=1.5), rng.gamma(2 * rng.poisson(np.exp(signal - 1)), 50)
    y = np.asarray(y, float)
    model.fit(X[:rows], y[:rows])
    return model, (X[rows : 2 * rows], y[rows : 2 * rows]), (X[2 * rows :], y[2 * rows :])


def each_call(rows, width, kind):
    base, calibration, (new, y) = simulated(rows, width, kind)
    model, fit = best_time(lambda: qr.recalibrate(base, *calibration))
    dist = model.predict_dist(new)
    calls = [
        lambda: model.predict_interval(new),
        lambda: model.predict(new),
        lambda: model.predict_dist(new).sample(100, rng=0),
        lambda: qr.crps(y, dist),
        lambda: model.predict_total(new).interval(),
    ]
    times = [best_time(call, 0.3)[1] for call in calls]
    return f"{kind}, {rows:,} × {new.shape[1]}", *map(duration, [fit, *times])


def main(folder=None):
    diamonds = qr.datasets.load_diamonds().rename(columns={"price": "y", "y": "width"})
    header = ["table, calibration rows", "fit: ours, forest"]
    header += [
        "100,000 intervals: ours, forest, LightGBMs",
        "over the forest, and with whole leaves",
    ]
    header += ["one row: ours, ridge", "file", "load and first row"]
    cases = [
        (name, pd.read_parquet(Path(folder, f"{name}.parquet")), rows)
        if folder
        else ("diamonds", diamonds, rows)
        for name, rows in TABLES.items()
    ]
    with tempfile.TemporaryDirectory() as scratch:
        results = (beside_peers(*case, Path(scratch)) for case in cases)
        print_table("The default beside its peers", header, results)

    shapes = [(200, 4, "numeric"), (100_000, 10, "numeric"), (3000, 200, "numeric")]
    shapes += [(3000, 10, kind) for kind in ("categorical", "counts", "Tweedie")]
    header = ["calibration", "fit", "interval", "mean", "100 draws", "CRPS", "total"]
    print_table("Each call, on 10,000 new rows", header, (each_call(*shape) for shape in shapes))


if __name__ == "__main__":
    main(*sys.argv[1:])
