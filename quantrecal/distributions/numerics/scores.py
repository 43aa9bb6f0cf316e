"""What a distribution gets numerically when it has no formula of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from quantrecal.blocks import slices
from quantrecal.checks import Array

if TYPE_CHECKING:
    from quantrecal.distributions.base import Distribution

_ROWS_A_CALL = 2**13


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


@np.errstate(all="ignore")
def scores_from_cdf(dist: Distribution, y: Array) -> Array:
    """Normal scores from a `cdf` and an `sf` that take one value a row."""
    grid = np.broadcast_shapes(np.shape(y), (len(dist),))
    y = np.broadcast_to(y, grid).ravel()
    scores = np.empty(len(y))
    # A short batch is repeated, so that a grid takes a few calls and not one for each line.
    for part in slices(len(y), max(len(dist), _ROWS_A_CALL)):
        rows = np.arange(part.start, part.stop) % len(dist)
        batch = dist if len(rows) == len(dist) and rows[0] == 0 else dist[rows]
        below = np.clip(batch.cdf(y[part]), 0, 1)
        scores[part] = ndtri(below)
        # The upper tail goes through sf: cdf rounds to 1 beyond about 8 sd.
        if (high := np.flatnonzero(below > 0.999)).size:
            scores[part][high] = -ndtri(np.clip(batch[high].sf(y[part][high]), 0, 1))
    return scores.reshape(grid)


def invert_scores(dist: Distribution, z: Array) -> Array:
    """The smallest float whose score reaches z."""
    z = np.broadcast_to(z, np.broadcast_shapes(np.shape(z), (len(dist),)))
    return bisect_floats(dist.to_scores, z, *dist.support())


@np.errstate(all="ignore")
def bisect_floats(
    rising: Callable[[Array], Array], target: Array, least: Any = -np.inf, greatest: Any = np.inf
) -> Array:
    """The smallest float from `least` to `greatest` at which `rising` reaches `target`.

    Bisecting the floats in their bit order takes about 64 steps and needs no starting bracket,
    so scale, flat stretches and jumps do not matter.
    """
    start = np.where(target == np.inf, greatest, least).astype(np.float64)
    end = np.where(target == -np.inf, least, greatest).astype(np.float64)
    low, high = float_rank(start) - 1, float_rank(end)
    while (low + 1 < high).any():
        middle = ranked_float((low >> 1) + (high >> 1) + ((low | high) & 1))
        # Growing outward spares a formula values far beyond those that it was written for.
        reach = 4 * (1 + ranked_float(np.minimum(abs(low), abs(high)))) ** 1.5
        y = middle.clip(-reach, reach)
        values = rising(y)
        reached = np.where(np.isnan(values), y > 0, values >= target) | (low + 1 == high)
        middle = float_rank(y)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return ranked_float(high)


def float_rank(values: Array) -> Array:
    """Integers that sort as the floats do, with neighbouring floats one apart."""
    return _mirror(values.view(np.int64))


def ranked_float(ranks: Array) -> Array:
    return _mirror(ranks).view(np.float64)


def _mirror(bits: Array) -> Array:
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


@np.errstate(all="ignore")
def differentiate_scores(dist: Distribution, y: Array) -> Array:
    """The log density by a central difference in normal scores, and the log mass at atoms."""
    z = dist.to_scores(y)
    if dist.is_count:
        return log_normal_mass(dist.to_scores_below(y), z)
    inside = np.isfinite(z)
    local_scale = np.where(inside, y - dist.from_scores(np.where(inside, z - 0.02, 0)), 0)
    # Close to 1 a cdf rises in coarse stairs, and the step has to span many of them.
    step = np.where(z > 6, 0.5, 0.005) * local_scale
    slope = (dist.to_scores(y + step) - dist.to_scores(y - step)) / ((y + step) - (y - step))
    density = np.where(inside & np.isfinite(slope), log_phi(z) + np.log(abs(slope)), -np.inf)
    return with_atoms(density, dist.to_scores_below(y), z) if dist.has_atoms else density


def with_atoms(density: Array, below: Array, scores: Array) -> Array:
    """`density`, replaced by the log mass wherever the scores jump by more than rounding."""
    with np.errstate(invalid="ignore"):
        jumps = scores - below > 1e-9
    return np.where(jumps, log_normal_mass(below, scores), density)
