"""Forecasts that are updated over time, beside online conformal methods, printed as Markdown.

    python benchmarks/streams.py [FOLDER] [--parts default peers simulated timings] [--quick]

`default` is the default method on the tables, with an ablation of the stream's parts. `peers` is
every other method on them, `simulated` has the cases of stream_cases.py, and `timings` has its
costs. `--quick` runs the first two on one small simulated table.

FOLDER holds Parquet tables with the response in `y` and a whole step in `time`. A column of text
that names each of a time's rows makes the table a panel. The first 40% of the times train the base,
the next 30% calibrate, and the rest are forecast one time after another.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import stream_cases
from joblib import Parallel, delayed
from mapie.regression import TimeSeriesRegressor
from markdown_table import show
from methods import BASES, PROBS, score
from scipy.optimize import isotonic_regression
from sklearn.preprocessing import StandardScaler
from stream_parts import PARTS as ABLATED
from stream_parts import without

import quantrecal as qr
from quantrecal.checks import Array

PARTS = ("default", "peers", "simulated", "timings")
SCORES = ["CRPS", "IS"]
UPDATED = "**quantrecal, default, updated**"
NEVER_UPDATED = "quantrecal, default, never updated"
GLOBAL = "quantrecal, global, never updated"
TIMELESS = "quantrecal, global, without `time=`"
#: The peers that adapt a level or an offset take their quantiles from this many residuals.
WINDOW = 1000


@dataclass(frozen=True)
class Case:
    """A fitted base, and the rows after its training. The first `known` of them calibrate."""

    model: Any
    X: Array
    y: Array
    mean: Array
    labels: dict[str, Array]
    known: int

    @classmethod
    def of(cls, table: pd.DataFrame, model: Any) -> Case:
        table = table.sort_values("time", kind="stable")
        time, y = table["time"].to_numpy(), table["y"].to_numpy(float)
        times = np.unique(time)
        first, test = time.searchsorted(times[[int(0.4 * len(times)), int(0.7 * len(times))]])
        X = pd.get_dummies(table.drop(columns=["y", "time"])).to_numpy(float)
        X = StandardScaler().fit(X[:first]).transform(X)
        labels = {"time": time[first:]}
        for name in table.select_dtypes(exclude="number"):
            if len(times) < len(table) and not table.duplicated(["time", name]).any():
                labels["groups"] = table[name].to_numpy()[first:]
        mean = model.fit(X[:first], y[:first]).predict(X[first:])
        return cls(model, X[first:], y[first:], mean, labels, test - first)

    def normal(self, rows: slice) -> Any:
        sd = np.sqrt(np.mean(np.square(self.y - self.mean)[: self.known]))
        return qr.Normal(mean=self.mean[rows], sd=sd)

    def times(self) -> Iterator[slice]:
        """The test rows of each time."""
        time = self.labels["time"]
        starts = np.unique(time[self.known :], return_index=True)[1] + self.known
        return map(slice, starts, [*starts[1:], len(time)])


def ours(case: Case, method: Any) -> dict[str, Array]:
    """The quantiles with updates, without any, and with updates but without each part."""
    past, test = slice(case.known), slice(case.known, None)
    before, after = ({k: v[rows] for k, v in case.labels.items()} for rows in (past, test))

    def quantiles(fitted: Any) -> Array:
        return fitted.predict_dist(case.normal(test), case.X[test], **after).quantiles(PROBS)

    found = {
        "never": quantiles(method.fit(case.normal(past), case.y[past], case.X[past], **before))
    }
    # Each row that a stream was updated with gets the forecast that `backtest` would have given.
    method.update(case.normal(test), case.y[test], case.X[test], **after)
    found["updated"] = quantiles(method)
    return found | {part: quantiles(without(part, method)) for part in ABLATED}


def online(
    case: Case, window: int = WINDOW, level_rate: float = 0, offset_rate: float = 0
) -> Array:
    """Quantiles of the last residuals, at adapted levels (ACI) or with added offsets (MultiQT)."""
    residuals, order = case.y - case.mean, PROBS.argsort()
    levels, offsets, found = PROBS.copy(), np.zeros(len(PROBS)), []
    spread = residuals[: case.known].std()
    for rows in case.times():
        quantiles = np.quantile(residuals[: rows.start][-window:], levels.clip(0, 1)) + offsets
        quantiles[order] = isotonic_regression(quantiles[order]).x
        shortfall = PROBS - (residuals[rows, None] <= quantiles).mean(axis=0)
        levels += level_rate * shortfall
        offsets += offset_rate * spread * shortfall
        found.append(case.mean[rows, None] + quantiles)
    return np.vstack(found)


def mapie(case: Case, gamma: float) -> Array:
    """Its adaptive conformal inference, which gives an interval alone."""

    class Known:
        """The base's predictions by row number, which saves computing them at every step."""

        fitted_, n_features_in_ = True, 1
        fit = None

        def predict(self, rows: Array) -> Array:
            return case.mean[rows[:, 0].astype(int)]

    numbers = np.arange(len(case.y))[:, None]
    model = TimeSeriesRegressor(Known(), method="aci", cv="prefit")
    model.fit(numbers[: case.known], case.y[: case.known])
    quantiles = np.full((len(case.y), len(PROBS)), np.nan)
    largest = abs(case.y - case.mean)[: case.known].max()
    for rows in case.times():
        ends = model.predict(numbers[rows], confidence_level=0.95, allow_infinite_bounds=True)[1]
        # An infinite end would make its score infinite, so it is cut at the largest error known.
        mean = case.mean[rows, None]
        quantiles[rows, :2] = ends[:, :, 0].clip(mean - largest, mean + largest)
        model.adapt_conformal_inference(numbers[rows], case.y[rows], gamma, confidence_level=0.95)
        model.update(numbers[rows], case.y[rows])
        largest = max(largest, abs(case.y - case.mean)[rows].max())
    return quantiles[case.known :]


PEERS: dict[str, list[Callable[[Case], Array]]] = {
    "quantiles of the last residuals": [partial(online, window=n) for n in (100, 300, 1000)],
    "adaptive conformal inference": [partial(online, level_rate=r) for r in (0.002, 0.01, 0.05)],
    "MultiQT": [partial(online, offset_rate=rate) for rate in (0.01, 0.05, 0.2)],
    "MAPIE, `TimeSeriesRegressor` with ACI": [partial(mapie, gamma=0.005)],
}


def forecasts(case: Case, part: str) -> Iterator[tuple[str, int, Array]]:
    if part == "default":
        found = ours(case, qr.AutoRecalibrator(n_jobs=1))
        yield NEVER_UPDATED, 0, found["never"]
        yield UPDATED, 0, found["updated"]
        yield from ((f"without {part}", 0, found[part]) for part in ABLATED)
        return
    for name, settings in PEERS.items():
        for setting, peer in enumerate(settings):
            with warnings.catch_warnings(action="ignore"):
                quantiles = peer(case)
            yield name, setting, quantiles
    past, test = slice(case.known), slice(case.known, None)
    timeless = qr.GlobalRecalibrator().fit(case.normal(past), case.y[past])
    yield TIMELESS, 0, timeless.predict_dist(case.normal(test)).quantiles(PROBS)
    found = ours(case, qr.GlobalRecalibrator())
    yield GLOBAL, 0, found["never"]
    yield "quantrecal, global, updated", 0, found["updated"]


def measure(name: str, table: pd.DataFrame, base: str, part: str) -> list[tuple]:
    """Each method's scores, as ratios to the base's own."""
    case = Case.of(table, BASES[base]())
    y = case.y[case.known :]
    own = score(y, case.normal(slice(case.known, None)).quantiles(PROBS))
    return [
        (name, base, method, setting, *score(y, quantiles) / [*own[:2], 1])
        for method, setting, quantiles in forecasts(case, part)
    ]


def overall(results: pd.DataFrame) -> pd.DataFrame:
    """A peer has the best of its settings, chosen afterwards for each figure."""
    logs = results.assign(**np.log(results[SCORES]))
    means = np.exp(logs.groupby(["method", "base", "setting"], sort=False)[SCORES].mean())
    table = means.groupby(["method", "base"], sort=False).min().unstack().swaplevel(axis=1)
    table = table[[(base, name) for base in BASES for name in SCORES]]
    best = means["IS"].groupby(["method", "setting"]).prod().groupby("method").idxmin()
    chosen = results.set_index(["method", "setting"]).loc[list(best)]
    table.columns = [f"{base}: {name}" for base, name in table.columns]
    coverage = chosen.groupby("method")["coverage"].agg(coverage="mean", least="min", most="max")
    return table.join(coverage).loc[results["method"].unique()]


def by_stream(results: pd.DataFrame) -> pd.DataFrame:
    """The default's figures on each stream, and their ratios to the others' where those ran."""

    def best(*methods: str) -> pd.DataFrame:
        chosen = results[results["method"].isin(methods)]
        return chosen.groupby(["table", "base"])[[*SCORES, "coverage"]].min()

    updated, never = best(UPDATED), best(NEVER_UPDATED)
    ratios = (updated / best(*PEERS))[SCORES].add_suffix(" over the best peer's")
    table = updated.join(ratios)
    table["never updated: coverage"] = never["coverage"]
    table["its IS over the global method's"] = never["IS"] / best(GLOBAL, TIMELESS)["IS"]
    return table.dropna(axis=1)


def report(results: pd.DataFrame) -> None:
    show("One step ahead", overall(results))
    if UPDATED in set(results["method"]):
        table = by_stream(results)
        show("The default on each stream. We lose where a ratio exceeds 1", table)
        show("The extremes", table.agg(["min", "max"]).rename_axis("of all streams"))


def simulated_table(times: int = 60, rows_a_time: int = 20) -> pd.DataFrame:
    """A curved response with a trend, which neither base knows."""
    rng, time = np.random.default_rng(0), np.arange(times).repeat(rows_a_time)
    x = rng.normal(size=len(time))
    return pd.DataFrame({"time": time, "x": x, "y": rng.normal(x**2 + 5 * time / times)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    given = parser.parse_args()
    files = sorted(given.folder.glob("*.parquet")) if given.folder else []
    tables = {file.stem: pd.read_parquet(file) for file in files}
    if given.quick:
        tables, given.parts = {"simulated": simulated_table()}, PARTS[:2]
    on_tables = [part for part in ("peers", "default") if part in given.parts]
    cases = product(tables.items(), BASES, on_tables)
    jobs = [delayed(measure)(*table, base, part) for table, base, part in cases]
    if rows := list(chain.from_iterable(Parallel(given.jobs)(jobs))):
        report(
            pd.DataFrame(rows, columns=["table", "base", "method", "setting", *SCORES, "coverage"])
        )
    if "simulated" in given.parts:
        stream_cases.print_simulated(given.jobs)
    if "timings" in given.parts:
        stream_cases.print_timings()


if __name__ == "__main__":
    main()
