"""Where to evaluate a distribution in order to integrate or sum over it."""

from collections.abc import Iterator

import numpy as np

from quantrecal.blocks import counting_within, row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.count_runs import SHORT_SUPPORT
from quantrecal.distributions.numerics.support import support_by_row

#: Normal scores that cut an integral into pieces, narrowest where the probability is.
_EDGES = np.array([-7, -6, -5, -4.25, *np.arange(-3.5, 4, 0.5), 4.25, 5, 6, 7])
#: An edge this close to a kink is dropped, and the kink serves in its place.
_NEAR_KINK = 0.2

#: Likewise for a sum over counts, whose long tail is the upper one.
_COUNT_EDGES = np.array([-7, -3.5, 0, 2, 3.5, 5, 7])[:, None]
#: A stretch of counts between two edges is summed in steps when it is longer than this.
_MOST_CELLS = 200


def score_edges(dist: Distribution) -> Array:
    """A column of normal scores, close together, between which the quantiles are smooth."""
    kinks = np.array(dist.kinks)
    needed = (abs(_EDGES[:, None] - kinks) > _NEAR_KINK).all(axis=1)
    return np.union1d(_EDGES[needed], kinks)[:, None]


def count_cells(dist: Distribution) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Runs of whole numbers that tile each row's likely counts, in blocks of whole rows.

    Each block comes with every run's row within it, first count and length, in order. A run is one
    count unless the row has very many, and then its length is odd, so that a count is its middle.
    """
    for block in row_blocks(len(dist), 4 * len(_COUNT_EDGES)):
        part = dist.block(block)
        edges = support_by_row(part)
        if np.diff(edges, axis=0).max() > SHORT_SUPPORT:
            edges = np.broadcast_to(part.from_scores(_COUNT_EDGES), (len(_COUNT_EDGES), len(part)))
        starts = edges[:-1].T
        stops = np.column_stack([starts[:, 1:], edges[-1] + 1])
        steps = (stops - starts) // (2 * _MOST_CELLS) * 2 + 1
        cells = np.ceil((stops - starts) / steps).astype(np.intp)
        for rows in row_blocks(len(part), 2 * cells.sum(axis=1).max()):
            counts = cells[rows].ravel()
            # For each cell: the stretch between two edges that it lies in, and its place there.
            stretch = np.arange(len(counts)).repeat(counts)
            start, stop, step = (v[rows].ravel()[stretch] for v in (starts, stops, steps))
            within = counting_within(counts)
            first = start + step * within
            place = slice(block.start + rows.start, block.start + rows.stop)
            yield place, stretch // starts.shape[1], first, np.minimum(step, stop - first)
