"""The engine: for each new row, the weighted distribution of its neighbours' scores."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import ndtr

from quantrecal.blocks import run_blocks, slices, thread_count
from quantrecal.checks import Array, same_length
from quantrecal.neighbors import scan
from quantrecal.neighbors.lists import sort_lists
from quantrecal.neighbors.rule import Rule
from quantrecal.neighbors.search import Candidates, Search, build_search
from quantrecal.records import read_only


class Engine:
    """Calibration rows, in order of their normal `scores`, ready to be searched.

    `points` and queries come from one `Metric`. Their type sets the precision: float32 for
    `knots`, and float64 for `atoms`. An engine never changes, so threads can share it.
    """

    def __init__(
        self, points: Array, scores: Array, weights: Array, search: str = "exact", eps: float = 0.0
    ) -> None:
        same_length(points=len(points), scores=len(scores), weights=len(weights))
        # A correction's arrays are read-only, and Numba compiles a kernel separately for such
        # arrays. Making them all read-only avoids a second compilation.
        self.points, self.scores = read_only(points), read_only(scores)
        self.search_name, self.eps = search, eps
        equal = weights.min() == weights.max()
        self.importance = weights[: 0 if equal else None].clip(1e-30).astype(points.dtype)
        if search != "exact":  # Built now, so that a missing library or card is reported now.
            _ = self._search

    def knots(
        self,
        queries: Array,
        rule: Rule,
        levels: Array,
        n_jobs: int | None = 1,
        own: Array | None = None,
    ) -> Array:
        """The neighbours' score quantiles at `levels`, as (levels, queries).

        `own` names a calibration row for each query to leave out.
        """
        grid = _grid(levels)
        order, copies = _spatial_order(queries, merge=own is None)
        queries = queries[order]
        left_out = np.full(len(order), -1) if own is None else own[order].astype(np.int64)
        table = np.empty((len(order), len(levels)))

        def by_tiles(block: slice) -> None:
            rows = (self._columns, self.importance, self.scores, queries[block], left_out[block])
            table[block] = scan.knots_by_tiles(*rows, rule, grid)

        def by_lists(block: slice) -> None:
            for rows, *lists in self._lists(queries[block], rule, own is not None):
                known = (self.importance, self.scores, left_out[block][rows])
                table[block][rows] = scan.knots_from_lists(*lists, *known, rule, grid)

        if self._tiles_are_faster(rule):
            _ = self._columns  # Built once, before the threads start.
            size = _tile_block(len(order), self.points.size, thread_count(n_jobs))
            run_blocks(by_tiles, slices(len(order), size), n_jobs)
        else:
            size = _even_block(len(order), self._search.block_rows(rule), thread_count(n_jobs))
            run_blocks(by_lists, slices(len(order), size), n_jobs)
        return table[copies].T

    def atoms(self, queries: Array, rule: Rule) -> tuple[Array, Array]:
        """The neighbours' scores in order and their weights, each (queries, most neighbours).

        Weights sum to 1 along a row. A row with fewer neighbours repeats its last, unweighted.
        """
        parts = []
        for found in self._lists(queries, rule):
            scan.weights_from_lists(*found[1:], self.importance, rule)
            width = found.counts.max()
            parts.append(found._replace(ranks=found.ranks[:, :width], dist2=found.dist2[:, :width]))
        width = max(rule.k, *(part.ranks.shape[1] for part in parts))
        scores, weights = np.zeros((2, len(queries), min(width, len(self.scores))))
        for rows, ranks, weight, counts in parts:
            last = ranks[np.arange(len(rows)), counts - 1, None]
            scores[rows] = self.scores[last]
            scores[rows, : ranks.shape[1]] = self.scores[np.where(weight > 0, ranks, last)]
            weights[rows, : weight.shape[1]] = weight / weight.sum(axis=1, keepdims=True)
        return scores, weights

    def _lists(self, queries: Array, rule: Rule, one_more: bool = False) -> Iterator[Candidates]:
        for found in self._search.candidates(queries, rule._replace(k=rule.k + one_more)):
            sort_lists(found.ranks, found.dist2, found.counts, len(self.scores))
            yield found

    def _tiles_are_faster(self, rule: Rule) -> bool:
        """Compare the two exact routes' costs for one query, in nanoseconds."""
        rows, width = self.points.shape
        tiles = rows * (0.4 + 0.05 * width)
        lists = 3000 + rows * 0.02 * width + rule.k * (20 + 0.1 * width)
        # In so few dimensions a tile rules out most candidates, which the cost above ignores.
        prunes_well = width <= 2 or (width == 3 and rows <= 50_000)
        return self.search_name == "exact" and (prunes_well or tiles < lists)

    @cached_property
    def _columns(self) -> Array:
        rows, width = self.points.shape
        columns = np.zeros((width, scan.padded(rows)), self.points.dtype)
        columns[:, :rows] = self.points.T
        return columns

    @cached_property
    def _search(self) -> Search:
        return build_search(self.search_name, self.points, self.eps)


def pooled_knots(scores: Array, weights: Array, levels: Array) -> Array:
    """The quantiles of all the sorted `scores` at `levels`, as (levels, 1)."""
    return scan.pooled_knots(scores, weights / weights.max(), _grid(levels))[:, None]


def _grid(levels: Array) -> Array:
    return np.array([levels, ndtr(levels)])


def _spatial_order(queries: Array, merge: bool) -> tuple[Array, Array]:
    """An order in which near queries follow each other, and each query's place in it.

    With `merge`, a query that equals the one before it is left out and takes that one's place.
    """
    if len(queries) < 4:
        return np.arange(len(queries)), np.arange(len(queries))
    if queries.shape[1] == 1:
        order = queries[:, 0].argsort()
    else:
        order = cKDTree(queries[:, :16], leafsize=4, compact_nodes=False).indices
    fresh = np.ones(len(order), dtype=bool)
    if merge:
        ordered = queries[order]
        fresh[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    places = np.empty_like(order)
    places[order] = fresh.cumsum() - 1
    return order[fresh], places


def _even_block(queries: int, most: int, threads: int) -> int:
    """The number of queries in a task: at most `most`, and even across the threads."""
    tasks = threads * math.ceil(queries / (threads * most))
    return min(most, max(64, math.ceil(queries / max(1, tasks))))


def _tile_block(queries: int, values: int, threads: int) -> int:
    """The number of queries in a task, small enough to share between threads and to interrupt."""
    size = float(queries)
    while size > 256 and (size * threads * 2 > queries or size > 2**14 or size * values > 2**33):
        size /= 2
    return max(1, math.ceil(size))
