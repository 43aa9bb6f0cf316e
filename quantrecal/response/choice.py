"""Choose the family of a point prediction.

The values of y say which families are possible, and the likelihood chooses among them. That family
then competes with the normal on a quantile score. The likelihood would not do there: it rewards a
skewed shape, which recalibration supplies anyway, even where the family's variance function is
wrong and makes some rows' intervals far too wide.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.by_name import MEAN_FAMILIES
from quantrecal.response.description import Description
from quantrecal.response.mean_range import learn_mean_range
from quantrecal.response.point import PointPrediction, family_of_loss
from quantrecal.sample.order import canonical_order
from quantrecal.sample.splits import evenly_spaced

#: Families are compared on at most this many rows.
_MOST_ROWS = 1000
#: A later candidate must gain this much log likelihood, which is odds of about 12 to 1.
CLEAR_GAIN = 2.5
#: The normal scores of the quantiles on which a family and the normal are compared.
_SCORED = np.linspace(-2, 2, 7)[:, None]
#: The second choice must score better by a standard error and this share. Two forecasts that are
#: all but equal have hardly any standard error.
_LEAST_GAIN = 0.01

#: Whole numbers are counts if this share of the positive ones are small, or if their errors have
#: at most this many times a Poisson's variance. Prices have far more.
_SMALL_SHARE = 0.1
_SMALL_COUNT = 25
_POISSON_LIKE = 3
#: Tweedie's power, where the model's loss gives none.
_POWER = 1.5


def choose_family(
    normal: Description, point: PointPrediction, y: Array, weights: Array, stays_open: bool
) -> Description:
    """The family for these held-out rows. `normal` has the bounds that were given or found.

    `stays_open` says that the user ruled out a floor at zero, which only the model overrules.
    """
    if y.min() < 0 or y.max() == 0:
        return normal
    rows = _Rows(normal, y, point.centre(), weights / weights.mean())
    if (stated := _family_of_loss(rows, point.loss_power)) is not None:
        return stated
    if stays_open or y.min() == y.max():
        return normal
    if ((y == 0) | (y == 1)).all():
        return rows.under("binomial")

    has_floor = normal.bounds.low == 0
    if rows.are_counts:
        return _for_counts(rows, has_floor)
    if y.min() == 0:
        return rows.better(rows.tweedie(), normal) if has_floor else normal
    if normal.bounds.high == 1 and y.max() < 1:
        return rows.better(normal, rows.under("beta"))
    return rows.better(normal, rows.likeliest("gamma", "lognormal")) if has_floor else normal


@dataclass(frozen=True)
class _Rows:
    """Outcomes that are not negative, with their predictions and weights of mean 1."""

    normal: Description
    y: Array
    mean: Array
    weights: Array

    @cached_property
    def are_whole(self) -> bool:
        return bool((self.y == np.floor(self.y)).all())

    @cached_property
    def are_counts(self) -> bool:
        are_small = np.quantile(self.y[self.y > 0], _SMALL_SHARE) <= _SMALL_COUNT
        poisson_variance = np.average(self.y, weights=self.weights)
        is_poisson_like = (self.normal.dispersion or 0) <= _POISSON_LIKE * poisson_variance
        return self.are_whole and bool(are_small or is_poisson_like)

    def under(self, family: str, power: float | None = None) -> Description:
        """The family with its dispersion, and with its own ends where no bound is closer."""
        kind = MEAN_FAMILIES[family]
        floor, ceiling = kind.mean_range
        mean_range = learn_mean_range(self.y, self.mean, self.weights, ceiling)
        point = PointPrediction(self.mean).held_to(mean_range, kind)
        dispersion = point.estimate_dispersion(family, self.y, self.weights, power)
        bounds = self.normal.bounds.inside(floor, ceiling)
        if bounds.low is None:
            bounds = bounds._replace(low=floor, reaches_low=not kind.needs_positive_y)
        if bounds.high is None and ceiling < np.inf:
            bounds = bounds._replace(high=ceiling, reaches_high=not kind.needs_positive_y)
        return Description(family, dispersion, power, bounds, mean_range)

    def tweedie(self) -> Description:
        """The Tweedie that expects as many zeros as there are, unlike Pearson's estimate."""
        tweedie = self.under("tweedie", _POWER)
        assert tweedie.mean_range is not None
        rates = self.mean.clip(*tweedie.mean_range) ** (2 - _POWER) / (2 - _POWER)
        zeros = np.average(self.y == 0, weights=self.weights)

        def excess(log_dispersion: float) -> float:
            return np.average(np.exp(-rates / np.exp(log_dispersion)), weights=self.weights) - zeros

        # P(Y = 0) is exp(−rate / φ), so each row alone would need φ = rate / −log(zeros).
        least, greatest = np.log(np.array([rates.min() / 2, rates.max() * 2]) / -np.log(zeros))
        return replace(tweedie, dispersion=float(np.exp(brentq(excess, least, greatest))))

    def likeliest(self, first: str, second: str) -> Description:
        """The first family, unless the second is clearly likelier."""
        candidates = self.under(first), self.under(second)
        y, weights = self.y[self._compared], self.weights[self._compared]
        usual, other = (weights @ self._forecast(each).logpdf(y) for each in candidates)
        return candidates[bool(other > usual + CLEAR_GAIN)]

    def better(self, first: Description, second: Description) -> Description:
        """The first description, unless the second has a clearly better quantile score.

        Recalibration corrects a model that is too high or too low throughout, so both are scored
        around predictions that have y's total.
        """
        predicted = self.weights @ self.mean
        factor = self.weights @ self.y / predicted if predicted > 0 else 1
        unbiased = replace(self, mean=factor * self.mean)
        losses = [unbiased._quantile_score(each.family) for each in (first, second)]
        gains = self.weights[self._compared] * (losses[0] - losses[1])
        needed = gains.std() / np.sqrt(len(gains)) + _LEAST_GAIN * losses[0].mean()
        return second if gains.mean() > needed else first

    def _quantile_score(self, family: str | None) -> Array:
        """Each row's pinball losses, scaled so that the tails count as much as the centre."""
        if family is None:
            variance = PointPrediction(self.mean).estimate_dispersion(None, self.y, self.weights)
            candidate = replace(self.normal, dispersion=variance)
        else:
            candidate = self.tweedie() if family == "tweedie" else self.under(family)
        errors = self.y[self._compared] - self._forecast(candidate).from_scores(_SCORED)
        levels = ndtr(_SCORED)
        losses = errors * (levels - (errors < 0))
        return (losses / np.sqrt(levels * (1 - levels))).sum(axis=0)

    def _forecast(self, candidate: Description) -> Distribution:
        return candidate.distribution(PointPrediction(self.mean[self._compared]))

    @cached_property
    def _compared(self) -> Array:
        order = canonical_order(self.y, self.mean, self.weights)
        return order[evenly_spaced(len(order), _MOST_ROWS)]


def _for_counts(rows: _Rows, has_floor: bool) -> Description:
    """Large whole numbers, or ones without a floor, may also be rounded measurements."""
    counts = rows.likeliest("poisson", "negative_binomial")
    if counts.family == "poisson":
        # The normal wins where the errors are smaller than a Poisson's.
        return rows.better(counts, rows.normal)
    if np.median(rows.y) <= _SMALL_COUNT:
        return counts if has_floor else rows.better(counts, rows.normal)
    return rows.better(rows.normal, counts)


def _family_of_loss(rows: _Rows, loss_power: float | None) -> Description | None:
    """The family of the loss on which the model was trained, if y allows it."""
    family, power = family_of_loss(loss_power)
    has_zeros = rows.y.min() == 0
    if family == "poisson":
        # That loss says nothing of the dispersion, and it also serves for amounts with zeros.
        are_counts = rows.are_counts or (rows.are_whole and not has_zeros)
        return rows.likeliest("poisson", "negative_binomial") if are_counts else None
    if family is None or (has_zeros and MEAN_FAMILIES[family].needs_positive_y):
        return None
    return rows.under(family, power)
