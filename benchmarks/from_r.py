"""The same calls from R and from Python. `from_r.R` holds R's side of each.

    python benchmarks/from_r.py [--cpu] [JOB ...]

Each language uses a fit of its own on the same rows. Fitting and start-up are not timed.
`--cpu` counts processor time, for a machine that is busy.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from timing import best_time, duration, print_table

import quantrecal as qr
import rbridge

BUDGET = 3.0
TITLES = {
    "default": "diamonds, default",
    "local": "diamonds, local at 20%",
    "row": "100 intervals, one stone a call",
    "update": "100 updates of one row",
    "backtest": "a backtest of 1,000 rows",
    "mixed": "a mixed model, local at 20%",
}


def simulate_rows() -> pd.DataFrame:
    """6,000 days in units of 10. The first 2,000 train, and the next 3,000 calibrate."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"day": np.arange(6000), "x": rng.uniform(1, 5, 6000)})
    rows["unit"] = rows["day"] // 10
    rows["y"] = rng.normal(2 * rows["x"], rows["x"]) + rng.normal(size=600)[rows["unit"]]
    return rows


def in_r(
    names: list[str], folder: Path, stones: tuple[pd.DataFrame, ...], rows: pd.DataFrame, cpu: bool
) -> list[float]:
    """The seconds of each job."""
    for file, part in zip(("train", "calibration", "test"), stones, strict=True):
        np.savetxt(folder / file, part.index + 1, fmt="%d")
    rows.to_csv(folder / "rows.csv", index=False)
    env = os.environ | {"RETICULATE_PYTHON": sys.executable}
    run = partial(subprocess.check_output, cwd=folder, env=env, text=True)
    package = Path(rbridge.__file__).parent / "rpkg"
    run(["R", "CMD", "INSTALL", "-l", ".", package], stderr=subprocess.STDOUT)
    script = Path(__file__).resolve().with_suffix(".R")
    output = run(["Rscript", script, "cpu" if cpu else "wall", str(BUDGET), *names])
    return [float(seconds) for seconds in output.split()]


def python_job(
    name: str, stones: tuple[pd.DataFrame, ...], rows: pd.DataFrame
) -> Callable[[], object]:
    train, calibration, test = stones
    past, later = rows[2000:5000], rows[5000:]
    local = qr.LocalRecalibrator(fraction=0.2)
    if name == "mixed":
        mixed = smf.mixedlm("y ~ x", rows[:2000], groups="unit").fit(method="powell")
        fitting = partial(qr.recalibrate, mixed, past, "y", local, groups="unit")
        return lambda: fitting().predict_dist(later).summary()
    if name in ("update", "backtest"):
        model = qr.recalibrate(smf.ols("y ~ x", rows[:2000]).fit(), past, "y", time="day")
        if name == "backtest":
            return lambda: model.backtest(later, "y").summary()
        days = [later[day : day + 1] for day in range(100)]
        return lambda: reduce(lambda model, day: model.update(day, "y"), days, copy(model))
    fit = qr.datasets.fit_diamonds_glm(train)
    if name == "row":
        model, stone = qr.recalibrate(fit, calibration, "price"), test[:1]
        return lambda: [model.predict_dist(stone).summary() for _ in range(100)]
    method = local if name == "local" else None
    return lambda: qr.recalibrate(fit, calibration, "price", method).predict_dist(test).summary()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(TITLES)}")
    arguments = parser.parse_args()
    names = arguments.jobs or list(TITLES)
    clock = time.process_time if arguments.cpu else time.perf_counter
    stones, rows = qr.datasets.split_diamonds(0), simulate_rows()
    with TemporaryDirectory() as folder:
        seconds = in_r(names, Path(folder), stones, rows, arguments.cpu)
    table = []
    for name, r in zip(names, seconds, strict=True):
        _, python = best_time(python_job(name, stones, rows), BUDGET, clock)
        table.append([TITLES[name], duration(python), duration(r), f"{r / python:.2f}"])
    print_table("From R", ["job", "from Python", "from R", "R ÷ Python"], table)


if __name__ == "__main__":
    main()
