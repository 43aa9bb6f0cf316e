"""Choose the family of a point prediction: by the model's loss, or else by the evidence in y."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from quantrecal.checks import Array
from quantrecal.distributions.families.by_name import MEAN_FAMILIES
from quantrecal.distributions.numerics.normal_scores import log_normal_mass
from quantrecal.response.description import Description
from quantrecal.response.mean_range import learn_mean_range
from quantrecal.response.point import PointPrediction, family_of_loss
from quantrecal.sample.order import canonical_order
from quantrecal.sample.splits import evenly_spaced

#: Enough rows to tell families apart, where the difference matters.
_MOST_JUDGED = 1000
#: A later candidate must gain this much log likelihood: odds of about 12 to 1.
CLEAR_GAIN = 2.5

#: Whole numbers are counts if a tenth of the positive ones are at most this…
_SMALL_COUNT = 25
_SMALL_SHARE = 0.1
#: …or if their errors have at most this many times a Poisson's variance. Prices have far more.
_POISSON_LIKE = 3
#: Up to this many times, a model that was trained on the Poisson loss is taken at its word.
_NEAR_POISSON = 2
#: From this many rows on, errors with just a Poisson's variance are no coincidence…
_ROWS_FOR_VARIANCE = 30
#: …so the normal pays this much log likelihood for fitting its own (Akaike's penalty)…
_PARAMETER_COST = 1.0
#: …and must be clearly likelier where the means are within this ratio, and so far from zero.
_NARROW_RATIO = 2

#: From amounts that are alike in size to ones that are very skewed.
_TWEEDIE_POWERS = (1.2, 1.5, 1.8)
#: With this share of zeros, a normal that is censored there is far from the predicted mean.
_HEAVY_ZEROS = 0.1
#: A model that predicts below zero for this share of the zeros describes the uncensored value.
_UNCENSORED_SHARE = 0.5


def choose_family(
    normal: Description, point: PointPrediction, y: Array, weights: Array, stays_open: bool
) -> Description:
    """The family for these held-out rows. `normal` has the bounds that were given or found.

    `stays_open` says that the user ruled out a floor at zero, which only the model overrules.
    """
    if y.min() < 0 or y.max() == 0:
        return normal
    rows = _Rows(normal, y, point.centre(), weights / weights.mean())
    if (stated := _stated(rows, point.loss_power)) is not None:
        return stated
    if stays_open or y.min() == y.max():
        return normal
    if ((y == 0) | (y == 1)).all():
        return rows.under("binomial")
    if rows.are_counts or (rows.are_whole and point.loss_power == 1 and y.min() > 0):
        return _for_counts(rows, has_floor=normal.bounds.low == 0 or point.loss_power == 1)
    return _for_positive(rows) if y.min() > 0 else _for_zeros(rows)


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
    def variance_ratio(self) -> float:
        """The mean squared error over the mean, which is 1 for Poisson counts."""
        return (self.normal.dispersion or 0) / np.average(self.y, weights=self.weights)

    @cached_property
    def are_counts(self) -> bool:
        if not self.are_whole:
            return False
        are_small = np.mean(self.y[self.y > 0] <= _SMALL_COUNT) >= _SMALL_SHARE
        return bool(are_small or self.variance_ratio <= _POISSON_LIKE)

    @cached_property
    def positive_range(self) -> tuple[float, float]:
        return learn_mean_range(self.y, self.mean, self.weights, np.inf)

    def under(self, family: str, power: float | None = None) -> Description:
        """The family with its dispersion, and with its own ends where no bound is closer."""
        kind = MEAN_FAMILIES[family]
        floor, ceiling = kind.mean_range
        mean_range = self.positive_range
        if ceiling < np.inf:
            mean_range = learn_mean_range(self.y, self.mean, self.weights, ceiling)
        point = PointPrediction(self.mean).held_to(mean_range, kind)
        dispersion = point.estimate_dispersion(family, self.y, self.weights, power)
        bounds = self.normal.bounds.inside(floor, ceiling)
        if bounds.low is None:
            bounds = bounds._replace(low=floor, reaches_low=not kind.needs_positive_y)
        if bounds.high is None and ceiling < np.inf:
            bounds = bounds._replace(high=ceiling, reaches_high=not kind.needs_positive_y)
        return Description(family, dispersion, power, bounds, mean_range)

    def best(self, candidates: Sequence[Description]) -> Description:
        """The likeliest of the candidates, or the first where none is clearly likelier."""
        likelihoods = np.array([self.log_likelihood(each) for each in candidates])
        likelihoods[0] += CLEAR_GAIN
        return candidates[int(likelihoods.argmax())]

    def log_likelihood(self, candidate: Description, rounded: bool = False) -> float:
        """That of the judged rows. `rounded` takes each y for all that would round to it."""
        y, mean, weights = self._judged
        dist = candidate.distribution(PointPrediction(mean))
        if rounded:
            masses = log_normal_mass(dist.to_scores(y - 0.5), dist.to_scores(y + 0.5))
            return float(weights @ masses)
        return float(weights @ dist.logpdf(y))

    @cached_property
    def _judged(self) -> tuple[Array, Array, Array]:
        order = canonical_order(self.y, self.mean, self.weights)
        rows = order[evenly_spaced(len(order), _MOST_JUDGED)]
        return self.y[rows], self.mean[rows], self.weights[rows]


def _stated(rows: _Rows, loss_power: float | None) -> Description | None:
    """The family of the loss on which the model was trained, if y allows it."""
    family, power = family_of_loss(loss_power)
    if family is None or (MEAN_FAMILIES[family].needs_positive_y and rows.y.min() == 0):
        return None
    if family == "poisson" and not (rows.are_whole and rows.variance_ratio <= _NEAR_POISSON):
        return None
    return rows.under(family, power)


def _for_counts(rows: _Rows, has_floor: bool) -> Description:
    """Without evidence of a floor they may be rounded measurements, so the normal competes."""
    counts = rows.best([rows.under("poisson"), rows.under("negative_binomial")])
    if has_floor:
        return counts
    gain = rows.log_likelihood(counts) - rows.log_likelihood(rows.normal, rounded=True)
    needed = CLEAR_GAIN
    if counts.family == "poisson" and len(rows.y) >= _ROWS_FOR_VARIANCE:
        is_narrow = rows.mean.max() < _NARROW_RATIO * rows.mean.min()
        needed = -CLEAR_GAIN if is_narrow else -_PARAMETER_COST
    return counts if gain > needed else rows.normal


def _for_positive(rows: _Rows) -> Description:
    bounds = rows.normal.bounds
    if bounds.high == 1 and rows.y.max() < 1:
        return rows.best([rows.normal, rows.under("beta")])
    if bounds.low == 0:
        return rows.best([rows.normal, rows.under("gamma"), rows.under("lognormal")])
    return rows.normal


def _for_zeros(rows: _Rows) -> Description:
    bounds, is_zero = rows.normal.bounds, rows.y == 0
    if bounds.low != 0:
        return rows.normal
    tweedies = [_matching_zeros(rows, power) for power in _TWEEDIE_POWERS]
    is_uncensored = np.sum(rows.mean < 0) > _UNCENSORED_SHARE * is_zero.sum()
    if is_zero.mean() < _HEAVY_ZEROS or is_uncensored or bounds.high is not None:
        return rows.best([rows.normal, *tweedies])
    return rows.best(tweedies)


def _matching_zeros(rows: _Rows, power: float) -> Description:
    """The Tweedie that expects as many zeros as there are. Pearson's estimate is far noisier."""
    rates = rows.mean.clip(*rows.positive_range) ** (2 - power) / (2 - power)
    zeros = np.average(rows.y == 0, weights=rows.weights)

    def excess(log_dispersion: float) -> float:
        return np.average(np.exp(-rates / np.exp(log_dispersion)), weights=rows.weights) - zeros

    # P(Y = 0) is exp(−rate / φ), so each row alone would need φ = rate / −log(zeros).
    least, greatest = np.log(np.array([rates.min() / 2, rates.max() * 2]) / -np.log(zeros))
    dispersion = float(np.exp(brentq(excess, least, greatest)))
    return replace(rows.under("tweedie", power), dispersion=dispersion)
