"""Simulated streams, and what updates cost. streams.py runs these."""

import io
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import psutil
from joblib import Parallel, delayed
from timing import duration, print_table

import quantrecal as qr
from quantrecal.checks import Array

BASE = qr.Normal(mean=0, sd=1)
#: Each case of a change is repeated this often, on this many calibration rows.
CHANGES, KNOWN = 100, 400
CHANGED = {"the level jumps by 3 sd": (3, 1), "the spread doubles": (0, 2)}
TIMED_ROWS, TIMED_UPDATES = 5000, 200


def backtest(y: Array, known: int, method: Any = None, **labels: Array) -> qr.Distribution:
    """The forecasts of the rows after the first `known`, by default by the global method."""
    labels.setdefault("time", np.arange(len(y)))
    past = {name: values[:known] for name, values in labels.items()}
    later = {name: values[known:] for name, values in labels.items()}
    fitted = (method or qr.GlobalRecalibrator()).fit(BASE, y[:known], **past)
    return fitted.backtest(BASE, y[known:], **later)


def covers(dist: qr.Distribution, y: Array) -> Array:
    lower, upper = dist.interval(0.95)
    return (lower <= y) & (y <= upper)


def percents(shares: Any) -> str:
    return ", ".join(f"{share:.1%}" for share in shares)


def change(name: str) -> tuple[str, str]:
    """The noise is known, so each interval's chance of holding its outcome is exact."""
    shift, stretch = CHANGED[name]
    truth, chances = qr.Normal(mean=shift, sd=stretch).broadcast(30), []
    for seed in range(CHANGES):
        y = np.random.default_rng(seed).normal(size=KNOWN + 30)
        y[KNOWN:] = shift + stretch * y[KNOWN:]
        lower, upper = backtest(y, KNOWN).interval(0.95)
        chances.append(truth.cdf(upper) - truth.cdf(lower))
    return name, f"coverage at times 10, 20 and 30: {percents(np.mean(chances, 0)[9::10])}"


def right_model(name: str, method: Any) -> tuple[str, str]:
    y = np.random.default_rng(0).normal(size=(5, 4000))
    ours = [qr.interval_score(each[2000:], backtest(each, 2000, method)) for each in y]
    ideal = qr.interval_score(y[:, 2000:].ravel(), BASE.broadcast(np.size(ours)))
    return (
        f"a right model, {name} method",
        f"the IS is {np.mean(ours) / ideal.mean() - 1:.1%} worse",
    )


def horizons() -> tuple[str, str]:
    """A random walk, forecast by its last value with the one-step sd at every horizon."""
    walk = np.random.default_rng(0).normal(size=3012).cumsum()
    when, ahead = np.repeat(np.arange(12, 3012), 12), np.tile(np.arange(1, 13), 3000)
    y = walk[when] - walk[when - ahead]
    held = covers(backtest(y, 6000, time=when, cutoff=when - ahead), y[6000:])
    return "horizons 1 to 12", f"coverage: {percents(held.reshape(-1, 12).mean(axis=0))}"


def many_series() -> tuple[str, str]:
    rng, series, known, tested = np.random.default_rng(0), 1000, 60, 200
    size = np.exp(np.linspace(-3, 3, series))
    y = (size * (rng.normal(size=series) + rng.normal(size=(known + tested, series)))).ravel()
    when, groups = np.divmod(np.arange(len(y)), series)
    forecast = backtest(y, known * series, time=when, groups=groups)
    each = covers(forecast, y[known * series :]).reshape(tested, series).mean(axis=0)
    tenths, chance = each.reshape(10, -1).mean(axis=1), np.sqrt(0.95 * 0.05 / tested)
    return (
        "1,000 series whose sizes span a factor of 400",
        f"each tenth by size is covered {tenths.min():.1%} to {tenths.max():.1%}, and each series "
        f"{each.min():.1%} to {each.max():.1%} (sd {each.std():.1%}; {chance:.1%} by chance)",
    )


def million_rows() -> tuple[str, str]:
    rng, batch = np.random.default_rng(0), np.arange(50_000)
    fitted = qr.GlobalRecalibrator().fit(BASE, rng.normal(size=2000), time=np.arange(-2000, 0))
    files, memory = [], []
    for start in range(0, 1_000_000, len(batch)):
        fitted.update(BASE, rng.normal(size=len(batch)), time=start + batch)
        memory.append(psutil.Process().memory_info().rss / 1e6)
        with io.BytesIO() as file:
            qr.save(fitted, file)
            files.append(file.tell() / 1e6)
    return (
        "from 50,000 to a million updated rows",
        f"the file has {min(files):.1f} to {max(files):.1f} MB (at last {files[-1]:.1f}), and "
        f"the process {min(memory):.0f} to {max(memory):.0f} MB (at last {memory[-1]:.0f})",
    )


def print_simulated(jobs: int) -> None:
    cases = [
        delayed(million_rows)(),
        *map(delayed(change), CHANGED),
        delayed(right_model)("global", qr.GlobalRecalibrator()),
        delayed(right_model)("default", qr.AutoRecalibrator(n_jobs=1)),
        delayed(horizons)(),
        delayed(many_series)(),
    ]
    print_table("Simulated streams, 95% intervals", ["case", "result"], Parallel(jobs)(cases))


def seconds(job: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    job(*arguments, **keywords)
    return time.perf_counter() - start


def timings(method: Any, steps_ahead: int) -> list[str]:
    rng, row = np.random.default_rng(0), np.arange(2 * TIMED_ROWS)
    X = rng.normal(size=(len(row), 5))
    y = np.sin(X[:, 0]) + (1 + abs(X[:, 1])) * rng.normal(size=len(row))
    labels = {"time": row // steps_ahead}
    if steps_ahead > 1:
        labels["cutoff"] = labels["time"] - 1 - row % steps_ahead

    def timed(call: Callable[..., object], rows: slice) -> float:
        return seconds(call, BASE, y[rows], X[rows], **{k: v[rows] for k, v in labels.items()})

    timed(method.fit, slice(600))  # Compiles the kernels, or loads them.
    fit = timed(method.fit, slice(TIMED_ROWS))
    whole = timed(method.backtest, slice(TIMED_ROWS, None))
    singles = [slice(i, i + 1) for i in range(TIMED_ROWS, TIMED_ROWS + TIMED_UPDATES)]
    on_arrays = np.median([timed(method.update, rows) for rows in singles])
    frame = pd.DataFrame({"yhat": X[:, 0], "y": y, **labels})
    model = qr.recalibrate("yhat", frame[:TIMED_ROWS], "y", method, **{k: k for k in labels})
    on_frame = np.median([seconds(model.update, frame[rows], "y") for rows in singles])
    return [*map(duration, [on_arrays, on_frame, fit, whole]), f"{whole / fit:.1f}"]


def print_timings() -> None:
    methods = {"default": qr.AutoRecalibrator, "global": qr.GlobalRecalibrator}
    header = ["method", "horizons", "update of a row", "from a frame", "fit", "backtest", "in fits"]
    rows = ([name, n, *timings(make(), n)] for name, make in methods.items() for n in (1, 12))
    print_table(f"{TIMED_ROWS:,} calibration rows, and as many backtested", header, rows)
