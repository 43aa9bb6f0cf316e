"""Forecasts several steps ahead, beside statsforecast's conformal intervals, as Markdown.

    python benchmarks/panels.py [FOLDER] [--parts tables updated r large] [--quick]

FOLDER holds cross-validation tables in Parquet, with `unique_id`, `ds`, `cutoff` and `y`, the
forecasts `ets` (a normal with sd `ets_sd`) and `theta`, and `scale`, by which losses are divided.
Every score is over that of ETS's own intervals.

`tables` calibrates on all windows but the last and forecasts that, with an ablation of the
stream's parts. `r` does the same through the R package, which must be installed. `updated`
calibrates up to the middle cutoff, and backtests the later windows. `large` times a panel of 5,000
series and needs no folder. `--quick` runs all but `r` on small simulated panels.
"""

import argparse
import io
import resource
import subprocess
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from markdown_table import show
from statsforecast.models import _add_conformal_distribution_intervals as add_conformal
from stream_cases import walks
from stream_parts import PARTS, without

import quantrecal as qr
from quantrecal.models.recalibrators import Recalibrators

#: The ends of the 95% interval, then the levels of the CRPS.
PROBS = np.r_[0.025, 0.975, np.arange(1, 20) / 20]
BASES = {"ets": lambda rows: qr.Normal(mean=rows["ets"], sd=rows["ets_sd"]), "theta": "theta"}
LABELS = {"time": "ds", "groups": "unique_id"}
DEFAULT = "**quantrecal, default**"


def score(rows, quantiles):
    """The CRPS and the 95% interval score over ETS's own, and the coverage."""

    def losses(quantiles):
        errors = (rows["y"].to_numpy()[:, None] - quantiles) / rows["scale"].to_numpy()[:, None]
        pinball = (errors * (PROBS - (errors < 0))).mean(axis=0)
        return np.array([pinball[2:].mean(), pinball[:2].mean()])

    crps, interval = losses(quantiles) / losses(BASES["ets"](rows).quantiles(PROBS))
    coverage = rows["y"].between(quantiles[:, 0], quantiles[:, 1]).mean()
    return {"CRPS": crps, "IS": interval, "coverage": coverage}


def conformal(past, new, base):
    """statsforecast's own intervals, from each series' absolute errors by window and step."""
    levels, found = [*range(10, 100, 10), 95], np.empty((len(new), len(PROBS)))
    names = [f"{'lo' if p < 0.5 else 'hi'}-{round(200 * abs(p - 0.5))}" for p in PROBS]
    past = past.assign(step=past["ds"] - past["cutoff"], error=abs(past["y"] - past[base]))
    errors = past.pivot_table("error", ["unique_id", "cutoff"], "step").dropna()
    for series, places in new.groupby("unique_id").indices.items():
        rows, own = new.iloc[places], errors.loc[series] if series in errors.index else errors
        forecast = {"mean": rows[base].to_numpy()}
        ends = add_conformal(forecast, own[rows["ds"] - rows["cutoff"]].to_numpy(), levels)
        found[places] = np.column_stack([ends.get(name, ends["mean"]) for name in names])
    return found


def calibrate(past, base, method=None):
    return qr.recalibrate(BASES[base], past.drop(columns="scale"), "y", method, **LABELS)


def last_window(table):
    is_last = table["cutoff"] == table["cutoff"].max()
    return table[~is_last], table[is_last]


def on_tables(table, base):
    past, new = last_window(table)
    yield "statsforecast's conformal intervals", new, conformal(past, new, base)
    model = calibrate(past, base, qr.GlobalRecalibrator())
    yield "quantrecal, global", new, model.predict_dist(new).quantiles(PROBS)
    model = calibrate(past, base)
    yield DEFAULT, new, model.predict_dist(new).quantiles(PROBS)
    for part in PARTS:
        recalibrators = Recalibrators({"all": without(part, model.recalibrator)})
        forecast = replace(model, recalibrators=recalibrators).predict_dist(new)
        yield f"without {part}", new, forecast.quantiles(PROBS)


def updated(table, base):
    middle = np.quantile(table["cutoff"].unique(), 0.5, method="higher")
    later = table[table["ds"] > middle]
    forecast = calibrate(table[table["ds"] <= middle], base).backtest(later, "y")
    is_scored = (later["cutoff"] >= middle).to_numpy()
    yield "quantrecal, updated", later[is_scored], forecast.quantiles(PROBS)[is_scored]


def from_r(table, base):
    past, new = last_window(table)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.csv") for name in ("past", "new", "quantiles")]
        past.drop(columns="scale").to_csv(files[0], index=False)
        new.to_csv(files[1], index=False)
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, base, *files, *map(str, PROBS)], check=True)
        yield "quantrecal, from R", new, pd.read_csv(files[2]).to_numpy()


def report(results):
    groups = results.groupby(["method", "base"], sort=False)
    means = groups[["CRPS", "IS"]].agg(lambda ratios: np.exp(np.log(ratios).mean()))
    means = means.assign(coverage=groups["coverage"].mean(), worst=groups["CRPS"].max())
    means = means.rename(columns={"worst": "worst CRPS"})
    by_base = [means.xs(base, level="base").add_prefix(f"{base}: ") for base in BASES]
    show("Several steps ahead", pd.concat(by_base, axis=1))


def simulated_table():
    table = walks(np.random.default_rng(0), 30, 6, 6, 6)
    # ETS's intervals are too narrow by a third.
    forecasts = {"ets": table["yhat"], "ets_sd": table["sd"] / 1.5, "theta": table["yhat"]}
    return table[["unique_id", "ds", "cutoff", "y"]].assign(**forecasts, scale=1.0)


def large_panel(series):
    """Daily counts, in three windows of 28 steps and a fourth to forecast."""
    rng = np.random.default_rng(0)
    window, ids, step = np.indices((4, series, 28)).reshape(3, -1)
    rate = rng.lognormal(0.5, 1.2, series)[ids] * (1 + 0.3 * np.sin(step))
    table = pd.DataFrame({"unique_id": ids, "cutoff": 28 * window, "ds": 28 * window + step + 1})
    table["yhat"] = rate * rng.lognormal(0, 0.2, (4, series))[window, ids]
    table["y"] = rng.poisson(rate * rng.gamma(4, 1 / 4, len(rate)))
    return last_window(table)


def costs(series):
    """Seconds, and the file and the process's peak memory in MB."""
    (past, new), found = large_panel(series), {}

    def timed(name, job):
        start = time.perf_counter()
        result = job()
        found[name] = time.perf_counter() - start
        return result

    timed("LightGBM", lambda: LGBMRegressor(verbosity=-1).fit(past.drop(columns="y"), past["y"]))
    model = timed("fit", lambda: qr.recalibrate("yhat", past, "y", **LABELS))
    with io.BytesIO() as file:
        qr.save(model, file)
        megabytes = file.tell() / 1e6
    timed("intervals", lambda: model.predict_interval(new))
    timed("update", lambda: model.update(new, "y"))
    row = new[:1].assign(cutoff=new["ds"].max(), ds=new["ds"].max() + 1)
    timed("update of one row", lambda: model.update(row, "y"))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return found | {"file": megabytes, "memory": memory}


def print_large(series):
    costs(20)  # This compiles the kernels, or loads them.
    table = pd.DataFrame({count: costs(count) for count in (series // 10, series)}).T
    show("A panel of counts, in seconds and MB", table.rename_axis("series"))
    in_fits = table[["fit", "intervals", "update"]].div(table["LightGBM"], axis=0)
    show("In fits of LightGBM", in_fits.rename_axis("series"))


def main():
    runs = {"tables": on_tables, "updated": updated, "r": from_r}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--parts", nargs="+", choices=[*runs, "large"])
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    parts = given.parts or [part for part in (*runs, "large") if not (given.quick and part == "r")]
    files = sorted(given.folder.glob("*.parquet")) if given.folder else []
    tables = [simulated_table()] if given.quick else map(pd.read_parquet, files)
    results = [
        {"method": method, "base": base, **score(rows, quantiles)}
        for table, base, part in product(tables, BASES, [part for part in runs if part in parts])
        for method, rows, quantiles in runs[part](table, base)
    ]
    if results:
        report(pd.DataFrame(results))
    if "large" in parts:
        print_large(100 if given.quick else 5000)


if __name__ == "__main__":
    main()
