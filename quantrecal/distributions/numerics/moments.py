"""The mean and variance of any distribution, from its quantile function."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.numerics.batch import Batch
from quantrecal.distributions.numerics.count_runs import COUNT_REACH, CountRuns
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.distributions.numerics.quadrature import legendre_rule
from quantrecal.distributions.numerics.support import scores_between_atoms, support_by_row

B = TypeVar("B", bound=Batch)

#: Three Gauss–Legendre nodes are enough for a piece this wide, in normal scores.
_WIDEST_PIECE = 0.7
_NODES, _WEIGHTS = legendre_rule(3)
#: Beyond this normal score a tail probability underflows.
_LAST_SCORE = 37

# Lobatto's 4-point rule and its 7-point extension (Gander and Gautschi, 2000). Their outer nodes
# lie just inside a panel's ends, so that a jump anywhere in the panel is noticed.
_OUTER, _INNER = np.sqrt([2 / 3, 1 / 5])
_PANEL_NODES = (1 - 1e-8) * np.array([-1, -_OUTER, -_INNER, 0, _INNER, _OUTER, 1])
_FINE = np.array([77, 432, 625, 672, 625, 432, 77]) / 1470
_COARSE = np.array([1, 0, 5, 0, 5, 0, 1]) / 6
#: The weights of an integral, and of its error.
_RULES = np.array([_FINE, _FINE - _COARSE])
#: A row's panels are halved until its relative error is this small, or this many times.
_TOLERANCE = 1e-5
_MOST_SPLITS = 60
#: A row starts with at least this many panels.
_FEWEST_PANELS = 6
#: With an edge this many normal scores beyond the outer kinks, most rows need no further split.
_BEYOND_KINKS = 0.9
#: A node holds about this many temporary values.
_VALUES_A_NODE = 6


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
    return moments_by_blocks(method, dist, breaks)


def moments_by_blocks(
    method: Callable[[B, tuple[float, ...]], tuple[Array, Array]],
    dist: B,
    breaks: tuple[float, ...],
    n_jobs: int | None = 1,
) -> tuple[Array, Array]:
    """The mean and the variance that `method` gives, a block of rows at a time."""
    moments = np.empty((2, len(dist)))

    def work(rows: slice) -> None:
        moments[0, rows], moments[1, rows] = method(cast(B, dist.block(rows)), breaks)

    run_blocks(work, row_blocks(len(dist), len(normal_rule(breaks)[0])), n_jobs)
    return moments[0], moments[1]


def _smooth_moments(dist: Batch, breaks: tuple[float, ...]) -> tuple[Array, Array]:
    nodes, weights = normal_rule(breaks)
    values = dist.from_scores(nodes[:, None])
    mean = weights @ values
    return mean, weights @ np.square(values - mean)


def _count_moments(dist: Batch, breaks: tuple[float, ...]) -> tuple[Array, Array]:
    """Sums over all the likely counts, unless there are very many."""
    runs = CountRuns.of(dist)
    mean, variance = np.empty((2, len(dist)))
    for rows, above in runs.survival(dist):
        excess = above.sum(axis=0)
        # For a count K ≥ 0, E K = Σ P(K > k) and E K² = Σ (2k + 1) P(K > k).
        mean[rows] = runs.first[rows] + excess
        variance[rows] = (2 * np.arange(len(above)) + 1) @ above - excess**2
    if (wide := runs.is_wide).any():
        breaks = (-COUNT_REACH, *breaks[1:-1], COUNT_REACH)
        mean[wide], variance[wide] = _uneven_moments(dist[wide], breaks)
    return mean, variance.clip(0)


def _uneven_moments(dist: Batch, breaks: tuple[float, ...]) -> tuple[Array, Array]:
    """Moments where the quantile function has flat stretches, kinks or jumps."""

    def integrate(low: Array, high: Array, centre: Array) -> Array:
        return _integrate(dist, _first_edges(low, high, breaks[1:-1]), centre)

    return moments_with_atoms(dist, breaks, integrate)


def moments_with_atoms(
    dist: Batch, breaks: tuple[float, ...], integrate: Callable[[Array, Array, Array], Array]
) -> tuple[Array, Array]:
    """Moments in which atoms at the ends of the support count exactly.

    The winsorised share is a share of what such an atom leaves, so a rare event keeps its mean.
    `integrate(low, high, centre)` gives the parts of E(Y − centre) and E(Y − centre)² that lie
    between two normal scores.
    """
    floor, ceiling = scores_between_atoms(dist).clip(-_LAST_SCORE, _LAST_SCORE)
    # The scores between which to integrate. Each tail beyond them counts as one value.
    low = np.maximum(floor, ndtri_exp(log_ndtr(breaks[0]) + log_ndtr(ceiling)))
    high = np.minimum(ceiling, -ndtri_exp(log_ndtr(-breaks[-1]) + log_ndtr(-floor))).clip(low)
    first, centre, last = dist.from_scores(np.array([low, 0 * low, high]))
    bounds = support_by_row(dist)
    reached = np.array([low == floor, high == ceiling]) & np.isfinite(bounds)
    ends = np.where(reached, bounds, [first, last]) - centre
    tails = ndtr([low, -high])

    shift, square = integrate(low, high, centre)
    shift = shift + (tails * ends).sum(axis=0)
    square = square + (tails * ends**2).sum(axis=0)
    return centre + shift, (square - shift**2).clip(0)


def _first_edges(low: Array, high: Array, kinks: tuple[float, ...]) -> Array:
    """Each row's sorted edges, which are padded with `high`: its kinks, and more if it has few."""
    if kinks:
        kinks = (kinks[0] - _BEYOND_KINKS, *kinks, kinks[-1] + _BEYOND_KINKS)
    column = np.array(kinks)[:, None]
    inside = (low < column) & (column < high)
    even = np.linspace(low, high, _FEWEST_PANELS + 1)[1:]
    even = np.where(inside.sum(axis=0) < _FEWEST_PANELS, even, high)
    return np.sort(np.vstack([low, np.where(inside, column, high), even]), axis=0)


def _integrate(dist: Batch, edges: Array, centre: Array) -> Array:
    """The parts of E(Y − centre) and E(Y − centre)² that lie between each row's outer `edges`.

    Each row halves its worst panel until its estimated error is small.
    """
    panels = _first_panels(dist, edges, centre)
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


def _first_panels(dist: Batch, edges: Array, centre: Array) -> Array:
    """`_panels`, for blocks of rows with about as many, so that little padding is evaluated."""
    needed = (edges < edges[-1]).sum(axis=0).clip(1)
    order, most = needed.argsort(kind="stable"), needed.max()
    panels = np.zeros((3, 2, most, len(dist)))
    for block in row_blocks(len(dist), _VALUES_A_NODE * len(_PANEL_NODES) * most):
        rows = order[block]
        count = needed[rows[-1]]
        panels[:, :, :count, rows] = _panels(dist[rows], edges[: count + 1, rows], centre[rows])
    return panels


def _panels(dist: Batch, edges: Array, centre: Array) -> Array:
    """Each panel's two bounds, two integrals and their two errors, as (3, 2, panels, rows)."""
    half = np.diff(edges, axis=0) / 2
    z = edges[:-1] + half * (1 + _PANEL_NODES[:, None, None])
    y = dist.from_scores(z.reshape(-1, len(dist))).reshape(z.shape)
    if dist.is_count:
        y = y + _place_in_atom(dist, y, z)
    weights, deviations = np.exp(log_phi(z)), y - centre
    first = weights * deviations
    second = first * deviations
    if dist.is_count:
        second -= weights / 12
    sums, errors = half * np.stack([np.tensordot(_RULES, part, 1) for part in (first, second)], 1)
    return np.array([[edges[:-1], edges[1:]], sums, abs(errors)])


@np.errstate(all="ignore")
def _place_in_atom(dist: Batch, y: Array, z: Array) -> Array:
    """Where z lies within the probability of its count y, from −½ to ½.

    Adding this turns a staircase into a ramp with the same mean and 1/12 more variance.
    """
    sign = np.where(z > 0, -1, 1)
    start, here, stop = (ndtr(sign * at) for at in (dist.to_scores_below(y), z, dist.to_scores(y)))
    return np.nan_to_num((here - start) / (stop - start) - 0.5).clip(-0.5, 0.5)
