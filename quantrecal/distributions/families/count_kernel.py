"""Quantiles and recalibrated moments of counts, by adding up their masses outward from the mean.

`first` and `limit` are a family's `mass_ratios`, one a row. A row gives NaN if it has too many
masses, or if they come near underflow.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri_exp

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly, multiply_add
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.distributions.numerics.spline import Spline

#: The most masses that a row may have.
_MOST_MASSES = 8192
#: The masses to sum span at least this many sds, and this many factors of e in the tail. A row for
#: which that is already too many masses is skipped.
_FEWEST_SDS, _FEWEST_FALLS = 12, 20
#: The kernels handle normal scores up to about this, well before their tails underflow.
_LAST_SCORE = 23.0
#: Masses below this share of the smallest tail wanted are dropped. A quantile must agree with the
#: cdf to rounding, while a moment hardly depends on that tail at all.
_NEGLIGIBLE_FOR_QUANTILES, _NEGLIGIBLE_FOR_MOMENTS = 1e-14, 1e-7


@cache
def score_table() -> tuple[Array, float, int]:
    """The last arguments of `warped_moments`: −Φ⁻¹(p) as a spline in r = √(−2 log p)."""

    def derivatives(r: Array, z: Array) -> tuple[Array, Array]:
        slope = r * np.exp(-r * r / 2 - log_phi(z))
        return slope, slope * (1 / r - r + z * slope)

    spline = Spline(lambda r: -ndtri_exp(-r * r / 2), derivatives, 1.1, _LAST_SCORE + 2)
    return spline.coefficients.T.copy(), spline.width, spline.first - 1


@compiled_exactly
def quantiles(first: Array, limit: Array, z: Array, most_masses: int) -> Array:
    """The smallest counts whose scores reach z, which is (rows, points)."""
    result = np.full(z.shape, np.nan)
    below, above = np.empty((2, min(most_masses, _MOST_MASSES)))
    for row in range(len(z)):
        farthest = 0.0
        for point in range(z.shape[1]):
            if farthest < abs(z[row, point]) < _LAST_SCORE:
                farthest = abs(z[row, point])
        cutoff = _NEGLIGIBLE_FOR_QUANTILES * _tail(farthest)
        start, size = _fill_tails(first[row], limit[row], cutoff, cutoff, below, above)
        for point in range(z.shape[1]):
            score = z[row, point]
            if size and abs(score) < _LAST_SCORE:
                tail, passed, left = _tail(abs(score)), 0, size
                # Bisection without branches, which a random draw would mispredict.
                while left > 1:
                    half = left // 2
                    j = passed + half - 1
                    is_short = (score > 0) & (above[j] > tail) | (score <= 0) & (below[j] < tail)
                    passed += half * is_short
                    left -= half
                result[row, point] = start + passed
    return result


@compiled_exactly
def warped_moments(
    first: Array,
    limit: Array,
    levels: Array,
    knots: Array,
    reach: float,
    quintics: Array,
    width: float,
    first_cell: int,
) -> Array:
    """The mean and variance, as (2, rows), once each row's scores at `knots` move to `levels`.

    The sums run over the counts whose new scores lie within ±`reach`, and the next above them.
    """
    result = np.full((2, len(first)), np.nan)
    below, above, scores = np.empty((3, _MOST_MASSES))
    last_piece = len(levels) - 2
    for row in range(len(first)):
        own = knots[row]
        lowest = own[0] + min(-reach - levels[0], 0) / _slope(levels, own, 0)
        highest = own[-1] + max(reach - levels[-1], 0) / _slope(levels, own, last_piece)
        least_below, least_above = _tail(max(-lowest, 0)), _tail(max(highest, 0))
        low_cutoff = _NEGLIGIBLE_FOR_MOMENTS * min(least_below, _tail(reach))
        high_cutoff = _NEGLIGIBLE_FOR_MOMENTS * min(least_above, _tail(reach))
        start, size = _fill_tails(first[row], limit[row], low_cutoff, high_cutoff, below, above)
        if size == 0:
            continue

        low = high = 0
        while below[low] < least_below and low < size - 1:
            low += 1
        high = low
        while high < size - 1 and (high == low or above[high - 1] > least_above):
            high += 1
        for j in range(low, high):
            score = _score_of_tail(min(below[j], above[j]), quintics, width, first_cell)
            scores[j] = math.copysign(score, below[j] - above[j])

        # For a count K ≥ 0, E K = Σ P(K > k) and E K² = Σ (2k + 1) P(K > k).
        excess, square, piece, slope = 0.0, 0.0, 0, _slope(levels, own, 0)
        for j in range(low, high):
            while piece < last_piece and own[piece + 1] <= scores[j]:
                piece += 1
                slope = _slope(levels, own, piece)
            survival = _tail(levels[piece] + slope * (scores[j] - own[piece]))
            excess += survival
            square += (2 * (j - low) + 1) * survival
        result[0, row] = start + low + excess
        result[1, row] = max(square - excess**2, 0)
    return result


@compiled_exactly
def _fill_tails(
    first: float, limit: float, low_cutoff: float, high_cutoff: float, below: Array, above: Array
) -> tuple[float, int]:
    """Fill in P(K ≤ start + j) and P(K > start + j). Returns start, and the size or else 0.

    Each side ends with the first mass that is below its cutoff, as a share of that at the mean.
    """
    # The sd is √first / (1 − limit), and the far tail falls by e over 1 / (1 − limit) counts.
    if not _FEWEST_SDS * math.sqrt(first) + _FEWEST_FALLS < len(below) * (1 - limit) < np.inf:
        return 0.0, 0
    middle = np.floor(first / (1 - limit))

    # Masses go into `below` for now. Those under the mean pass through `above`, in reverse.
    start, mass, size = middle, 1.0, 0
    while start > 0 and mass >= low_cutoff and size < len(below):
        mass *= start / (first + limit * (start - 1))
        above[size] = mass
        start -= 1
        size += 1
    total = 0.0
    for j in range(size):
        below[j] = above[size - 1 - j]
        total += below[j]
    k, mass = middle, 1.0
    while True:
        if size == len(below):
            return 0.0, 0
        below[size] = mass
        total += mass
        size += 1
        # A count of 2 is kept however rare, so that a rare 1 has its own tail to full precision.
        if mass < high_cutoff and k > 1:
            break
        mass *= (first + limit * k) / (k + 1)
        k += 1

    # Each tail is summed from its own end, and so keeps its digits.
    scale, running = 1 / total, 0.0
    for j in range(size - 1, -1, -1):
        above[j] = running * scale
        running += below[j]
    running = 0.0
    for j in range(size):
        running += below[j]
        below[j] = running * scale
    return start, size


@compiled_exactly
def _score_of_tail(tail: float, quintics: Array, width: float, first_cell: int) -> float:
    """−Φ⁻¹(tail) for a tail up to ½. It is NaN beyond the table."""
    if tail == 0:
        return np.inf
    place = min(math.sqrt(-2 * math.log(tail)) / width - first_cell, len(quintics) - 1)
    cell, score = int(place), 0.0
    for j in range(6):
        score = multiply_add(score, place - cell, quintics[cell, j])
    return score


@compiled_exactly
def _slope(levels: Array, knots: Array, piece: int) -> float:
    return (levels[piece + 1] - levels[piece]) / (knots[piece + 1] - knots[piece])


@compiled_exactly
def _tail(z: float) -> float:
    """Φ(−z)."""
    return math.erfc(z * math.sqrt(0.5)) / 2
