"""nmslib's HNSW beside the exact engine: the time to build and to search, and its recall."""

import time

import numpy as np
from timing import Problem, best_time, duration, print_table

import quantrecal as qr
from quantrecal.corrections.refined import coarse

SHAPES = [
    (20_000, 5, 1000, "t₈"),
    (100_000, 5, 30, "t₈"),
    (100_000, 20, 30, "t₈"),
    (100_000, 20, 300, "t₈"),
    (100_000, 100, 30, "clustered"),
    (30_000, 200, 30, "t₈"),
    (400_000, 50, 30, "clustered"),
]
NEW_ROWS = 2000


def neighbours(fitted, problem):
    """Each new row's neighbours, known by their distinct scores."""
    base = qr.Normal(mean=0, sd=1)
    return fitted.predict_dist(base, problem.new_features[:200]).weighted_samples()[0]


def measure(rows, width, k, kind):
    problem = Problem.make(rows, NEW_ROWS, width, kind)
    truth = neighbours(problem.fit(qr.LocalRecalibrator(k, smooth=False)), problem)
    exact = problem.fit(qr.LocalRecalibrator(k))
    cells = [
        f"{rows:,}",
        f"{width} {kind}",
        k,
        duration(best_time(lambda: problem.predict(exact))[1]),
    ]
    start = time.perf_counter()
    graph = problem.fit(qr.LocalRecalibrator(k, search="hnsw", smooth=False))
    cells.append(duration(time.perf_counter() - start))
    # One graph serves every level: eps sets only the effort of a search.
    timed, built = (coarse(each.fitted_.correction).neighbors.engine for each in (exact, graph))
    search = timed._search = built._search
    timed.search_name = "hnsw"
    for eps in (0, 0.5, 1):
        search.eps = eps
        found = neighbours(graph, problem)
        recall = np.mean([np.isin(*pair).mean() for pair in zip(truth, found, strict=True)])
        cells.append(f"{duration(best_time(lambda: problem.predict(exact))[1])}, {recall:.1%}")
    return cells


def main():
    header = ["calibration rows", "features", "k", "exact", "HNSW's build"]
    header += [f"eps = {eps}" for eps in (0, 0.5, 1)]
    title = f"Approximate search: time for {NEW_ROWS:,} new rows, and recall"
    print_table(title, header, (measure(*shape) for shape in SHAPES))


if __name__ == "__main__":
    main()
