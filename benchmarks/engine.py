"""The local method beside the fastest library pipeline, checking that the two agree."""

import time

import numpy as np
from baseline import SEARCHES, Baseline
from timing import Problem, best_time, duration, print_table

import quantrecal as qr

#: Calibration rows, new rows, features, k, their kind, and the ratio aimed at.
TARGETS = [
    (10_000, 10_000, 1, 1000, "t₈", 40),
    (10_000, 10_000, 2, 500, "t₈", 12),
    (10_783, 5_392, 9, 2156, "diamonds", 30),
    (100_000, 10_000, 5, 1000, "t₈", 5),
    (100_000, 5_000, 20, 1000, "t₈", 5),
    (100_000, 2_000, 200, 1000, "t₈", 3),
]
OTHERS = [
    (12_000, 8_000, 1, 900, "heavy-tailed"),
    (8_000, 12_000, 2, 600, "clustered"),
    (15_000, 4_000, 8, 2500, "duplicated"),
    (15_000, 4_000, 8, 2500, "categorical"),
    (80_000, 8_000, 4, 1200, "heavy-tailed"),
    (120_000, 8_000, 6, 800, "uniform"),
    (80_000, 4_000, 24, 1000, "clustered"),
    (60_000, 2_000, 128, 1000, "heavy-tailed"),
    (50_000, 10_000, 3, 50, "uniform"),
    (500, 200, 4, 50, "t₈"),
]


def fastest_baseline(problem, k):
    """The fastest search's name, result and time. A trial on a few rows drops the hopeless."""

    def job(search, rows=slice(None)):
        fitted = Baseline(search, k, problem.mean, 1, problem.y, problem.features)
        start = time.perf_counter()
        result = fitted.summary(problem.new_mean[rows], 1, problem.new_features[rows])
        return result, time.perf_counter() - start

    trials = {name: job(name, slice(128))[1] for name in SEARCHES}
    close = [name for name, trial in trials.items() if trial < 2 * min(trials.values())]
    runs = {name: best_time(lambda name=name: job(name)[0], budget=3) for name in close}
    name = min(runs, key=lambda name: runs[name][1])
    return name, *runs[name]


def check_agreement(problem, k, expected, smooth):
    """Weighted samples must match the baseline; the smooth default must be near it."""
    fitted = problem.fit(qr.LocalRecalibrator(k, smooth=False))
    literal = np.array(problem.predict(fitted, slice(200)).summary())
    # The baseline divides by zero where all k + 1 distances are tied.
    assert np.nanquantile(abs(literal - expected[:, :200]), 0.95) < 1e-3
    assert np.nanmedian(abs(np.array(smooth) - expected) / expected[1]) < 2 / np.sqrt(k)


def compare(rows, new, width, k, kind):
    problem = Problem.make(rows, new, width, kind)
    with np.errstate(invalid="ignore"):
        name, expected, theirs = fastest_baseline(problem, k)
    found, ours = best_time(lambda: problem.summary(k), budget=2)
    check_agreement(problem, k, expected, found)
    shape = f"{rows:,}", f"{new:,}", f"{width} {kind}", k
    return *shape, f"{duration(theirs)} ({name})", duration(ours), f"**{theirs / ours:.1f}×**"


def diamonds():
    train, calibration, test = qr.datasets.split_diamonds()
    fit = qr.datasets.fit_diamonds_glm(train)
    _, _, baseline = fastest_baseline(Problem.make(10_783, 5_392, 9, "diamonds"), 2156)
    methods = [
        ("local, 20%", qr.LocalRecalibrator(fraction=0.2), "10×"),
        ("default, tuning included", None, "0.33×"),
    ]
    for name, method, target in methods:
        _, ours = best_time(
            lambda method=method: (
                qr.recalibrate(fit, calibration, "price", method).predict_dist(test).summary()
            )
        )
        yield name, duration(baseline), duration(ours), f"**{baseline / ours:.2f}×**", target


def one_row():
    for width in (1, 5, 20):
        problem = Problem.make(10_000, 1, width)
        data, new = (problem.mean, 1, problem.y, problem.features), problem.new_features
        peers = [Baseline(name, 1000, *data) for name in SEARCHES]
        theirs = min(best_time(lambda p=p, new=new: p.summary(0, 1, new), 0.3)[1] for p in peers)
        fitted = problem.fit(qr.LocalRecalibrator(1000))
        _, ours = best_time(lambda p=problem, f=fitted: p.predict(f).summary(), 0.3)
        yield width, duration(theirs), duration(ours), f"**{theirs / ours:.1f}×**"


def main():
    header = ["calibration rows", "new rows", "features", "k", "baseline", "ours", "ratio"]
    rows = ((*compare(*shape), f"{target}×") for *shape, target in TARGETS)
    print_table("The local method", [*header, "target"], rows)
    print_table("Other shapes and features", header, (compare(*shape) for shape in OTHERS))
    header = ["method", "baseline", "ours", "ratio", "target"]
    print_table("The Gamma GLM on diamonds, through `qr.recalibrate`", header, diamonds())
    print_table("One new row", ["features", "baseline", "ours", "ratio"], one_row())


if __name__ == "__main__":
    main()
