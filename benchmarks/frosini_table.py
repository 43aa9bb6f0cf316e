"""Write quantrecal/scores/frosini.csv, the table behind the p-values of Frosini's test.

    python benchmarks/frosini_table.py

A column is a sample size. A row is the normal score of the chance that |Σd| exceeds some
distance, and holds P(Σ|d| > distance) / P(|Σd| > distance), by simulation. Far out, the uniforms
are drawn from a tilted density and weighted back.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from quantrecal.blocks import row_blocks
from quantrecal.scores import frosini

SIZES = [1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 20, 40, 200]
CENTRAL = np.append(np.arange(0, 1.5, 0.05), np.arange(1.5, 2.05, 0.1))
OUTER = [[2.25, 2.5, 2.75], [3, 3.5], [4, 4.5], [5, 5.5], [6], [7]]


def distance_at(n, score):
    return brentq(lambda d: frosini.sum_tail(n, d) - 2 * ndtr(-score), -1, n / 2, xtol=1e-14)


def ratios(n, scores, draws, rng, tilted):
    distances = np.array([distance_at(n, score) for score in scores])
    rate = 2 * frosini.saddlepoint(distances[0] / n) if tilted else 1e-12
    absolute, signed = np.zeros((2, len(scores)))
    for rows in row_blocks(draws, n):
        u = -np.log1p(np.expm1(-rate) * rng.random((rows.stop - rows.start, n))) / rate
        deviations = (np.arange(n) + 0.5) / n - np.sort(u)
        total = deviations.sum(axis=1)
        # The two tails mirror each other, so the tilted draws stand for the lower one alone.
        weights = np.exp(rate * (distances[0] - total)) * ((total > 0) | (not tilted))
        absolute += (abs(deviations).sum(axis=1) > distances[:, None]) @ weights
        signed += (abs(total) > distances[:, None]) @ weights
    return absolute / signed


def column(n, rng):
    outer = [ratios(n, scores, 200_000, rng, tilted=True) for scores in OUTER]
    return np.concatenate([ratios(n, CENTRAL, 4_000_000, rng, tilted=False), *outer])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table = np.column_stack([np.concatenate([CENTRAL, *OUTER]), *(column(n, rng) for n in SIZES)])
    header = ",".join(map(str, ["score", *SIZES]))
    path = Path(frosini.__file__).with_suffix(".csv")
    np.savetxt(path, table, fmt="%.5g", delimiter=",", header=header, comments="")
