"""How often 90% intervals hold a total.

    python benchmarks/totals.py [electricity.parquet] [--methods default local global] [--jobs 2]

Each simulated case is calibrated several times, and each fit forecasts many new totals. The file
holds hourly demand `y` with its day `time` and its features. Its first 40% of days train a model,
the next 30% calibrate it, and the rest test it.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lightgbm import LGBMRegressor
from scipy import signal, stats
from sklearn.linear_model import LinearRegression

import quantrecal as qr

Rng = np.random.Generator
LEVEL = 0.9
FITS = 4
TOTALS_A_FIT = 400
#: The rows in a total: a day's hours, or a group's members.
SIZE = 24
CALIBRATION_TOTALS = 100
REGIONS = 4
BASES = {"linear": LinearRegression, "boosted": partial(LGBMRegressor, n_jobs=1, verbose=-1)}
METHODS = {
    "default": qr.AutoRecalibrator(n_jobs=1),
    "local": qr.LocalRecalibrator(n_jobs=1),
    "global": qr.GlobalRecalibrator(),
}


def autoregressive(totals: int, rng: Rng) -> np.ndarray:
    return signal.lfilter([0.6], [1, -0.8], rng.normal(size=totals * SIZE))


def grouped(totals: int, rng: Rng) -> np.ndarray:
    shared = rng.normal(size=totals).repeat(SIZE)
    return np.sqrt(0.3) * shared + np.sqrt(0.7) * rng.normal(size=totals * SIZE)


def independent(totals: int, rng: Rng) -> np.ndarray:
    return rng.normal(size=totals * SIZE)


def cancelling(totals: int, rng: Rng) -> np.ndarray:
    return signal.lfilter([1, -0.7], [1], rng.normal(size=totals * SIZE))


#: Each case's normal errors, its labels, and whether y is a count.
CASES: dict[str, tuple[Callable[[int, Rng], np.ndarray], dict[str, str], bool]] = {
    "AR(0.8) errors": (autoregressive, {"time": "hour"}, False),
    "AR(0.8) errors, not declared": (autoregressive, {}, False),
    "a new group": (grouped, {"groups": "unit"}, False),
    "a new group's counts": (grouped, {"groups": "unit"}, True),
    "independent rows in time": (independent, {"time": "hour"}, False),
    "errors that cancel": (cancelling, {"time": "hour"}, False),
    "a new group, not declared": (grouped, {}, False),
    "a region's shops on one day": (grouped, {"groups": "shop", "time": "day"}, False),
}


def table(errors: np.ndarray, counts: bool, rng: Rng) -> pd.DataFrame:
    x, hour = rng.uniform(-1, 1, len(errors)), np.arange(len(errors))
    y = x + np.sin(3 * x) + errors
    if counts:
        y = stats.poisson.ppf(stats.norm.cdf(errors), np.exp(x - 1))
    labels = {"hour": hour, "unit": hour // SIZE}
    # As a panel, each total is one region's shops on one day.
    labels["day"], labels["shop"] = np.divmod(hour, REGIONS * SIZE)
    return pd.DataFrame({"x": x, "y": y, **labels})


def coverage(total: qr.Distribution, observed: np.ndarray) -> float:
    """A count at an end of its interval is inside only in part, so that 90% is the ideal."""
    return float(np.mean(abs(qr.pit(observed, total) - 0.5) < LEVEL / 2))


def both_ways(model: Any, rows: pd.DataFrame, by: str) -> dict[str, float]:
    observed = rows.groupby(by)["y"].sum().to_numpy()
    draws = pd.DataFrame(model.predict_dist(rows).sample(400, rng=0))
    summed = qr.Empirical(draws.groupby(rows[by].to_numpy()).sum().to_numpy())
    return {
        "predict_total": coverage(model.predict_total(rows, by=by), observed),
        "summing sample()": coverage(summed, observed),
    }


def updated_daily(model: Any, rows: pd.DataFrame) -> dict[str, float]:
    days = []
    for _, day in rows.groupby("time"):
        days.append(both_ways(model, day, "time"))
        model.update(day, "y")
    return pd.DataFrame(days).mean().to_dict()


def simulated(case: str, method: str, seed: int) -> list[dict[str, Any]]:
    errors, labels, counts = CASES[case]
    rng = np.random.default_rng(seed)
    rows = table(errors(CALIBRATION_TOTALS + TOTALS_A_FIT, rng), counts, rng)
    past, new = rows[: CALIBRATION_TOTALS * SIZE], rows[CALIBRATION_TOTALS * SIZE :]
    base = (lambda X: qr.Poisson(mean=np.exp(X["x"] - 1))) if counts else (lambda X: X["x"])
    model = qr.recalibrate(base, past, "y", METHODS[method], **labels)
    return [{"case": case, "method": method} | both_ways(model, new, "unit")]


def electricity(path: str, base: str, method: str) -> list[dict[str, Any]]:
    rows = pd.read_parquet(path)
    share = (rows["time"].rank(method="dense") - 1) / rows["time"].nunique()
    train, past, new = rows[share < 0.4], rows[share.between(0.4, 0.7, "left")], rows[share >= 0.7]
    fit = BASES[base]().fit(train.drop(columns=["y", "time"]), train["y"])
    model = qr.recalibrate(fit, past, "y", METHODS[method], time="time")
    case = f"electricity, {base}"
    return [
        {"case": case, "method": method} | both_ways(model, new, "time"),
        {"case": f"{case}, updated daily", "method": method} | updated_daily(model, new),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    arguments = parser.parse_args()
    methods = arguments.methods
    jobs = [delayed(electricity)(*each) for each in product(arguments.files, BASES, methods)]
    jobs += [delayed(simulated)(*each) for each in product(CASES, methods, range(FITS))]
    results = pd.DataFrame(chain.from_iterable(Parallel(arguments.jobs)(jobs)))
    print(results.groupby(["case", "method"], sort=False).mean().round(3).to_string())
