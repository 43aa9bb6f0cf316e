"""The probability integral transform: where each outcome falls in its forecast."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from quantrecal import checks
from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.distributions.numerics.normal_scores import score_between

# An unusual seed, so that these draws are independent of data simulated with a common one.
_SEED = 0x5C0_4E5_917


def pit(y: ArrayLike, dist: DistributionLike, rng: Seed = None) -> Array:
    """F(y) for each row, which is uniform if the forecasts are right.

    Where y is an atom, as a count is, the PIT is drawn uniformly between P(Y < y) and P(Y ≤ y).
    `rng` is a seed or a NumPy generator for those draws. Without it, the same input gives the
    same result.

    >>> from quantrecal import Normal
    >>> pit([0, 1.96], Normal(mean=0, sd=1)).round(3)
    array([0.5  , 0.975])
    """
    return ndtr(normal_scores(y, dist, rng))


def normal_scores(y: ArrayLike, dist: DistributionLike, rng: Seed = None) -> Array:
    """Φ⁻¹ of `pit`, accurate where the PIT rounds to 0 or 1, and infinite outside the support."""
    y, dist = paired(y, dist)

    def draw(below: Array, at: Array) -> Array:
        # Drawing in sorted order gives the same set of scores however the rows are ordered.
        draws = np.empty(len(y))
        generator = np.random.default_rng(_SEED if rng is None else rng)
        draws[np.lexsort((below, at))] = generator.random(len(y))
        return draws

    return randomised_scores(y, dist, draw)


def randomised_scores(
    y: Array, dist: Distribution, draws: Array | Callable[[Array, Array], Array]
) -> Array:
    """Φ⁻¹ of the randomised PIT, P(Y < y) + u P(Y = y), with one uniform u a row from `draws`.

    `draws` may be a function of the two arrays of `score_span`, called only if `dist` has atoms.
    """
    below, at = score_span(y, dist)
    checks.require("The cdf of dist at y", at, ~np.isnan(at), "a number")
    if not dist.has_atoms:
        return at
    return score_between(below, at, draws(below, at) if callable(draws) else draws)


def paired(y: ArrayLike, dist: DistributionLike) -> tuple[Array, Distribution]:
    """Finite outcomes and their forecasts, at one length."""
    if isinstance(y, Distribution):
        raise TypeError("y is a Distribution, but the outcome comes first and the forecast second.")
    y, dist = checks.finite("y", y), as_distribution(dist)
    rows = checks.broadcast_length(dist=len(dist), y=len(y))
    return np.broadcast_to(y, rows), dist.broadcast(rows)


def by_blocks(
    score: Callable[[Array, Distribution], Array], y: Array, dist: Distribution, n_jobs: int | None
) -> Array:
    """One `score` a row, computed a block at a time."""
    result = np.empty(len(y))

    def work(rows: slice) -> None:
        result[rows] = score(y[rows], dist.block(rows))

    run_blocks(work, row_blocks(len(y), 10), n_jobs)
    return result


def score_span(y: Array, dist: Distribution) -> tuple[Array, Array]:
    """The normal scores of P(Y < y) and P(Y ≤ y), which differ only at an atom."""
    below, at = np.empty((2, len(y)))
    for rows in row_blocks(len(y), 8):
        part = dist.block(rows)
        at[rows] = part.to_scores(y[rows])
        below[rows] = part.to_scores_below(y[rows]) if dist.has_atoms else at[rows]
    return below, at
