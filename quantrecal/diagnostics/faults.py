"""Measure and test the faults of many regions at once, from sums over their rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri, rel_entr

from quantrecal.checks import Array
from quantrecal.diagnostics.totals import Totals

#: The chance of calling a right forecast wrong is at most this. The whole, the runs of bins, the
#: boxes and the scan over time get equal shares, which Bonferroni's rule divides among their tests.
FALSE_ALARMS = 0.05
FAMILY_ERROR_RATE = FALSE_ALARMS / 4
MOST_FINDINGS = 5
#: The least size that counts: a bias in predicted sds; a ratio of sds, of totals or of numbers
#: of zeros; and the ratio of misses in one tail or both to their due. Ratios go both ways.
LEAST_BIAS, LEAST_RATIO, LEAST_TAIL = 0.1, 1.1, 1.5
#: The least mean gap between the calibration curve and the diagonal, once bias is removed.
LEAST_GAP = 0.02
#: A region with fewer effective rows is not tested.
FEWEST_ROWS = 10
#: The order of the first axis of the arrays in `Tests`. The last three need `Totals`.
FAULTS = ("bias", "spread", "below", "above", "misses", "total", "zeros", "sizes")
#: Half the width of a 95% interval, in standard errors.
MARGIN = 1.96

#: Scores are clipped, so that no verdict rests on a few outliers. That leaves them this variance.
CLIP = 2.5
_CLIPPED_VARIANCE = 0.97756
#: Stands for "no calibration noise" in formulas that need a finite number of rows.
_ENDLESS = 1e9


class Noise(NamedTuple):
    """What makes a region's measures vary, besides its rows and the correlation of their scores."""

    #: The variance from the calibration rows that all regions share, and the part that grows as a
    #: region shrinks. Both are for the mean score over all rows.
    shared: float = 0.0
    local: float = 0.0
    #: The design effects of the total, the zeros and the other outcomes' sizes. Where most rows
    #: are 0, these can be dependent though the randomised scores are hardly correlated.
    design_effects: tuple[float, ...] = (1.0, 1.0, 1.0)
    #: Whether outcomes are censored, so that the total is one of events and not of y.
    counts_events: bool = False

    def calibration_rows(self, share: Array) -> Array:
        """The number of calibration rows whose noise a region with this share of the rows has."""
        return 1 / (1 / _ENDLESS + self.shared + self.local / np.maximum(share, 1 / _ENDLESS))


def summands(scores: Array, weights: Array, miss_rate: float, totals: Totals | None) -> Array:
    """What each row adds to a region's sums, as (terms, rows)."""
    z, limit = scores.clip(-CLIP, CLIP), ndtri(miss_rate / 2)
    terms = [1, weights, z, z * z, scores < limit, scores > -limit]
    return np.array([weights > 0, *(weights * term for term in terms), *(totals or ())])


def critical_value(tests: Array | float, error_rate: float = FAMILY_ERROR_RATE) -> Array:
    """The strength that each of so many two-sided tests must pass."""
    return -ndtri(error_rate / np.maximum(tests, 1) / 2)


def chance_band(expected: Array | float, rows: Array | float) -> tuple[Array, Array]:
    """Where a share of `rows` falls 95% of the time if its true value is `expected`."""
    reach = MARGIN * np.sqrt(expected * (1 - expected) / rows)
    return (expected - reach).clip(min=0), (expected + reach).clip(max=1)


class Tests(NamedTuple):
    #: Each fault's signed statistic, about standard normal if the forecast is right.
    strength: Array
    #: Whether its whole 95% interval, or for a total its estimate, lies beyond its least size.
    large: Array

    def proven(self, critical: Array | float) -> Array:
        """The strength of each fault that is both significant and large, and otherwise 0."""
        return self.strength * (self.large & (abs(self.strength) > critical))


@dataclass(frozen=True)
class Measures:
    """One value a region. Regions without rows have NaN."""

    rows: Array
    weight: Array
    #: The rows' effective number by their weights alone.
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
    totals: Totals | None
    design_effects: tuple[float, ...]
    counts_events: bool

    @classmethod
    def of(
        cls, sums: Array, pairs: Array, total: float, noise: Noise, miss_rate: float
    ) -> Measures:
        """From sums of `summands` and `Correlation`'s `pairs`, where all rows weigh `total`."""
        rows, weight = sums[0], np.where((sums[0] > 0) & (sums[1] > 0), sums[1], np.nan)
        mean_weight, mean, square, below, above = sums[2:7] / weight
        centre_pairs, spread_pairs = pairs.clip(min=0) / weight
        weighted, tested_spread, tested = (
            np.clip(weight / np.maximum(mean_weight + shared, 1e-300), 1, rows)
            for shared in (0, spread_pairs, np.maximum(centre_pairs, spread_pairs))
        )
        variance = (square - mean**2).clip(min=1e-12) * tested / np.maximum(tested - 1, 1)
        spread = np.sqrt(variance / _CLIPPED_VARIANCE)
        sizes = (rows, weight, weighted, tested_spread, tested)
        calibrated_on = noise.calibration_rows(weight / total)
        shape = (mean, spread, below.clip(0, 1), above.clip(0, 1))
        totals = Totals(*sums[7:]) if len(sums) > 7 else None
        of_totals = totals, noise.design_effects, noise.counts_events
        return cls(*sizes, calibrated_on, *shape, miss_rate, *of_totals)

    @property
    def effective_rows(self) -> Array:
        """The number of independent rows as noisy as the test and calibration rows together."""
        return 1 / (1 / self.tested + 1 / self.calibrated_on)

    @property
    def coverage_rows(self) -> Array:
        """`effective_rows` for the coverage, which a shared error moves less than the bias."""
        return 1 / (1 / self.tested_spread + 1 / self.calibrated_on)

    @property
    def coverage(self) -> Array:
        return (1 - self.below - self.above).clip(min=0)

    @property
    def total_size(self) -> Array:
        """The log of the observed total over the predicted one, in multiples of its least size."""
        if self.totals is None:
            return np.zeros(len(self.rows))
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio = self.totals.observed.clip(min=0) / self.totals.predicted
            return np.log(ratio) / np.log(LEAST_RATIO)

    def coverage_interval(self) -> Array:
        """Jeffreys' 95% interval, as (2, regions)."""
        hits = self.coverage * self.tested_spread
        misses = self.tested_spread - hits
        low, high = betaincinv(hits + 0.5, misses + 0.5, ndtr([[-MARGIN], [MARGIN]]))
        return np.array([np.minimum(low, self.coverage), np.maximum(high, self.coverage)])

    def test(self) -> Tests:
        """Test every region for each of `FAULTS`: against no fault, and against its least size."""
        bias_error = np.maximum(self.spread, 1) / np.sqrt(self.effective_rows)
        least_spread = LEAST_RATIO ** np.sign(self.spread - 1)
        pairs = [
            _shift_tests(self.bias, bias_error),
            (self._spread_against(1.0), self._spread_against(least_spread)),
        ]
        tail, misses = self.miss_rate / 2, 1 - self.coverage
        for share, due in ((self.below, tail), (self.above, tail), (misses, self.miss_rate)):
            least = np.minimum(due * LEAST_TAIL ** np.sign(share - due), (1 + due) / 2)
            pairs.append((self.share_against(share, due), self.share_against(share, least)))
        strength, beyond = np.zeros((2, len(FAULTS), len(self.rows)))
        if self.totals is not None:
            pairs += self._test_totals(self.totals)
        strength[: len(pairs)], beyond[: len(pairs)] = zip(*pairs, strict=True)
        is_tested = (self.weighted >= FEWEST_ROWS - 1e-9) & np.isfinite(strength)
        strength = np.where(is_tested, strength, 0.0)
        return Tests(strength, np.nan_to_num(beyond) * np.sign(strength) > MARGIN)

    @np.errstate(invalid="ignore", divide="ignore")
    def _test_totals(self, totals: Totals) -> list[tuple[Array, Array]]:
        for_total, for_zeros, for_sizes = (
            np.maximum(effect, self.weighted / self.tested) + self.weighted / self.calibrated_on
            for effect in self.design_effects
        )
        total = totals.total_strength(for_total)
        is_large = abs(self.total_size) > 1
        observed, expected, _ = totals.rarer_outcomes(self.weight)
        factors = (1.0, LEAST_RATIO ** np.sign(observed - expected))
        zeros, beyond = (totals.zeros_strength(self.weight, each, for_zeros) for each in factors)
        size_error = np.sqrt(totals.positive_squares * for_sizes) / totals.positive
        sizes, sizes_beyond = _shift_tests(totals.positive_scores / totals.positive, size_error)
        # Wrong sizes also matter where they put the total far off.
        sizes_beyond = np.where(is_large & (sizes * self.total_size > 0), sizes, sizes_beyond)
        return [(total, total * is_large), (zeros, beyond), (sizes, sizes_beyond)]

    def _spread_against(self, expected: Array | float) -> Array:
        """Paulson's normal approximation to the F test."""
        root = (self.spread / expected) ** (2 / 3)
        own, other = 2 / 9 / np.maximum(self.tested_spread - 1, 1), 2 / 9 / self.calibrated_on
        return ((1 - other) * root - (1 - own)) / np.sqrt(own + other * root**2)

    def share_against(self, share: Array, expected: Array | float) -> Array:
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


def _shift_tests(mean: Array, error: Array) -> tuple[Array, Array]:
    """A mean of normal scores in standard errors: from 0, and from the least bias on its side."""
    return mean / error, (mean - np.copysign(LEAST_BIAS, mean)) / error
