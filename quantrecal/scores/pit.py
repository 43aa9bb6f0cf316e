"""The probability integral transform: where each outcome falls in its forecast."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from quantrecal import checks
from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.combinators.survival import within_curve
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.sample.outcome import Outcome, states_events
from quantrecal.scores.ranges import given_entry, score_ranges

# An unusual seed, so that these draws are independent of data simulated with a common one.
_SEED = 0x5C0_4E5_917


def pit(
    y: ArrayLike | Outcome,
    dist: DistributionLike,
    rng: Seed = None,
    *,
    event: ArrayLike | None = None,
    entry: ArrayLike | None = None,
) -> Array:
    """F(y) for each row, which is uniform if the forecasts are right.

    Where y is an atom, as a count is, the PIT is drawn uniformly between P(Y < y) and P(Y ≤ y).
    `rng` is a seed or a NumPy generator for those draws. Without it, the same input gives the
    same result. A censored outcome's is drawn likewise within its range, given survival to its
    `entry`. So `frosini_test` keeps its level on these PITs, although it has less power.

    >>> from quantrecal import Normal
    >>> pit([0, 1.96], Normal(mean=0, sd=1)).round(3)
    array([0.5  , 0.975])
    """
    outcome, dist = paired_outcome(y, dist, event, entry)
    if outcome.is_exact:
        return ndtr(normal_scores(outcome.upper, dist, rng))
    ranges = given_entry(score_ranges(outcome.unrounded(), dist))
    return ndtr(score_between(ranges.lower, ranges.upper, _draws(ranges.lower, ranges.upper, rng)))


def normal_scores(y: ArrayLike, dist: DistributionLike, rng: Seed = None) -> Array:
    """Φ⁻¹ of `pit`, accurate where the PIT rounds to 0 or 1, and infinite outside the support."""
    y, dist = paired(y, dist)
    return randomised_scores(y, dist, partial(_draws, rng=rng))


def _draws(below: Array, at: Array, rng: Seed) -> Array:
    """Drawing in sorted order gives the same set of scores however the rows are ordered."""
    draws = np.empty(len(at))
    generator = np.random.default_rng(_SEED if rng is None else rng)
    draws[np.lexsort((below, at))] = generator.random(len(at))
    return draws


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


def paired_outcome(
    y: ArrayLike | Outcome,
    dist: DistributionLike,
    event: ArrayLike | None = None,
    entry: ArrayLike | None = None,
) -> tuple[Outcome, Distribution]:
    """`paired`, for outcomes that may be censored."""
    if event is None and entry is None and not states_events(y):
        values, dist = paired(y, dist)
        return Outcome.exactly(values), dist
    outcome = Outcome.read(y, event, entry)
    values, dist = paired(outcome.values, dist)
    outcome = outcome[np.broadcast_to(np.arange(len(outcome)), len(values))]
    return within_curve(outcome, dist), dist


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
