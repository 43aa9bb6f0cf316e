"""The mean and variance of any distribution, from its quantile function."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.numerics.batch import Batch
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.distributions.numerics.quadrature import legendre_rule

#: Three Gauss–Legendre nodes are enough for a piece this wide, in normal scores.
_WIDEST_PIECE = 0.7
_NODES, _WEIGHTS = legendre_rule(3)
#: Beyond this normal score a tail probability underflows.
_LAST_SCORE = 37

#: Counts are summed between the quantiles at this normal score and its negative.
_COUNT_REACH = 6.5
#: Beyond this many counts a row, integrating is cheaper than summing.
_MOST_TERMS = 2048
#: Rows are summed together if their numbers of counts are within this ratio.
_GROUP_RATIO = 1.3

# Lobatto's 4-point rule and its 7-point extension (Gander and Gautschi, 2000). Their nodes
# include a panel's ends, so no jump escapes them, but lie a hair inside it.
_OUTER, _INNER = np.sqrt([2 / 3, 1 / 5])
_PANEL_NODES = (1 - 1e-8) * np.array([-1, -_OUTER, -_INNER, 0, _INNER, _OUTER, 1])
_FINE = np.array([77, 432, 625, 672, 625, 432, 77]) / 1470
_COARSE = np.array([1, 0, 5, 0, 5, 0, 1]) / 6
#: A row's panels are halved until its relative error is this small, or this many times.
_TOLERANCE = 1e-5
_MOST_SPLITS = 60


@lru_cache(maxsize=64)
def normal_rule(breaks: tuple[float, ...]) -> tuple[Array, Array]:
    """Nodes and weights for E f(Z), with Z standard normal and f smooth between `breaks`.

    Z is winsorised at the first and last break.
    """
    pieces = np.ceil(np.diff(breaks) / _WIDEST_PIECE)
    edges = np.interp(np.arange(pieces.sum() + 1), np.append(0, pieces.cumsum()), breaks)
    half = np.diff(edges)[:, None] / 2
    nodes = edges[:-1, None] + half * (1 + _NODES)
    weights = half * _WEIGHTS * np.exp(log_phi(nodes))
    weights = np.concatenate([[ndtr(breaks[0])], weights.ravel(), [ndtr(-breaks[-1])]])
    return np.concatenate([breaks[:1], nodes.ravel(), breaks[-1:]]), weights / weights.sum()


def numerical_moments(dist: Batch, breaks: tuple[float, ...] = (-7.0, 7.0)) -> tuple[Array, Array]:
    """Moments over the normal scores in `breaks`: the two ends, and any kinks between them."""
    if dist.is_count:
        method = _count_moments
    elif dist.has_atoms or dist.has_gaps:
        method = _uneven_moments
    else:
        method = _smooth_moments
    moments = np.empty((2, len(dist)))

    def work(rows: slice) -> None:
        moments[0, rows], moments[1, rows] = method(dist.block(rows), breaks)

    run_blocks(work, row_blocks(len(dist), len(normal_rule(breaks)[0])))
    return moments[0], moments[1]


def _smooth_moments(dist: Batch, breaks: tuple[float, ...]) -> tuple[Array, Array]:
    nodes, weights = normal_rule(breaks)
    values = dist.from_scores(nodes[:, None])
    mean = weights @ values
    return mean, weights @ np.square(values - mean)


def _count_moments(dist: Batch, breaks: tuple[float, ...]) -> tuple[Array, Array]:
    """Sums over all the likely counts, for rows in groups with about as many."""
    ends = dist.from_scores(np.array([[-_COUNT_REACH], [_COUNT_REACH]]))
    first, last = np.broadcast_to(ends, (2, len(dist)))
    terms = last - first + 1
    rounded_up = np.ceil(_GROUP_RATIO ** np.ceil(np.log(terms) / np.log(_GROUP_RATIO)))
    widths = np.where(terms > _MOST_TERMS, 0, rounded_up)
    mean, variance = np.empty((2, len(dist)))
    for width in np.unique(widths[widths > 0]).astype(int):
        group, steps = np.flatnonzero(widths == width), np.arange(width)
        for rows in (group[part] for part in row_blocks(len(group), width)):
            above = ndtr(-dist[rows].to_scores(first[rows] + steps[:, None]))
            excess = above.sum(axis=0)
            # For a count K ≥ 0, E K = Σ P(K > k) and E K² = Σ (2k + 1) P(K > k).
            mean[rows] = first[rows] + excess
            variance[rows] = (2 * steps + 1) @ above - excess**2
    if (wide := widths == 0).any():
        breaks = (-_COUNT_REACH, *breaks[1:-1], _COUNT_REACH)
        mean[wide], variance[wide] = _uneven_moments(dist[wide], breaks)
    return mean, variance.clip(0)


def _uneven_moments(dist: Batch, breaks: tuple[float, ...]) -> tuple[Array, Array]:
    """Moments where the quantile function has flat stretches, kinks or jumps.

    Atoms at the ends of the support count exactly. The winsorised share is a share of what such
    an atom leaves, so a rare event keeps its mean.
    """
    least, greatest = (np.full(len(dist), end, dtype=np.float64) for end in dist.support())
    # The scores at which the atom at each end of the support stops.
    floor = np.where(least > -np.inf, dist.to_scores(least), -np.inf)
    ceiling = np.where(greatest < np.inf, dist.to_scores_below(greatest), np.inf)
    floor, ceiling = np.clip([floor, ceiling], -_LAST_SCORE, _LAST_SCORE)
    # The scores between which to integrate. Each tail beyond them counts as one value.
    low = np.maximum(floor, ndtri_exp(log_ndtr(breaks[0]) + log_ndtr(ceiling)))
    high = np.minimum(ceiling, -ndtri_exp(log_ndtr(-breaks[-1]) + log_ndtr(-floor))).clip(low)
    first, centre, last = dist.from_scores(np.array([low, 0 * low, high]))
    bounds = np.array([least, greatest])
    reached = np.array([low == floor, high == ceiling]) & np.isfinite(bounds)
    ends = np.where(reached, bounds, [first, last]) - centre
    tails = ndtr([low, -high])

    kinks = np.array(breaks[1:-1])[:, None].clip(low, high)
    edges = np.sort(np.concatenate([np.linspace(low, high, 7), kinks]), axis=0)
    shift, square = _integrate(dist, edges, centre)
    shift = shift + (tails * ends).sum(axis=0)
    square = square + (tails * ends**2).sum(axis=0)
    return centre + shift, (square - shift**2).clip(0)


def _integrate(dist: Batch, edges: Array, centre: Array) -> Array:
    """The parts of E(Y − centre) and E(Y − centre)² that lie between each row's outer `edges`.

    Each row halves its worst panel until its estimated error is small.
    """
    panels = _panels(dist, edges, centre)
    result, rows = np.empty((2, len(dist))), np.arange(len(dist))
    for _ in range(_MOST_SPLITS):
        bounds, sums, errors = panels
        result[:, rows] = sums.sum(axis=1)
        error = (errors / (abs(sums).sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
        keep = np.flatnonzero(error.sum(axis=0) > _TOLERANCE)
        if not len(keep):
            break
        dist, rows, worst = dist[keep], rows[keep], error.argmax(axis=0)[keep]
        start, stop = bounds[:, worst, keep]
        halves = _panels(dist, np.linspace(start, stop, 3), centre[rows])
        panels = np.concatenate([panels[..., keep], halves[:, :, 1:]], axis=2)
        panels[:, :, worst, np.arange(len(keep))] = halves[:, :, 0]
    return result


def _panels(dist: Batch, edges: Array, centre: Array) -> Array:
    """Each panel's two bounds, two integrals and their two errors, as (3, 2, panels, rows)."""
    half = np.diff(edges, axis=0) / 2
    z = edges[:-1] + half * (1 + _PANEL_NODES[:, None, None])
    y = dist.from_scores(z.reshape(-1, len(dist))).reshape(z.shape)
    spread = 0.0
    if dist.is_count:
        y, spread = y + _place_in_atom(dist, y, z), 1 / 12
    weights = half * np.exp(log_phi(z))
    powers = weights * np.array([y - centre, np.square(y - centre) - spread])
    sums, errors = np.tensordot([_FINE, _FINE - _COARSE], powers, axes=(1, 1))
    return np.array([[edges[:-1], edges[1:]], sums, abs(errors)])


@np.errstate(all="ignore")
def _place_in_atom(dist: Batch, y: Array, z: Array) -> Array:
    """Where z lies within the probability of its count y, from −½ to ½.

    Adding this turns a staircase into a ramp with the same mean and 1/12 more variance.
    """
    sign = np.where(z > 0, -1, 1)
    start, here, stop = (ndtr(sign * at) for at in (dist.to_scores_below(y), z, dist.to_scores(y)))
    return np.nan_to_num((here - start) / (stop - start) - 0.5).clip(-0.5, 0.5)
