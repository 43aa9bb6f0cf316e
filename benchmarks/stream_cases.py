"""Simulated streams and what updates cost, for streams.py, and the stream's cases for harm.py."""

import io
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import psutil
from harm_cases import sized
from joblib import Parallel, delayed
from scipy.signal import lfilter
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


@dataclass
class StreamTrial:
    """A table with `yhat`, `y`, and the true `mean` and `sd` of each row, given its past.

    Its new rows are scored against a forecast that knows those, so some loss is unavoidable.
    """

    rows: pd.DataFrame
    new: pd.DataFrame
    #: Batches that come between calibration and the new rows.
    updates: list[pd.DataFrame] = field(default_factory=list)
    #: Whether each new row is forecast after an update with those before it.
    is_backtest: bool = False
    #: The column of a base that is retrained after the updates.
    retrained: str | None = None

    def forecasts(self, method: Any) -> tuple[qr.Distribution, qr.Distribution]:
        groups = "unique_id" if "unique_id" in self.rows else None
        model = qr.recalibrate("yhat", self.rows, "y", method, time="ds", groups=groups)
        for batch in self.updates:
            model.update(batch, "y")
        if self.retrained:
            model = model.retrained(self.retrained)
        new, truth = self.new, qr.Normal(mean=self.new["mean"], sd=self.new["sd"])
        return model.backtest(new, "y") if self.is_backtest else model.predict_dist(new), truth


def walks(rng, series: int, windows: int, steps: int, stride: int, ragged: int = 0) -> pd.DataFrame:
    """Random walks with naive forecasts. The series start at up to `ragged` different times."""
    y = 500 + rng.normal(size=(series, windows * stride + 2 * steps)).cumsum(axis=1)
    ids, window, h = np.indices((series, windows + 1, steps)).reshape(3, -1)
    # The last window starts where the others end.
    cutoff = window * stride + (window == windows) * (steps - stride)
    start, h = rng.integers(ragged + 1, size=series)[ids], h + 1
    table = pd.DataFrame({"unique_id": ids, "cutoff": start + cutoff, "ds": start + cutoff + h})
    known = {"yhat": y[ids, cutoff], "mean": y[ids, cutoff], "sd": np.sqrt(h)}
    return table.assign(**known, y=y[ids, cutoff + h], h=h, is_new=window == windows)


def cross_validation(rng, *shape: int) -> StreamTrial:
    table = walks(rng, *shape)
    return StreamTrial(table.query("~is_new"), table.query("is_new").drop(columns="cutoff"))


def unseen_steps(rng, series: int, known_steps: int) -> StreamTrial:
    table = walks(rng, series, 10, 12, 12)
    return StreamTrial(table.query("~is_new and h <= @known_steps"), table.query("is_new"))


def daily(rng, days: int, series: int = 1) -> pd.DataFrame:
    day, ids = np.indices((days, series)).reshape(2, -1)
    mean = 100 + 10 * np.sin(day + ids)
    known = {"unique_id": ids, "ds": day, "yhat": mean, "mean": mean, "sd": 4.0}
    return pd.DataFrame(known | {"y": rng.normal(mean, 4)})


def past_slump(rng, days: int, ago: int) -> StreamTrial:
    table = daily(rng, 720 + 10)
    table.loc[720 - ago - days : 720 - ago, "y"] -= 60
    return StreamTrial(table[:720], table[720:], is_backtest=True)


def bad_days(rng, series: int, days: int, is_revised: bool) -> StreamTrial:
    """Outcomes near zero, which are either put right or two weeks past."""
    table, end = daily(rng, 300, series), 200 + days + 14 * (not is_revised)
    past, bad, after, new = (
        table[table["ds"].between(start, stop - 1)]
        for start, stop in pairwise([0, 200, 200 + days, end, end + 20])
    )
    updates = [bad.assign(y=0.01), bad if is_revised else after]
    return StreamTrial(past, new, updates, is_backtest=True)


def business_days(rng, days: int) -> StreamTrial:
    errors = lfilter([0.6], [1, -0.8], rng.normal(size=days + 61))
    table = pd.DataFrame({"ds": pd.bdate_range("2023-01-02", periods=days + 60), "yhat": 50.0})
    table = table.assign(y=50 + errors[1:], mean=50 + 0.8 * errors[:-1], sd=0.6)
    return StreamTrial(table[:days], table[days:], is_backtest=True)


def retraining(rng, series: int, bias: float) -> StreamTrial:
    """The first 40 days of a base that has lost its bias."""
    table = daily(rng, 240, series)
    table = table.assign(better=table["yhat"], yhat=table["yhat"] - bias * table["sd"])
    new = table.query("ds >= 200")
    return StreamTrial(table.query("ds < 200"), new, is_backtest=True, retrained="better")


_SHAPES = [(1, 3, 12, 12), (1, 10, 12, 12), (10, 3, 12, 12), (60, 24, 6, 1), (500, 2, 28, 28)]
#: By the kind of case, as in harm_cases.py.
CASES = {
    "forecast tables": [
        *sized(cross_validation, "{} series, {} windows of {}, {} apart", 12, *_SHAPES),
        *sized(cross_validation, "{} ragged series", 4, (30, 3, 6, 6, 120), (300, 3, 6, 6, 120)),
        *sized(unseen_steps, "{} series, 12 steps after {}", 8, (10, 3), (100, 3), (100, 1)),
    ],
    "a stream's life": [
        *sized(past_slump, "a slump of {} days, {} days ago", 12, (90, 400), (30, 100)),
        *sized(bad_days, "{} series, {} bad days, revised: {}", 8, (1, 3, False), (20, 1, False)),
        *sized(bad_days, "{} series, {} bad days, revised: {}", 8, (1, 3, True), (20, 10, True)),
        *sized(business_days, "{} business days", 8, (60,), (300,)),
        *sized(retraining, "{} series retrained, bias {} sd", 8, (1, 10), (20, 10), (20, 0)),
    ],
}
