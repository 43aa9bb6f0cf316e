"""What the benchmarks share: a stopwatch, Markdown tables and synthetic problems."""

import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

import quantrecal as qr


def best_time(job, budget=1.0, clock=time.perf_counter):
    """The result of `job`, and its least time over warm runs that fill `budget` seconds."""
    result, times = job(), []
    while not times or sum(times) < budget:
        start = clock()
        job()
        times.append(clock() - start)
    return result, min(times)


def in_new_process(code):
    """The numbers that `code` prints in a new interpreter."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.0f} µs"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def _diamonds(rng, size):
    stones = qr.datasets.load_diamonds().drop(columns="price").sample(size[0], random_state=rng)
    codes = {name: stones[name].cat.codes for name in stones.select_dtypes("category")}
    return stones.assign(**codes).to_numpy(float)


FEATURES = {
    "t₈": lambda rng, size: rng.standard_t(8, size),
    "diamonds": _diamonds,
    "uniform": lambda rng, size: rng.uniform(size=size),
    "heavy-tailed": lambda rng, size: rng.standard_t(1.5, size),
    "clustered": lambda rng, size: (
        rng.normal(size=(20, size[1]))[rng.integers(20, size=size[0])] + rng.normal(0, 0.1, size)
    ),
    "duplicated": lambda rng, size: rng.normal(size=size)[
        rng.integers(size[0] // 20, size=size[0])
    ],
    "categorical": lambda rng, size: rng.integers(5, size=size).astype(float),
}


class Problem(NamedTuple):
    """A normal base with sd 1 whose mean and spread are both wrong along the first feature."""

    mean: np.ndarray
    y: np.ndarray
    features: np.ndarray
    new_mean: np.ndarray
    new_features: np.ndarray

    @classmethod
    def make(cls, rows, new, width, kind="t₈"):
        rng = np.random.default_rng(0)
        features = FEATURES[kind](rng, (rows + new, width))
        mean = np.tanh((features[:, 0] - np.median(features[:, 0])) / features[:, 0].std())
        y = mean + np.sin(2 * mean) + (0.5 + abs(mean)) * rng.normal(size=len(mean))
        return cls(mean[:rows], y[:rows], features[:rows], mean[rows:], features[rows:])

    def fit(self, recalibrator):
        return recalibrator.fit(qr.Normal(mean=self.mean, sd=1), self.y, self.features)

    def predict(self, fitted, rows=slice(None)):
        base = qr.Normal(mean=self.new_mean[rows], sd=1)
        return fitted.predict_dist(base, self.new_features[rows])

    def summary(self, *arguments, **options):
        """The whole job by the local method: fit, then mean, sd and interval for each new row."""
        return self.predict(self.fit(qr.LocalRecalibrator(*arguments, **options))).summary()
