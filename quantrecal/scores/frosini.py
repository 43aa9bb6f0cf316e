"""Frosini's test that PITs are uniform.

With the deviations d = u₍ᵢ₎ − (i − ½)/n, the statistic is Σ|d|/√n. It is never less than
|Σd|/√n, whose law is known, since Σd is a centred sum of uniforms. The two tails agree more and
more closely the further out they go, so a p-value is that exact tail times a tabulated ratio
near 1. `benchmarks/frosini_table.py` makes the table.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.checks import Array

#: The exact law of a sum costs n² steps. Past this size the saddlepoint is within 0.1% of it.
_LARGEST_EXACT = 300


class FrosiniResult(NamedTuple):
    statistic: float
    pvalue: float


def frosini_test(pits: ArrayLike, calibration_size: float | None = None) -> FrosiniResult:
    """Test that `pits` are uniform, by B = n^(−1/2) Σ |u₍ᵢ₎ − (i − ½)/n|.

    A recalibrated forecast carries the noise of its own calibration rows. Give their number as
    `calibration_size`, and B is divided by √(1 + n / calibration_size) to allow for it.

    >>> statistic, pvalue = frosini_test([0.1, 0.2, 0.3, 0.4])
    >>> round(statistic, 3), round(pvalue, 2)
    (0.5, 0.09)
    """
    ranked = np.sort(checks.probability("pits", pits))
    n = len(ranked)
    if n == 0:
        raise ValueError("pits is empty: the test needs at least one value.")
    total = abs(ranked - (np.arange(n) + 0.5) / n).sum()
    if calibration_size is not None:
        size = checks.number("calibration_size", calibration_size)
        total /= np.sqrt(1 + n / checks.positive("calibration_size", size)[0])
    tail = sum_tail(n, total)
    return FrosiniResult(float(total / np.sqrt(n)), min(1.0, tail * _ratio(n, tail)))


def sum_tail(n: int, distance: float) -> float:
    """The chance that a sum of n uniforms lies more than `distance` from n/2."""
    from scipy.stats import irwinhall

    if n <= _LARGEST_EXACT:
        return 2 * float(irwinhall.cdf(n / 2 - distance, n))
    shift = distance / n
    if not 1e-3 < shift < 0.49:
        # The saddlepoint's terms cancel at the centre, where the sum is normal, and at the far
        # end both formulas underflow.
        return 2 * float(ndtr(-shift * np.sqrt(12 * n)))
    # Barndorff-Nielsen's r*, for the cumulant function log(sinh(t) / t) of a uniform on (−1, 1).
    t = saddlepoint(shift)
    root = np.sqrt(2 * n * (2 * shift * t - np.log(np.sinh(t) / t)))
    wald = np.sqrt(n * (1 - (t / np.sinh(t)) ** 2))
    return 2 * float(ndtr(-root - np.log(wald / root) / root))


def saddlepoint(shift: float) -> float:
    """The t at which the density exp(2tu) on (0, 1) has its mean at ½ + `shift`."""
    from scipy.optimize import brentq

    return brentq(lambda t: 1 / np.tanh(t) - 1 / t - 2 * shift, shift, 2 / (1 - 2 * shift))


def _ratio(n: int, tail: float) -> float:
    """The statistic's tail over the sum's, where the sum's is `tail`."""
    sizes, scores, ratios = _table()
    score = -ndtri(tail / 2)
    by_size = [np.interp(score, scores, column) for column in ratios.T]
    excess = np.interp(-1 / n, -1 / sizes, by_size) - 1
    # Beyond the table the excess fades with the square of the score.
    return float(1 + excess * (scores[-1] / max(score, scores[-1])) ** 2)


@cache
def _table() -> tuple[Array, Array, Array]:
    with files(__package__).joinpath("frosini.csv").open() as lines:
        table = np.genfromtxt(lines, delimiter=",")
    return table[0, 1:], table[1:, 0], table[1:, 1:]
