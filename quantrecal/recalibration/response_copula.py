"""Fit the copula of several responses to their out-of-fold normal scores."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.numerics.normal_scores import is_atom, score_between
from quantrecal.distributions.response_copula import (
    POINTS,
    ResponseCopula,
    distances,
    gaussian_scores,
)
from quantrecal.recalibration.joint_scores import JointScores
from quantrecal.recalibration.scoring import LAST_SCORE
from quantrecal.sample.order import canonical_order
from quantrecal.sample.splits import Seed

#: Scores are clipped here for their moments, so that no outlier decides a correlation.
_CLIP = 4
#: The steps of stochastic EM, which suffice unless nine tenths of a response are missing.
_SWEEPS = 40
#: The numbers of weights of independence that are tried, and of folds.
_SHRINKAGES, _FOLDS = 50, 10
#: In setting levels, the Gaussian copula counts as this many calibration rows.
_PRIOR_ROWS = 100


def learn_response_copula(gathered: JointScores, size: float, seed: Seed) -> ResponseCopula:
    """`size` is the number of independent rows that the calibration rows are worth."""
    rng = np.random.default_rng(seed)
    order = canonical_order(*gathered.high.T, gathered.weights)
    order = order[gathered.weights[order] > 0]
    weights = gathered.weights[order] / gathered.weights.sum()
    scores = _completed(gathered.low[order], gathered.high[order], weights, rng)

    groups = gathered.rows.groups
    units = np.arange(len(order))
    if groups is not None:
        units = np.unique(groups[gathered.kept[order]], return_inverse=True)[1]
    folds = rng.permutation(units.max() + 1)[units] % _FOLDS
    correlation, optimism = _cross_validated(scores, weights, folds)
    return ResponseCopula.of_sample(
        correlation,
        np.concatenate([scores, gaussian_scores(correlation)]),
        np.concatenate([min(size, len(order)) * weights, np.full(POINTS, _PRIOR_ROWS / POINTS)]),
        np.concatenate([optimism, np.zeros(POINTS)]),
    )


def _completed(low: Array, high: Array, weights: Array, rng: np.random.Generator) -> Array:
    """Scores drawn for atoms and gaps, given each row's others, by stochastic EM (Hoff, 2007).

    Drawing them independently would weaken the correlations.
    """
    is_open, width = is_atom(low, high), low.shape[1]
    scores = score_between(low, high, rng.random(low.shape)).clip(-LAST_SCORE, LAST_SCORE)
    open_columns = np.flatnonzero(is_open.any(axis=0))
    # One imaginary row for each response keeps the regressions stable, as in an inverse Wishart.
    prior = width / (len(scores) + width)
    for _ in range(_SWEEPS if len(open_columns) else 0):
        precision = np.linalg.inv(_shrunk(_correlation(scores, weights), prior))
        for j in open_columns:
            rows = is_open[:, j]
            centre = (scores[:, j] - scores @ precision[j] / precision[j, j])[rows]
            spread = precision[j, j] ** -0.5
            ends = (low[rows, j] - centre) / spread, (high[rows, j] - centre) / spread
            drawn = centre + spread * score_between(*ends, rng.random(len(centre)))
            scores[rows, j] = drawn.clip(-LAST_SCORE, LAST_SCORE)
    return scores


def _correlation(scores: Array, weights: Array) -> Array:
    clipped = scores.clip(-_CLIP, _CLIP)
    products = clipped.T * weights @ clipped
    spread = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlation = products / np.outer(spread, spread)
    np.fill_diagonal(correlation, 1)
    return correlation


def _shrunk(correlation: Array, share: float) -> Array:
    return (1 - share) * correlation + share * np.eye(len(correlation))


def _cross_validated(scores: Array, weights: Array, folds: Array) -> tuple[Array, Array]:
    """The correlation, shrunk by as much as gives held-out rows the greatest likelihood.

    Also how much further each row lies from the centre when it is held out.
    """
    # The least keeps copies of a response invertible, and leaves a single row independent.
    shares = np.geomspace(1 / len(scores) ** 2, 1, _SHRINKAGES)
    held_out, deviance = np.empty((len(scores), _SHRINKAGES)), np.zeros(_SHRINKAGES)
    for fold in np.unique(folds):
        test = folds == fold
        values, axes = np.linalg.eigh(_correlation(scores[~test], weights[~test]))
        variances = np.outer(values.clip(0), 1 - shares) + shares
        held_out[test] = np.square(scores[test] @ axes) @ (1 / variances)
        deviance += weights[test] @ (held_out[test] + np.log(variances).sum(axis=0))
    best = deviance.argmin()
    correlation = _shrunk(_correlation(scores, weights), shares[best])
    return correlation, held_out[:, best] - distances(scores, correlation)
