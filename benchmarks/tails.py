"""How often far limits miss under the global method, when a normal base meets other errors."""

import numpy as np
from scipy import stats
from timing import print_table

import quantrecal as qr

ERRORS = {"t₂": stats.t(2), "t₃": stats.t(3), "t₆": stats.t(6), "normal": stats.norm()}
#: The calibration rows, and the level that they are asked for.
CASES = ((200, 0.99), (2000, 0.999))
SAMPLES = 300


def measure(errors, rows: int, level: float) -> tuple[str, str]:
    """The exact probability of a miss, and the width over the true one, averaged over samples."""
    ends = []
    for rng in map(np.random.default_rng, range(SAMPLES)):
        y = errors.rvs(rows, random_state=rng)
        base = qr.Normal(mean=0, sd=y.std())
        ends.append(qr.GlobalRecalibrator().fit(base, y).predict_dist(base).interval(level))
    lower, upper = np.squeeze(ends).T
    miss = np.mean(errors.cdf(lower) + errors.sf(upper))
    width = np.mean(upper - lower) / np.ptp(errors.interval(level))
    return f"{miss:.2%}", f"{width:.2f}"


def main() -> None:
    header = ["errors"]
    for rows, level in CASES:
        header += [f"{rows:,} rows: misses at {100 * level:g}%", "width over the true one"]
    lines = (
        [name, *(cell for case in CASES for cell in measure(errors, *case))]
        for name, errors in ERRORS.items()
    )
    print_table("Far tails", header, lines)


if __name__ == "__main__":
    main()
