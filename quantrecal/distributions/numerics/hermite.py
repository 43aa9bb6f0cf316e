"""How much of a correlation between normal scores survives in the outcomes (Mehler's formula)."""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import is_atom, log_normal_mass, log_phi
from quantrecal.frames import spread_rows

#: An even grid, since a count's quantile function has steps, and its normal weights.
_GRID = np.linspace(-4, 4, 161)
_WEIGHTS = np.exp(log_phi(_GRID)) / np.exp(log_phi(_GRID)).sum()
#: Enough rows to show what a typical forecast is like.
TYPICAL_ROWS = 100
#: Enough terms of Mehler's series for correlations up to about 0.9.
_TERMS = 12
#: About the linearity of an event with a chance of 1 in 1,000, below which the grid is too coarse.
_LEAST_LINEARITY = 0.01


def linearity(dist: Distribution) -> float:
    """The squared correlation of a typical row's y with its normal score: 1 for a normal."""
    y = dist[spread_rows(len(dist), TYPICAL_ROWS)].from_scores(_GRID[:, None])
    y = y[:, np.isfinite(y).all(axis=0) & (y[0] < y[-1])]
    if y.size == 0:
        return 1.0
    y = (y - _WEIGHTS @ y) / (y[-1] - y[0])
    squares = np.square(_WEIGHTS * _GRID @ y) / (_WEIGHTS @ np.square(y))
    return max(float(squares.mean()), _LEAST_LINEARITY)


def latent_correlation(observed: Array, dist: Distribution) -> Array:
    """The Gaussian copula's correlation under which randomised scores have the `observed` one.

    Randomising a score within its atom keeps only the atom's mean score, and so weakens it.
    """
    y = dist.from_scores(_GRID[:, None])
    low, high = dist.to_scores_below(y), dist.to_scores(y)
    with np.errstate(invalid="ignore", over="ignore"):
        log_mass = log_normal_mass(low, high)
        atom_means = np.exp(log_phi(low) - log_mass) - np.exp(log_phi(high) - log_mass)
    kept = np.where(is_atom(low, high), atom_means, _GRID[:, None]).mean(axis=1)
    powers = np.arange(1, _TERMS + 1)
    terms = np.square(_WEIGHTS * kept @ hermevander(_GRID, _TERMS)[:, 1:]) / factorial(powers)
    latent = np.linspace(0, 1, 101)
    return np.interp(observed, latent[:, None] ** powers @ terms, latent)
