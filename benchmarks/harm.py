"""Whether one call with no options leaves a user worse off than their own model, as Markdown.

    python benchmarks/harm.py [WORD ...] [--quick] [--jobs N]

Only the cases whose kind or name holds one of the words are run. Each row gives the coverage of
95% intervals and their interval score (IS) over the base's own, both pooled over the seeds, and
the worst seed's ratio. `mean` is the total of the predicted means over the true one, and `worst
row` is the largest such ratio for one row, where the true means are positive.
"""

import argparse

import harm_cases
import numpy as np
import pandas as pd
import stream_cases
from joblib import Parallel, delayed
from markdown_table import show

import quantrecal as qr

CASES = harm_cases.CASES | stream_cases.CASES
#: For each kind of case: the most IS over the base's, and the least coverage.
LIMITS = {
    "right": (1.01, 0.94),
    "right, few rows": (1.04, 0.93),
    "right, on its own rows": (1.02, 0.935),
    "right, undeclared dependence": (1.05, 0.93),
    "right in part": (1.10, 0.92),
}


def measure(draw, seed: int) -> dict[str, float]:
    trial = draw(np.random.default_rng(seed))
    forecast, base = trial.forecasts(qr.AutoRecalibrator(n_jobs=1))
    y, truth = trial.new["y"].to_numpy(), trial.new["mean"].to_numpy()
    ratios = forecast.mean() / truth if (truth > 0).all() else np.full(len(y), np.nan)
    return {
        "coverage": qr.coverage(y, forecast),
        "score": qr.interval_score(y, forecast).mean(),
        "base": qr.interval_score(y, base).mean(),
        "mean": ratios @ truth / truth.sum(),
        "row": ratios.max(),
    }


def summarise(kind: str, runs: pd.DataFrame) -> dict:
    ratio, coverage = runs["score"].sum() / runs["base"].sum(), runs["coverage"].mean()
    most, least = LIMITS.get(kind, (np.inf, 0))
    return {
        "coverage": coverage,
        "IS": ratio,
        "its s.e.": (runs["score"] - ratio * runs["base"]).sem() / runs["base"].mean(),
        "worst seed": (runs["score"] / runs["base"]).max(),
        "mean": runs["mean"].mean(),
        "worst row": runs["row"].max(),
        "limit": "missed" if ratio > most or coverage < least else "",
    }


def run(words: list[str], quick: bool = False, jobs: int = -1) -> pd.DataFrame:
    found = {}
    with Parallel(jobs) as parallel:
        for kind, cases in CASES.items():
            for name, draw, seeds in cases[:1] if quick else cases:
                if not words or any(word in f"{kind}: {name}" for word in words):
                    runs = parallel(delayed(measure)(draw, s) for s in range(2 if quick else seeds))
                    found[kind, name] = summarise(kind, pd.DataFrame(runs))
    return pd.DataFrame(found.values(), pd.MultiIndex.from_tuples(found, names=["kind", "case"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--quick", action="store_true", help="two seeds of one case of each kind")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    results = run(given.words, given.quick, given.jobs)
    show("Each case", results)
    worst = {"coverage": "min", "IS": "max", "worst row": "max"}
    show("The worst case of each kind", results.groupby("kind", sort=False).agg(worst))


if __name__ == "__main__":
    main()
