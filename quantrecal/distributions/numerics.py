"""What a distribution gets numerically when it has no formula of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_ndtr, ndtri, ndtri_exp

from quantrecal.checks import Array

if TYPE_CHECKING:
    from quantrecal.distributions.base import Distribution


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


def scores_from_cdf(dist: Distribution, y: Array) -> Array:
    """Normal scores from a `cdf` and an `sf` that take one value a row."""
    scores = np.empty(np.broadcast_shapes(np.shape(y), (len(dist),)))
    y = np.broadcast_to(y, scores.shape)
    with np.errstate(all="ignore"):
        for line in np.ndindex(scores.shape[:-1]):
            below = np.clip(dist.cdf(y[line]), 0, 1)
            scores[line] = ndtri(below)
            # The upper tail goes through sf: cdf rounds to 1 beyond about 8 sd.
            if (high := below > 0.999).any():
                scores[line][high] = -ndtri(np.clip(dist.sf(y[line]), 0, 1)[high])
    return scores


def invert_scores(dist: Distribution, z: Array) -> Array:
    """The smallest float whose score reaches z.

    Bisecting the floats in their bit order takes 64 steps and needs no starting bracket, so
    scale, flat stretches and jumps do not matter.
    """
    shape = np.broadcast_shapes(np.shape(z), (len(dist),))
    least, greatest = (np.full(shape, end, dtype=np.float64) for end in dist.support())
    low, high = _bit_order(least.view(np.int64)) - 1, _bit_order(greatest.view(np.int64))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        y = _bit_order(middle).view(np.float64)
        with np.errstate(all="ignore"):
            scores = dist.to_scores(y)
        # A formula may overflow to NaN far outside the range that it was written for.
        reached = np.where(np.isnan(scores), y > 0, scores >= z)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(z == np.inf, greatest, _bit_order(high).view(np.float64))


def _bit_order(bits: Array) -> Array:
    """Turn floats' bits into integers that sort as the floats do, or back again."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def differentiate_scores(dist: Distribution, y: Array) -> Array:
    """The log density by a central difference in normal scores, and the log mass at atoms."""
    z = dist.to_scores(y)
    if dist.is_count:
        return log_normal_mass(dist.to_scores_below(y), z)
    inside = np.isfinite(z)
    centre = np.where(inside, z, 0).clip(-6, 6)
    step = 1e-2 * (dist.from_scores(centre + 1e-2) - dist.from_scores(centre - 1e-2))
    with np.errstate(all="ignore"):
        slope = (dist.to_scores(y + step) - dist.to_scores(y - step)) / ((y + step) - (y - step))
        density = np.where(inside & np.isfinite(slope), log_phi(z) + np.log(slope), -np.inf)
    return with_atoms(density, dist.to_scores_below(y), z) if dist.has_atoms else density


def with_atoms(density: Array, below: Array, scores: Array) -> Array:
    """`density`, replaced by the log mass wherever the scores jump by more than rounding."""
    with np.errstate(invalid="ignore"):
        jumps = scores - below > 1e-9
    return np.where(jumps, log_normal_mass(below, scores), density)
