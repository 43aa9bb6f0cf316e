"""Whether counts or amounts add up to what was forecast, in many regions at once.

A mean can be far off while nearly every normal score is right, as where most rows are 0. So the
total is tested on the response's own scale. A heavy-tailed total is noisy, and its two parts
often show more: the number of zeros, and the sizes of the other outcomes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammaincc, log_ndtr, ndtr, ndtri, ndtri_exp

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.recalibration.scoring import LAST_SCORE

#: y is an amount, whose totals have a meaningful ratio, if its total is this share of Σ|y|.
_ONE_SIGN = 0.8


class Totals(NamedTuple):
    """Weighted terms for each row, or their sums for each region."""

    observed: Array
    predicted: Array
    #: The total's variance according to the forecast, and according to the errors.
    variance: Array
    squared_errors: Array
    #: The number of zeros, its expectation and its variance. They are 0 if no zero can occur.
    zeros: Array
    expected_zeros: Array
    zeros_variance: Array
    #: For outcomes above 0: the weight, its square, and the normal score given that y > 0.
    positive: Array
    positive_squares: Array
    positive_scores: Array

    @classmethod
    def of(
        cls, y: Array, dist: Distribution, scores: Array, weights: Array, clip: float
    ) -> Totals | None:
        """None unless y is a count or an amount, and the forecast has a finite mean."""
        kept = weights > 0
        if not (dist.is_count or weights @ y >= _ONE_SIGN * (weights @ abs(y))):
            return None
        mean = np.where(kept, dist.mean(), 0)
        if not (np.isfinite(mean).all() and weights @ mean > 0):
            return None
        # An infinite variance would turn the sums over runs of bins into NaN.
        variance = np.nan_to_num(dist.var(), posinf=np.finfo(float).max ** 0.5)
        chance, given_positive = np.zeros((2, len(y)))
        if dist.has_atoms:
            at_zero = dist.to_scores(np.zeros(len(y)))
            chance = ndtr(at_zero) - ndtr(dist.to_scores_below(np.zeros(len(y))))
            with np.errstate(invalid="ignore"):
                log_beyond = log_ndtr(-scores) - log_ndtr(-at_zero)
            # An outcome that the forecast rules out lies beyond all that it allows.
            log_beyond = np.nan_to_num(log_beyond, nan=-np.inf).clip(max=0)
            given_positive = -ndtri_exp(log_beyond).clip(-clip, clip)
        has_zeros = bool(chance[kept].any())
        positive = weights * (y > 0) * has_zeros
        return cls(
            observed=weights * y,
            predicted=weights * mean,
            variance=weights**2 * variance,
            squared_errors=np.square(weights * (y - mean)),
            zeros=weights * (y == 0) * has_zeros,
            expected_zeros=weights * chance,
            zeros_variance=weights**2 * chance * (1 - chance),
            positive=positive,
            positive_squares=positive**2,
            positive_scores=positive * given_positive,
        )

    @classmethod
    def of_events(cls, is_event: Array, last_seen: Array, weights: Array) -> Totals:
        """The events, against each row's cumulative hazard up to the score that it was `last_seen`.

        This is the one-sample log-rank test, which loses nothing to the censoring.
        """
        hazard = -log_ndtr(-last_seen.clip(max=LAST_SCORE))
        counts = weights * is_event, weights * hazard
        variances = weights**2 * hazard, np.square(weights * (is_event - hazard))
        return cls(*counts, *variances, *np.zeros((len(cls._fields) - 4, len(weights))))

    def design_effects(
        self, weights: Array, design_effect: Callable[[Array, Array], float]
    ) -> tuple[float, ...]:
        """Those of the rows' total, zeros and sizes, by a function of values and their weights."""
        kept = weights > 0
        residuals = (
            self.observed - self.predicted,
            self.zeros - self.expected_zeros,
            self.positive_scores,
        )
        return tuple(design_effect(each[kept] / weights[kept], weights[kept]) for each in residuals)

    def total_strength(self, inflation: Array) -> Array:
        """The larger variance is taken, so that neither one huge outcome nor its lack is proof."""
        variance = np.maximum(self.variance, self.squared_errors) * inflation
        unit = variance / np.maximum(self.observed, self.predicted)
        return _poisson_score(self.observed.clip(min=0) / unit, self.predicted / unit)

    def rarer_outcomes(self, weight: Array) -> tuple[Array, Array, Array]:
        """The observed and the expected number of zeros, or of non-zeros if those are rarer.

        The sign that comes with them is 1 for zeros and −1 for non-zeros.
        """
        are_rare = self.expected_zeros < weight / 2
        observed = np.where(are_rare, self.zeros, weight - self.zeros)
        expected = np.where(are_rare, self.expected_zeros, weight - self.expected_zeros)
        return observed, expected, np.where(are_rare, 1, -1)

    def zeros_strength(self, weight: Array, factor: Array | float, inflation: Array) -> Array:
        """Against `factor` times the expected number of the rarer outcomes."""
        observed, expected, sign = self.rarer_outcomes(weight)
        unit = self.zeros_variance / expected * inflation
        # A single outcome condemns no forecast, however unlikely the forecast made it.
        due = np.maximum(factor * expected / unit, np.minimum(observed / unit, 1))
        return sign * _poisson_score(observed / unit, due)

    def mended(self, inside: Array, weights: Array) -> Totals:
        """The rows' terms as they would be if the three sums were right over the rows `inside`."""
        sums = Totals(*(terms[inside].sum() for terms in self))
        observed, expected, sign = sums.rarer_outcomes(weights[inside].sum())
        rarer = self.expected_zeros if sign > 0 else weights - self.expected_zeros
        with np.errstate(invalid="ignore", divide="ignore"):
            changes = {
                "predicted": self.predicted * (sums.observed / sums.predicted - 1),
                "expected_zeros": sign * rarer * (observed / expected - 1),
                "positive_scores": -self.positive * sums.positive_scores / sums.positive,
            }
        return self._replace(
            **{
                name: getattr(self, name) + inside * np.where(np.isfinite(change), change, 0)
                for name, change in changes.items()
            }
        )


def _poisson_score(observed: Array, expected: Array) -> Array:
    """The signed normal score of a Poisson count's tail probability, for counts of any value."""
    tail = np.where(
        observed > expected, gammainc(observed, expected), gammaincc(observed + 1, expected)
    )
    # Where the tail underflows, Anscombe's square root still ranks the regions.
    size = np.where(tail > 0, -ndtri(tail.clip(max=0.5)), 2 * abs(observed**0.5 - expected**0.5))
    return np.sign(observed - expected) * size
