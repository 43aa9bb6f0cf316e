import os
import subprocess
import sys
from pathlib import Path

import pytest

import rbridge

PACKAGE = Path(rbridge.__file__).parent / "rpkg"
ROWS = """
simulate_rows <- function(n) {
  rows <- data.frame(
    x = runif(n, 1, 5), z = rnorm(n), w = runif(n, 0.5, 3), size = sample(3:12, n, TRUE),
    group = factor(sample(c("b", "a", "c"), n, TRUE), c("b", "a", "c")),
    grade = ordered(sample(c("low", "mid", "high"), n, TRUE), c("low", "mid", "high"))
  )
  within(rows, {
    y <- 2 * x + as.integer(group) + rnorm(n, sd = x / 2)
    amount <- rgamma(n, shape = 5, scale = exp(x / 3) / 5)
    count <- rnbinom(n, mu = w * exp(x / 3), size = 3)
    wins <- rbinom(n, size, plogis(x - 3))
    loss <- rgamma(n, shape = 2 * rpois(n, x / 2))
  })
}
set.seed(1)
train <- simulate_rows(300)
new <- simulate_rows(200)
"""


@pytest.fixture
def r():
    """Runs R code in a workspace that holds the frames `train` and `new`."""
    from rpy2 import robjects

    robjects.r(ROWS)
    # The brackets make an assignment return its value.
    yield lambda code: robjects.r(f"({{{code}}})")
    robjects.r("rm(list = ls())")


@pytest.fixture
def frame(r):
    """Evaluates R code to a pandas frame."""
    return lambda code: rbridge.frames.to_pandas(r(code))


@pytest.fixture(scope="session")
def rscript(tmp_path_factory):
    """Runs R code with the R package installed, in a process of its own.

    reticulate inside rpy2 hangs at exit.
    """
    library = tmp_path_factory.mktemp("library")
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, PACKAGE], check=True, capture_output=True)
    env = os.environ | {"R_LIBS": str(library), "RETICULATE_PYTHON": sys.executable}

    def run(code, folder):
        (folder / "script.R").write_text(f"options(warn = 2)\n{code}", encoding="utf-8")
        command = ["Rscript", "script.R"]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
