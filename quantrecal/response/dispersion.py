"""Estimate the dispersion of a point prediction from held-out rows."""

import numpy as np
from scipy.optimize import brentq

from quantrecal.checks import Array
from quantrecal.distributions.families.beta import Beta
from quantrecal.distributions.families.counts import NegativeBinomial
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.mean_family import MeanFamily

#: The sd, as a share of the mean, that a fit with no error at all is given.
_LEAST_SPREAD = 1e-6
#: An sd below this share of the mean is rounding error, and counts as none.
_ROUNDING = 1e-12
#: The search for a negative binomial's log φ ends here, beyond any data and short of overflow.
_GREATEST_LOG_DISPERSION = 200
#: A beta's variance is a share φ / (1 + φ) of μ(1 − μ). A wrong mean can take that past 1.
_GREATEST_BETA_SHARE = 0.9

#: An outlier's residual is over this many times any other's. A heavy tail has no such gap.
_OUTLIER_RATIO = 10
#: A small sample may have one outlier, and a larger one another for each hundred rows, up to five.
_FEWEST_ROWS_FOR_OUTLIERS = 10
_ROWS_PER_OUTLIER = 100
_MOST_OUTLIERS = 5


def estimate_dispersion(
    family: type[MeanFamily], y: Array, mean: Array, weights: Array, power: float | None
) -> float:
    """Pearson's estimate, Σw(y − μ)²/V(μ) ÷ Σw: for the normal family, the mean squared error.

    The log-normal's is the maximum likelihood estimate of sdlog². Outliers are left out.
    """
    if family is LogNormal:
        mean_square = _mean_square(np.log(y / mean), np.ones(len(y)), weights)
        # The log residuals have mean −φ/2 and variance φ, so their mean square is φ + φ²/4.
        return 2 * mean_square / (1 + (1 + mean_square) ** 0.5)
    if family is Beta:
        unit = np.sqrt(mean * (1 - mean))
        share = min(_mean_square((y - mean) / unit, unit, weights), _GREATEST_BETA_SHARE)
        return share / (1 - share)
    unit = mean ** ((power or family.variance_power) / 2)
    residuals = (y - mean) / unit
    if family is NegativeBinomial:
        return _overdispersion(residuals, mean, weights)
    return _mean_square(residuals, mean / unit, weights)


def _mean_square(residuals: Array, mean: Array, weights: Array) -> float:
    """The residuals' mean square, kept above zero. `mean` is in the same units as they are."""
    weights = weights * ~_outliers(residuals)
    estimate = float(np.average(residuals**2, weights=weights))
    scale = float(np.average(mean**2, weights=weights)) or 1.0
    return _LEAST_SPREAD**2 * scale if estimate < _ROUNDING**2 * scale else estimate


def _overdispersion(residuals: Array, mean: Array, weights: Array) -> float:
    """The φ of the variance μ + φμ² at which Pearson's residuals have mean square 1."""
    weights = weights * ~_outliers(residuals)

    def excess(log_phi: float) -> float:
        return float(np.average(residuals**2 / (1 + np.exp(log_phi) * mean), weights=weights) - 1)

    # Counts that vary no more than a Poisson's get a distribution that is all but Poisson.
    least = np.log(_LEAST_SPREAD / mean.max())
    log_phi = least if excess(least) <= 0 else brentq(excess, least, _GREATEST_LOG_DISPERSION)
    return float(np.exp(log_phi))


def _outliers(residuals: Array) -> Array:
    """A mask of the few rows whose residuals lie far beyond all the others."""
    size = abs(residuals)
    if len(size) < _FEWEST_ROWS_FOR_OUTLIERS:
        return np.zeros(len(size), dtype=bool)
    most = min(1 + len(size) // _ROWS_PER_OUTLIER, _MOST_OUTLIERS)
    largest_other = np.partition(size, -1 - most)[-1 - most]
    return size > _OUTLIER_RATIO * (largest_other or np.inf)
