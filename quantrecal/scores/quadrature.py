"""Where to evaluate a distribution in order to integrate or sum over it."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution

_EDGES = np.array([-7, -6, -5, -4.25, *np.arange(-3.5, 4, 0.5), 4.25, 5, 6, 7])
_legendre = cache(np.polynomial.legendre.leggauss)

_COUNT_EDGES = np.array([-7, -3.5, 0, 2, 3.5, 5, 7])[:, None]
#: A stretch of counts between two edges is summed in steps when it is longer than this.
_MOST_CELLS = 200
#: Summing a support this short costs less than finding its likely part.
_SHORT_SUPPORT = 50


def score_edges(dist: Distribution) -> Array:
    """A column of normal scores, close together, between which the quantiles are smooth."""
    kinks = np.array(dist.kinks)
    needed = (abs(_EDGES[:, None] - kinks) > 0.2).all(axis=1)
    return np.union1d(_EDGES[needed], kinks)[:, None]


def gauss_rule(edges: Array, order: int = 3) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights, (points, rows), between sorted `edges`, (edges, rows)."""
    nodes, weights = _legendre(order)
    half = np.diff(edges, axis=0)[:, None] / 2
    nodes = edges[:-1, None] + half * (1 + nodes[:, None])
    weights = half * weights[:, None]
    return nodes.reshape(-1, edges.shape[1]), weights.reshape(-1, edges.shape[1])


def count_cells(dist: Distribution) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Runs of whole numbers that tile each row's likely counts, in blocks of whole rows.

    Each block comes with every run's row within it, first count and length, in order. A run is one
    count unless the row has very many, and then its length is odd, so that a count is its middle.
    """
    for block in row_blocks(len(dist), 4 * len(_COUNT_EDGES)):
        part = dist.block(block)
        edges = np.vstack([np.full(len(part), end) for end in part.support()])
        if np.diff(edges, axis=0).max() > _SHORT_SUPPORT:
            edges = np.broadcast_to(part.from_scores(_COUNT_EDGES), (len(_COUNT_EDGES), len(part)))
        starts = edges[:-1].T
        stops = np.column_stack([starts[:, 1:], edges[-1] + 1])
        steps = (stops - starts) // (2 * _MOST_CELLS) * 2 + 1
        cells = np.ceil((stops - starts) / steps).astype(np.intp)
        for rows in row_blocks(len(part), 2 * cells.sum(axis=1).max()):
            counts = cells[rows].ravel()
            stretch = np.arange(len(counts)).repeat(counts)
            start, stop, step = (v[rows].ravel()[stretch] for v in (starts, stops, steps))
            first = start + step * (np.arange(len(stretch)) - (counts.cumsum() - counts)[stretch])
            place = slice(block.start + rows.start, block.start + rows.stop)
            yield place, stretch // starts.shape[1], first, np.minimum(step, stop - first)


def sample_blocks(dist: Distribution) -> Iterator[tuple[slice, Array, Array]]:
    """Blocks of rows with their sorted values and weights, each (atoms, rows)."""
    width = dist[:1].weighted_samples()[0].shape[1]
    for rows in row_blocks(len(dist), width):
        values, weights = dist.block(rows).weighted_samples()
        yield rows, values.T, weights.T
