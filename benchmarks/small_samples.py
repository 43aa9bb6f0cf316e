"""The default on a right model and on few rows, as Markdown: python benchmarks/small_samples.py"""

from typing import Any

import numpy as np
import pandas as pd
from quality import show
from scipy.stats import norm

import quantrecal as qr
from quantrecal.checks import Array


def exact_scores(dist: Any, truth: Any) -> Array:
    """The expected 95% interval score and coverage of `dist` under a normal `truth`."""
    low, high = (truth.to_scores(end) for end in dist.interval())
    misses = norm.pdf(low) + low * norm.cdf(low) + norm.pdf(high) - high * norm.sf(high)
    return np.mean([truth.std() * (high - low + 40 * misses), norm.cdf(high) - norm.cdf(low)], 1)


def simulate(rows: int, runs: int, right: bool, guarantee: bool = False) -> dict[str, float]:
    """The quadratic problem, from the true model or from a straight line with a constant sd."""

    def base(data: Any) -> Any:
        return data.truth if right else qr.Normal(mean=110 * data.X["x"] - 460, sd=380)

    found = []
    for rng in map(np.random.default_rng, range(runs)):
        known, new = (qr.datasets.simulate_quadratic(size, rng) for size in (rows, 500))
        fitted = qr.AutoRecalibrator(guarantee=guarantee).fit(base(known), known.y, known.X)
        scores = exact_scores(fitted.predict_dist(base(new), new.X), new.truth)
        found.append(scores / [exact_scores(new.truth, new.truth)[0], 1])
    (ratio, coverage), error = np.mean(found, axis=0), np.std(found, axis=0)[1] / np.sqrt(runs)
    return {"runs": runs, "IS over the truth's": ratio, "coverage": coverage, "its s.e.": error}


def main() -> None:
    results = {
        "right, 30": simulate(30, 200, right=True),
        "right, 400": simulate(400, 40, right=True),
        "right, 2,000": simulate(2000, 15, right=True),
        "biased, 15": simulate(15, 400, right=False),
        "biased, 40": simulate(40, 200, right=False),
        "biased, 400": simulate(400, 40, right=False),
        "biased, 400, guaranteed": simulate(400, 200, right=False, guarantee=True),
    }
    show("Simulations", pd.DataFrame(results.values(), pd.Index(results, name="base, rows")))


if __name__ == "__main__":
    main()
