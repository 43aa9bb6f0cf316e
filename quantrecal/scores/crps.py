"""The continuous ranked probability score of any distribution."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, sample_blocks
from quantrecal.distributions.combinators.rate import Events
from quantrecal.distributions.foreign.convert import DistributionLike
from quantrecal.distributions.numerics.count_runs import CountRuns
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.distributions.numerics.quadrature import gauss_rule
from quantrecal.distributions.numerics.support import scores_between_atoms
from quantrecal.scores import quadrature
from quantrecal.scores.crps_formulas import closed_form
from quantrecal.scores.pit import by_blocks, paired

#: Gauss–Legendre nodes in each piece of the integral.
_NODES = 3
#: A piece that spans the gap between two modes has all its change at its ends, and needs more.
_NODES_OVER_GAPS = 12
#: Quantiles may rise from an atom like a root, so pieces shrink towards it. In normal scores.
_BEYOND_ATOM = np.array([0, 0.003, 0.015, 0.06, 0.2])[:, None]


def crps(y: ArrayLike, dist: DistributionLike, n_jobs: int | None = -1) -> Array:
    """∫ (F(x) − 1{y ≤ x})² dx for each row, in the units of y. Lower is better.

    The normal, log-normal, Gamma, t, Poisson and negative binomial have a closed form, and so have
    censored normals and mixtures of normals. Weighted samples are exact, other counts are summed,
    and the rest take Gauss–Legendre quadrature between their quantiles, to within 0.3%.

    `Empirical` is scored by its draws, as ensembles usually are, without the tails that it adds.
    `n_jobs` threads share a long batch; -1 is every core.

    >>> from quantrecal import Normal
    >>> crps([0, 3], Normal(mean=0, sd=1)).round(4)
    array([0.2337, 2.4366])
    """
    y, dist = paired(y, dist)
    return by_blocks(_crps, y, dist, n_jobs)


def _crps(y: Array, dist: Distribution) -> Array:
    if not dist.is_weighted and (events := Events.behind(dist)) is not None:
        return _sum_over_counts(y * events.exposure, events) / events.exposure
    result = np.full(len(y), closed_form(y, dist))
    if (rest := np.isnan(result)).any():
        result[rest] = _numerical_method(dist)(y[rest], dist if rest.all() else dist[rest])
    return result


def _numerical_method(dist: Distribution) -> Callable[[Array, Distribution], Array]:
    if dist.is_weighted:
        return _sum_over_samples
    if dist.is_count:
        return _sum_over_counts
    if dist.has_cheap_quantiles:
        return _pinball_between_atoms
    # A distribution with kinks is defined by its quantiles, which cost far less than its cdf.
    return _pinball if dist.kinks and not (dist.has_atoms or dist.has_gaps) else _integrate


def _pinball(y: Array, dist: Distribution) -> Array:
    """Twice the pinball loss, integrated over the quantiles' normal scores z.

    All rows share the nodes, but for those of the one piece that holds the outcome's own score.
    """
    edges = quadrature.score_edges(dist)
    nodes, weights = gauss_rule(edges, _NODES)
    above, below = (part.reshape(-1, _NODES) for part in _pinball_weights(nodes, weights))
    pieces, result = np.arange(len(above))[:, None], np.empty(len(y))
    for rows in row_blocks(len(y), 2 * len(nodes)):
        part, outcome = dist.block(rows), y[rows]
        z = part.to_scores(outcome).clip(edges[0], edges[-1])
        own = edges[1:-1, 0].searchsorted(z)
        errors = (part.from_scores(nodes) - outcome).reshape(*above.shape, -1)
        higher, lower = (np.einsum("pn,pnr->pr", side, errors) for side in (above, below))
        whole = np.where(pieces > own, higher, lower).sum(axis=0, where=pieces != own)
        near, shares = gauss_rule(np.array([edges[own, 0], z, edges[own + 1, 0]]), _NODES)
        split = np.where(near > z, *_pinball_weights(near, shares))
        result[rows] = whole + (split * (part.from_scores(near) - outcome)).sum(axis=0)
    return result


def _pinball_between_atoms(y: Array, dist: Distribution) -> Array:
    """`_pinball` on each row's own nodes, whose pieces also end where its atoms do."""
    shared, result = quadrature.score_edges(dist), np.empty(len(y))
    for rows in row_blocks(len(y), 4 * _NODES * len(shared)):
        part, outcome = dist.block(rows), y[rows]
        floor, ceiling = scores_between_atoms(part).clip(shared[0], shared[-1])
        own = part.to_scores(outcome)
        edges = np.vstack([shared.repeat(len(own), axis=1), floor + _BEYOND_ATOM, own, ceiling])
        z, weights = gauss_rule(np.sort(edges.clip(shared[0], shared[-1]), axis=0), _NODES)
        side = np.where(z > own, 1, -1)
        weights *= 2 * side * ndtr(-side * z) * np.exp(log_phi(z))
        result[rows] = (weights * (part.from_scores(z) - outcome)).sum(axis=0)
    return result


def _pinball_weights(z: Array, weights: Array) -> tuple[Array, Array]:
    """The pinball loss's weights on a quantile's distance from y, when above y and when below."""
    density = 2 * weights * np.exp(log_phi(z))
    return density * ndtr(-z), -density * ndtr(z)


def _integrate(y: Array, dist: Distribution) -> Array:
    """Quadrature between quantiles, which adapt to any scale and shape and fall on any atoms."""
    scores = quadrature.score_edges(dist)
    order = _NODES_OVER_GAPS if dist.has_gaps else _NODES
    result = np.empty(len(y))
    for rows in row_blocks(len(y), 3 * order * len(scores)):
        part, outcome = dist.block(rows), y[rows]
        quantiles = np.broadcast_to(part.from_scores(scores), (len(scores), len(outcome)))
        nearest = outcome.clip(quantiles[0], quantiles[-1])
        edges = np.sort(np.vstack([quantiles, nearest]), axis=0)
        x, weights = gauss_rule(edges, order)
        z = part.to_scores(x)
        squares = np.square(ndtr(np.where(x < outcome, z, -z)))
        result[rows] = (weights * squares).sum(axis=0) + abs(outcome - nearest)
    return result


def _sum_over_counts(y: Array, dist: Distribution) -> Array:
    runs, result = CountRuns.of(dist), np.empty(len(y))
    for rows, above in runs.survival(dist):
        excess, width = y[rows] - runs.first[rows], len(above)
        before = (excess - np.arange(width)[:, None]).clip(0, 1)
        inside = (before * (1 - above) ** 2 + (1 - before) * above**2).sum(axis=0)
        # Beyond the likely counts the cdf is 0 or 1, so the integrand is 1 as far as the outcome.
        result[rows] = inside + abs(excess - excess.clip(0, width))
    if (wide := runs.is_wide).any():
        result[wide] = _sum_over_cells(y[wide], dist[wide])
    return result


def _sum_over_cells(y: Array, dist: Distribution) -> Array:
    """`_sum_over_counts`, with each run of counts scored at its middle."""
    result = np.empty(len(y))
    for rows, row, first, length in quadrature.count_cells(dist):
        outcome = y[rows]
        below = ndtr(dist.block(rows)[row].to_scores(first + length // 2))
        before = (outcome[row] - first).clip(0, length)
        inside = np.bincount(row, before * below**2 + (length - before) * (1 - below) ** 2)
        start = first[row.searchsorted(np.arange(len(outcome)))]
        stop = start + np.bincount(row, length)
        result[rows] = inside + abs(outcome - outcome.clip(start, stop))
    return result


def _sum_over_samples(y: Array, dist: Distribution) -> Array:
    """Twice the pinball loss of each sorted value, at the middle of its share of the weight."""
    result = np.empty(len(y))
    for rows, values, weights in sample_blocks(dist):
        errors = values - y[rows]
        levels = weights.cumsum(axis=0) - weights / 2
        result[rows] = 2 * (weights * errors * ((errors > 0) - levels)).sum(axis=0)
    return result
