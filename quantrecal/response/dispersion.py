"""Estimate the dispersion of a point prediction from held-out rows."""

import numpy as np
from scipy.optimize import brentq

from quantrecal.checks import Array

#: The sd, as a share of the mean, that a fit with no error at all is given.
LEAST_SPREAD = 1e-6


def wild(residuals: Array) -> Array:
    """The few rows, five at most, whose residual is over ten times any other's.

    A heavy tail has no such gap, so it keeps all its rows.
    """
    size = abs(residuals)
    if len(size) < 10:
        return np.zeros(len(size), dtype=bool)
    rank = -2 - min(len(size) // 100, 4)
    largest_tame = np.partition(size, rank)[rank]
    return size > 10 * (largest_tame or np.inf)


def overdispersion(residuals: Array, mean: Array, weights: Array) -> float:
    """The φ of the variance μ + φμ² at which Pearson's residuals have mean square 1."""

    def excess(log_phi: float) -> float:
        return float(np.average(residuals**2 / (1 + np.exp(log_phi) * mean), weights=weights) - 1)

    # Counts that vary no more than a Poisson's get a distribution that is all but Poisson.
    least = np.log(LEAST_SPREAD / mean.max())
    return float(np.exp(least if excess(least) <= 0 else brentq(excess, least, 200)))
