"""Measure and test the faults of many regions at once, from sums over their rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, rel_entr

from quantrecal.checks import Array

#: The least size that counts: a bias in predicted sds, the ratio of the true sd to the
#: predicted one, and the ratio of misses in one tail or both to their due. Ratios go both ways.
LEAST_BIAS, LEAST_SPREAD, LEAST_TAIL = 0.1, 1.1, 1.5
#: The least mean gap between the calibration curve and the diagonal, once bias is removed.
LEAST_GAP = 0.02
#: A region with fewer effective rows is not judged.
FEWEST_ROWS = 10
#: The order of the first axis of both arrays in `Tests`.
FAULTS = ("bias", "spread", "below", "above", "misses")
#: Those of the `summands` that depend on the scores.
SCORE_TERMS = slice(3, None)
#: Half the width of a 95% interval, in standard errors.
MARGIN = 1.96

#: Scores are clipped, so that no verdict rests on a few wild rows.
CLIP = 2.5
CLIPPED_VARIANCE = 0.97756
# Stands for "no calibration noise" in formulas that need a finite number of rows.
_ENDLESS = 1e9


def summands(scores: Array, weights: Array, miss_rate: float) -> Array:
    """What each row adds to a region's sums: (7, rows)."""
    z, limit = scores.clip(-CLIP, CLIP), ndtri(miss_rate / 2)
    terms = [1, weights, z, z * z, scores < limit, scores > -limit]
    return np.array([weights > 0, *(weights * term for term in terms)])


def calibration_rows(share: Array, noise: tuple[float, float]) -> Array:
    """The number of calibration rows whose noise a region with this share of the rows has.

    `noise` is the variance that all regions share, and the variance that grows as they shrink.
    """
    shared, local = noise
    return 1 / (1 / _ENDLESS + shared + local / np.maximum(share, 1 / _ENDLESS))


def chance_band(expected: Array | float, rows: Array | float) -> tuple[Array, Array]:
    """Where a share of `rows` falls 95% of the time if its true value is `expected`."""
    reach = MARGIN * np.sqrt(expected * (1 - expected) / rows)
    return (expected - reach).clip(min=0), (expected + reach).clip(max=1)


class Tests(NamedTuple):
    #: Each fault's signed statistic, about standard normal if the forecast is right.
    strength: Array
    #: Whether the whole of the fault's 95% interval lies beyond its least size.
    large: Array


@dataclass(frozen=True)
class Measures:
    """One value a region. Regions without rows have NaN."""

    rows: Array
    #: Their effective number by their weights alone.
    weighted: Array
    #: Their effective number given their dependence: for a spread, and for anything else.
    tested_spread: Array
    tested: Array
    #: The effective number of the calibration rows behind their forecasts.
    calibrated_on: Array
    #: The mean and the sd of the clipped normal scores, which should be 0 and 1.
    bias: Array
    spread: Array
    #: The shares of outcomes below and above the interval.
    below: Array
    above: Array
    miss_rate: float

    @classmethod
    def of(
        cls, sums: Array, pairs: Array, total: float, noise: tuple[float, float], miss_rate: float
    ) -> Measures:
        """From sums of `summands` and `Correlation`'s `pairs`, where all rows weigh `total`."""
        rows, weight = sums[0], np.where((sums[0] > 0) & (sums[1] > 0), sums[1], np.nan)
        mean_weight, mean, square, below, above = sums[2:] / weight
        centre_pairs, spread_pairs = pairs.clip(min=0) / weight
        weighted, tested_spread, tested = (
            np.clip(weight / np.maximum(mean_weight + shared, 1e-300), 1, rows)
            for shared in (0, spread_pairs, np.maximum(centre_pairs, spread_pairs))
        )
        variance = (square - mean**2).clip(min=1e-12) * tested / np.maximum(tested - 1, 1)
        spread = np.sqrt(variance / CLIPPED_VARIANCE)
        behind = calibration_rows(weight / total, noise)
        below, above = below.clip(0, 1), above.clip(0, 1)
        sizes = (rows, weighted, tested_spread, tested, behind)
        return cls(*sizes, mean, spread, below, above, miss_rate)

    @property
    def effective_rows(self) -> Array:
        """The size of a plain sample that is as noisy as the two samples together."""
        return 1 / (1 / self.tested + 1 / self.calibrated_on)

    @property
    def coverage_rows(self) -> Array:
        """`effective_rows` for the coverage, which a shared error moves less than the bias."""
        return 1 / (1 / self.tested_spread + 1 / self.calibrated_on)

    @property
    def coverage(self) -> Array:
        return (1 - self.below - self.above).clip(min=0)

    def coverage_interval(self) -> Array:
        """Jeffreys' 95% interval, as (2, regions)."""
        hits = self.coverage * self.tested_spread
        misses = self.tested_spread - hits
        low, high = betaincinv(hits + 0.5, misses + 0.5, ndtr([[-MARGIN], [MARGIN]]))
        return np.array([np.minimum(low, self.coverage), np.maximum(high, self.coverage)])

    def test(self) -> Tests:
        """Test every region for each of `FAULTS`."""
        bias_error = np.maximum(self.spread, 1) / np.sqrt(self.effective_rows)
        sizes = np.where(self.spread > 1, LEAST_SPREAD, 1 / LEAST_SPREAD)
        strength = [self.bias / bias_error, self._spread_against(1.0)]
        beyond = [
            (self.bias - np.copysign(LEAST_BIAS, self.bias)) / bias_error,
            self._spread_against(sizes),
        ]
        tail, misses = self.miss_rate / 2, 1 - self.coverage
        for share, due in ((self.below, tail), (self.above, tail), (misses, self.miss_rate)):
            sizes = np.where(share > due, LEAST_TAIL, 1 / LEAST_TAIL)
            strength.append(self._share_against(share, due))
            beyond.append(self._share_against(share, np.minimum(due * sizes, (1 + due) / 2)))
        judged = np.where(self.weighted >= FEWEST_ROWS - 1e-9, strength, 0.0)
        return Tests(judged, np.sign(judged) * beyond > MARGIN)

    def _spread_against(self, expected: Array | float) -> Array:
        """Paulson's normal approximation to the F test."""
        root = (self.spread / expected) ** (2 / 3)
        own, other = 2 / 9 / np.maximum(self.tested_spread - 1, 1), 2 / 9 / self.calibrated_on
        return ((1 - other) * root - (1 - own)) / np.sqrt(own + other * root**2)

    def _share_against(self, share: Array, expected: Array | float) -> Array:
        """The signed root of the two-sample likelihood ratio, corrected for continuity."""
        gap = share - expected
        share = expected + np.sign(gap) * (abs(gap) - 0.5 / self.effective_rows).clip(min=0)
        m, n = self.tested, self.calibrated_on
        pooled = (m * share + n * expected) / (m + n)
        deviance = sum(
            rows * (rel_entr(p, pooled) + rel_entr(1 - p, 1 - pooled))
            for rows, p in ((m, share), (n, expected))
        )
        return np.sign(gap) * np.sqrt(2 * np.maximum(deviance, 0))
