"""The energy score of a forecast of several responses."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.joint import JointDistribution
from quantrecal.distributions.response_copula import gaussian_scores
from quantrecal.errors import InputError
from quantrecal.frames import Table

#: How many fixed points stand for a forecast, and with how many others each is compared.
_POINTS, _PARTNERS = 1024, 8


def energy_score(y: Table, dist: JointDistribution | ArrayLike) -> Array:
    """E‖X − y‖ − ½E‖X − X′‖ for each row, where X and X′ are independent draws of its forecast.

    It is the CRPS of several responses (Gneiting and Raftery, 2007), and depends on their units.
    `dist` is a `JointDistribution`, which is integrated on fixed points to within about 1%, or
    draws of shape (rows, draws, responses), which are scored as they are.

    >>> energy_score([[0, 0]], [[[3, 4], [-3, -4]]])
    array([2.5])
    """
    if not isinstance(dist, JointDistribution):
        return _of_draws(np.atleast_2d(checks.numbers("y", y)), checks.numbers("dist", dist))
    joint, outcomes = dist.align(y)
    # Successive Sobol points avoid each other, so they are shuffled before they are paired.
    scores = np.random.default_rng(0).permutation(gaussian_scores(joint.correlation)[:_POINTS])
    result = np.empty(len(joint))
    for rows, part in joint.blocks(_POINTS):
        draws = part.from_scores(scores.T[..., None])
        shifts = range(1, _PARTNERS + 1)
        spread = sum(_mean_length(draws - np.roll(draws, shift, axis=1)) for shift in shifts)
        result[rows] = _mean_length(draws - outcomes[rows].T[:, None]) - spread / _PARTNERS / 2
    return result


def _mean_length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=0).mean(axis=0)


def _of_draws(y: Array, draws: Array) -> Array:
    if draws.ndim != 3 or draws.shape[::2] != y.shape or draws.shape[1] == 0:
        raise InputError(
            "dist must be a JointDistribution, or draws of shape (rows, draws, responses) for y's "
            f"{y.shape}, but its shape is {draws.shape}.",
            argument="dist",
        )
    checks.require("y", y, np.isfinite(y), "finite")
    checks.require("dist", draws, np.isfinite(draws), "finite")
    spread = np.array([pdist(row).sum() for row in draws]) / draws.shape[1] ** 2
    return _mean_length((draws - y[:, None]).T) - spread
