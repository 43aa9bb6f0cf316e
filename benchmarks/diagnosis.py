"""How often `diagnose` condemns a right forecast, and how often it finds and names a fault.

python benchmarks/diagnosis.py [--runs 200] [--only TEXT]
python benchmarks/diagnosis.py --time
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import quantrecal as qr

Rng = np.random.Generator


def draw(rng: Rng, rows: int, width: int = 6) -> tuple[pd.DataFrame, Any]:
    """Features, and a mean that depends on two of them."""
    X = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    return X, (X["x0"] + np.sin(2 * X["x1"])).to_numpy()


def normal(rng: Rng, errors: Callable[..., Any], rows: int = 1500, weighted: bool = False) -> Any:
    """A standard normal forecast of `errors(X, noise)`."""
    X, mean = draw(rng, rows)
    y = mean + errors(X, rng.normal(size=rows))
    weights = rng.exponential(size=rows) if weighted else None
    return qr.diagnose(qr.Normal(mean=mean, sd=1), X, y, sample_weight=weights)


def counts(rng: Rng) -> Any:
    X, mean = draw(rng, 1500)
    rate = 0.5 * np.exp(mean / 2)
    return qr.diagnose(qr.Poisson(mean=rate), X, rng.poisson(rate))


def recalibrated(
    rng: Rng, recalibrator: Any, errors: Callable[..., Any], calibration_rows: int, test_rows: int
) -> Any:
    """A base that is biased and too narrow by the same amount everywhere, then recalibrated."""

    def rows(count: int) -> tuple[Any, Any, Any]:
        X, mean = draw(rng, count)
        return qr.Normal(mean=mean - 0.4, sd=0.6), X, mean + errors(X, rng.normal(size=count))

    base, X, y = rows(calibration_rows)
    recalibrator.fit(base, y, X)
    base, X, y = rows(test_rows)
    return qr.diagnose(recalibrator.predict_dist(base, X), X, y)


def right(X: Any, noise: Any) -> Any:
    return noise


def split_sd(X: Any, noise: Any) -> Any:
    return noise * np.where(X["x0"] > 0, 1.25, 0.78)


def corner(X: Any, noise: Any) -> Any:
    return noise + 1.0 * ((X["x2"] > 0.5) & (X["x3"] > 0.5))


#: Each case's simulation, and the feature that a finding must name, if there is a fault.
CASES: dict[str, tuple[Callable[[Rng], Any], str | None]] = {
    "right, 1,500 rows": (partial(normal, errors=right), None),
    "right, 100 rows": (partial(normal, errors=right, rows=100), None),
    "right, weighted": (partial(normal, errors=right, weighted=True), None),
    "right, Poisson": (counts, None),
    "sd 1.25 and 0.78 on halves of x0": (partial(normal, errors=split_sd), "x0"),
    "the same, recalibrated globally on 100 rows": (
        partial(
            recalibrated,
            recalibrator=qr.GlobalRecalibrator(),
            errors=split_sd,
            calibration_rows=100,
            test_rows=1500,
        ),
        "x0",
    ),
    "bias of 1 sd in a corner": (partial(normal, errors=corner), "x2"),
} | {
    f"{name}, {n} calibration and {m:,} test rows": (
        partial(recalibrated, recalibrator=method, errors=right, calibration_rows=n, test_rows=m),
        None,
    )
    for name, method in {
        "global": qr.GlobalRecalibrator(),
        "local": qr.LocalRecalibrator(),
        "local 10%": qr.LocalRecalibrator(fraction=0.1),
        "auto": qr.AutoRecalibrator(),
    }.items()
    for n, m in [(100, 1500), (500, 10_000)]
}


def alarm_rate(case: str, runs: int) -> float:
    """The share of runs that end in "not calibrated", with the faulty feature named if any."""
    simulate, feature = CASES[case]
    found = (simulate(np.random.default_rng(seed)).findings["where"] for seed in range(runs))
    return float(np.mean([where.str.contains(feature or "").any() for where in found]))


def time_large_table() -> None:
    rng = np.random.default_rng(0)
    X, mean = draw(rng, 100_000, 20)
    y = mean + split_sd(X, rng.normal(size=len(X)))
    start = time.perf_counter()
    diagnosis = qr.diagnose(qr.Normal(mean=mean, sd=1), X, y)
    print(f"100,000 rows × 20 features: {time.perf_counter() - start:.2f} s")
    print(f"report: {len(diagnosis.to_html().encode()) / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--time", action="store_true", help="time one large table instead")
    options = parser.parse_args()
    if options.time:
        time_large_table()
    else:
        for case in (case for case in CASES if options.only in case):
            print(f"{case:55} {alarm_rate(case, options.runs):6.1%}", flush=True)
