"""The diamonds job from R and from Python: recalibrate the Gamma GLM, then means and intervals.

    python benchmarks/from_r.py

Each language uses a fit of its own on the same rows. Fitting and start-up are not timed.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from timing import best_time, duration, print_table

import quantrecal as qr
import rbridge

BUDGET = 3.0
METHODS = {"default": None, "local, 20%": qr.LocalRecalibrator(fraction=0.2)}
IN_R = f"""
library(quantrecal, lib.loc = ".")
part <- function(name) ggplot2::diamonds[scan(name, quiet = TRUE), ]
train <- part("train")
calibration <- part("calibration")
test <- part("test")
# glm's own iteration diverges on these data, and mgcv's Newton steps do not.
formula <- price ~ carat + cut + color + clarity + depth + table + x + y + z
start <- coef(mgcv::gam(formula, Gamma("log"), train, method = "REML"))
fit <- glm(formula, Gamma("log"), train, start = start)
job <- function(...) predict(recalibrate(fit, calibration, ...), test, interval = "prediction")
best_time <- function(...) {{
  job(...)
  times <- numeric()
  while (length(times) < 2 || sum(times) < {BUDGET}) {{
    times <- c(times, system.time(job(...), gcFirst = FALSE)[["elapsed"]])
  }}
  min(times)
}}
cat(best_time(), best_time("local", fraction = 0.2))
"""


def job(fit: Any, calibration: pd.DataFrame, test: pd.DataFrame, recalibrator: Any) -> None:
    qr.recalibrate(fit, calibration, "price", recalibrator).predict_dist(test).summary()


def seconds_in_r(parts: tuple[pd.DataFrame, ...]) -> list[float]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        for file, rows in zip(("train", "calibration", "test"), parts, strict=True):
            np.savetxt(folder / file, rows.index + 1, fmt="%d")
        (folder / "job.R").write_text(IN_R)
        env = os.environ | {"RETICULATE_PYTHON": sys.executable}
        run = partial(subprocess.check_output, cwd=folder, env=env, text=True)
        package = Path(rbridge.__file__).parent / "rpkg"
        run(["R", "CMD", "INSTALL", "-l", ".", package], stderr=subprocess.STDOUT)
        return [float(seconds) for seconds in run(["Rscript", "job.R"]).split()]


def main() -> None:
    train, calibration, test = parts = qr.datasets.split_diamonds(0)
    fit = qr.datasets.fit_diamonds_glm(train)
    rows = []
    for (name, recalibrator), in_r in zip(METHODS.items(), seconds_in_r(parts), strict=True):
        _, in_python = best_time(partial(job, fit, calibration, test, recalibrator), BUDGET)
        rows.append([name, duration(in_python), duration(in_r), f"{in_r / in_python:.2f}"])
    print_table("Diamonds from R", ["method", "from Python", "from R", "R ÷ Python"], rows)


if __name__ == "__main__":
    main()
