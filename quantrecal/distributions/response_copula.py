"""The Gaussian copula that joins the responses of one row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtri

from quantrecal.checks import Array
from quantrecal.distributions.numerics.normal_scores import (
    is_atom,
    log_normal_mass,
    log_phi,
    score_between,
)
from quantrecal.records import Record, read_only

#: How many fixed points stand for the copula in an integral.
POINTS = 4096
#: How many score vectors set the level of a region, and how many quantiles that of a box.
REFERENCE_POINTS = 1000


@cache
def uniform_points(width: int) -> Array:
    """Scrambled Sobol points, as (POINTS, width). Each leading power of two is balanced too."""
    from scipy.stats import qmc

    return read_only(qmc.Sobol(width, bits=52, seed=0).random(POINTS))


@dataclass(frozen=True, eq=False)
class ResponseCopula(Record):
    """The correlation of the responses' normal scores, and a sample of such scores.

    Real scores are often extreme together more than a Gaussian copula expects. So the levels of
    boxes and regions are set on the sample, which comes from the calibration rows.
    """

    kind = "response_copula/1"

    correlation: Array
    #: Evenly spaced quantiles of a row's largest absolute score.
    largest: Array
    #: Equally likely score vectors, as (points, responses).
    scores: Array
    #: How much larger each one's squared Mahalanobis distance is out of fold.
    optimism: Array

    @classmethod
    def gaussian(cls, correlation: Array) -> ResponseCopula:
        """The copula whose sample is its own."""
        scores = gaussian_scores(correlation)
        return cls.of_sample(correlation, scores, np.ones(POINTS), np.zeros(POINTS))

    @classmethod
    def of_sample(
        cls, correlation: Array, scores: Array, weights: Array, optimism: Array
    ) -> ResponseCopula:
        """Keeps a systematic sample of the weighted `scores`, in order of their distance."""
        largest = abs(scores).max(axis=1)
        kept = _systematic(distances(scores, correlation) + optimism, weights)
        return cls(
            correlation, largest[_systematic(largest, weights)], scores[kept], optimism[kept]
        )

    @cached_property
    def root(self) -> Array:
        return np.linalg.cholesky(self.correlation)

    def box_score(self, miss: float) -> float:
        """The score that a row's largest absolute one exceeds with probability `miss`.

        It lies between that of a single response and Bonferroni's, as it must for any copula.
        """
        single, bonferroni = -ndtri(miss / 2), -ndtri(miss / 2 / len(self.correlation))
        probs = (np.arange(len(self.largest)) + 0.5) / len(self.largest)
        found = np.interp(1 - miss, probs, self.largest, right=bonferroni)
        return float(np.clip(found, single, bonferroni))

    def log_density(self, low: Array, high: Array, shares: Array) -> Array:
        """The copula's factor in a joint density, by the GHK simulator (Keane, 1994).

        Each outcome has the scores from `low` to `high`, which differ only at an atom. Responses
        lie along the first axis. `shares` picks one score within each atom, given the responses
        before it, and the factor's mean over uniform shares is exact. It does not depend on them
        if only one response has atoms.
        """
        at_atom = is_atom(low, high)
        has_atoms = at_atom.reshape(len(high), -1).any(axis=1)
        order = has_atoms.argsort(kind="stable")
        root = np.linalg.cholesky(self.correlation[np.ix_(order, order)])
        shocks, total = np.empty(high.shape), np.zeros(high.shape[1:])
        for step, j in enumerate(order):
            centre, spread = np.tensordot(root[step, :step], shocks[:step], 1), root[step, step]
            shocks[step] = (high[j] - centre) / spread
            term = log_phi(shocks[step]) - np.log(spread) - log_phi(high[j])
            if has_atoms[j]:
                below = (low[j] - centre) / spread
                mass = log_normal_mass(below, shocks[step]) - log_normal_mass(low[j], high[j])
                term = np.where(at_atom[j], mass, term)
                shocks[step] = score_between(below, shocks[step], shares[j])
            total += term
        return total


def gaussian_scores(correlation: Array) -> Array:
    """The fixed points of a Gaussian copula, as (POINTS, responses)."""
    return ndtri(uniform_points(len(correlation))) @ np.linalg.cholesky(correlation).T


def distances(scores: Array, correlation: Array) -> Array:
    """Each row's squared Mahalanobis distance from zero."""
    return np.square(np.linalg.solve(np.linalg.cholesky(correlation), scores.T)).sum(axis=0)


def _systematic(values: Array, weights: Array) -> Array:
    """The positions of evenly spaced weighted quantiles."""
    order = values.argsort(kind="stable")
    running = weights[order].cumsum()
    wanted = (np.arange(REFERENCE_POINTS) + 0.5) / REFERENCE_POINTS * running[-1]
    return order[running.searchsorted(wanted)]
