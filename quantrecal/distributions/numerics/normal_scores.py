"""Probabilities as normal scores, z = Φ⁻¹(p), which stay exact where p rounds to 0 or 1."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from quantrecal.checks import Array

#: Scores this close count as equal, so that rounding cannot make `ppf(cdf(k))` exceed k.
SCORE_FUZZ = 1e-10
#: A jump in the scores that is larger than this is an atom, and not rounding.
_LEAST_JUMP = 1e-9


def log_phi(z: Array) -> Array:
    """The standard normal's log density."""
    return -0.5 * (z * z + np.log(2 * np.pi))


def log_normal_mass(low: Array, high: Array) -> Array:
    """log(Φ(high) − Φ(low)), from the smaller tail."""
    upper_tail = low > 0
    near = log_ndtr(np.where(upper_tail, -low, high))
    far = log_ndtr(np.where(upper_tail, -high, low))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(low < high, near + np.log(-np.expm1(far - near)), -np.inf)


def score_between(low: Array, high: Array, share: Array) -> Array:
    """The score that lies `share` of the way from Φ(low) to Φ(high): the randomised PIT."""
    with np.errstate(divide="ignore", invalid="ignore"):
        sign = np.where(low + high > 0, -1.0, 1.0)
        parts = np.log1p(-share) + log_ndtr(sign * low), np.log(share) + log_ndtr(sign * high)
        return np.where(low < high, sign * ndtri_exp(np.logaddexp(*parts)), high)


@np.errstate(invalid="ignore")
def is_atom(below: Array, at: Array) -> Array:
    """Whether a y has probability of its own, from the scores of P(Y < y) and P(Y ≤ y)."""
    return at - below > _LEAST_JUMP


def with_atoms(density: Array, below: Array, at: Array) -> Array:
    """The log `density`, replaced by the log mass at atoms."""
    return np.where(is_atom(below, at), log_normal_mass(below, at), density)
