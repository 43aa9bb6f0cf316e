"""Approximate search on nmslib's HNSW graph, for many rows and few neighbours.

nmslib checks nothing, and bad arguments kill the process. It only ever gets finite float32
rows that are distinct, one thread, and a k between 1 and the number of rows.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import numpy as np

from quantrecal.blocks import counting_within, row_blocks
from quantrecal.checks import Array
from quantrecal.neighbors.exact import ExactSearch
from quantrecal.neighbors.rule import Rule
from quantrecal.neighbors.scan import padded
from quantrecal.neighbors.search import Candidates, hnsw_effort


class HnswSearch:
    def __init__(self, points: Array, eps: float) -> None:
        self.points, self.eps, self.effort = points, eps, 0
        # Duplicates break the graph, so it holds each distinct row once.
        distinct, group, self.sizes = np.unique(
            points.astype(np.float32) + 0.0, axis=0, return_inverse=True, return_counts=True
        )
        self.members = group.ravel().argsort(kind="stable").astype(np.int32)
        self.starts = self.sizes.cumsum() - self.sizes
        # nmslib's random state belongs to the thread, so a build is reproducible only in a new
        # thread.
        with ThreadPoolExecutor(1) as pool:
            self.index = pool.submit(_build, distinct).result()

    def block_rows(self, rule: Rule) -> int:
        return 256

    def candidates(self, queries: Array, rule: Rule) -> Iterator[Candidates]:
        wanted = min(rule.k + 1, len(self.sizes))
        effort = hnsw_effort(rule.k, self.eps)
        if effort != self.effort:
            self.index.setQueryTimeParams({"efSearch": effort})
            self.effort = effort
        answers = self.index.knnQueryBatch(queries.astype(np.float32), k=wanted, num_threads=1)
        whole = np.array([len(groups) == wanted for groups, _ in answers])
        if whole.any():
            rows = np.flatnonzero(whole)
            groups, dist2 = (np.array([answers[row][part] for row in rows]) for part in (0, 1))
            yield from self._expand(rows, groups, dist2, rule.k)
        if not whole.all():  # The graph has parts that these queries cannot reach.
            rows = np.flatnonzero(~whole)
            for found in self._exact.candidates(queries[rows], rule):
                yield found._replace(rows=rows[found.rows])

    def _expand(self, rows: Array, groups: Array, dist2: Array, k: int) -> Iterator[Candidates]:
        """List the members of the nearest groups of duplicates, until more than k are listed."""
        sizes = self.sizes[groups]
        edge = np.where(sizes.cumsum(axis=1) > k, dist2, np.inf).min(axis=1, keepdims=True)
        sizes = np.where(dist2 <= edge * (1 + 1e-5), sizes, 0)
        width = padded(int(sizes.sum(axis=1).max()))
        for block in row_blocks(len(rows), width):
            repeats, counts = sizes[block].ravel(), sizes[block].sum(axis=1)
            firsts = self.starts[groups[block]].ravel().repeat(repeats)
            filled = np.arange(width) < counts[:, None]
            ranks, far = np.zeros(filled.shape, np.int32), np.zeros(filled.shape, self.points.dtype)
            ranks[filled] = self.members[firsts + counting_within(repeats)]
            far[filled] = dist2[block].ravel().repeat(repeats)
            yield Candidates(rows[block], ranks, far, counts)

    @cached_property
    def _exact(self) -> ExactSearch:
        return ExactSearch(self.points)


def _build(points: Array) -> Any:
    index = _nmslib().init(method="hnsw", space="l2")  # Its "l2" distances are squared.
    index.addDataPointBatch(points)
    index.createIndex({"M": 16, "efConstruction": 100, "indexThreadQty": 1}, print_progress=False)
    return index


@cache
def _nmslib() -> Any:
    """nmslib, imported without the banner that its wheels print from C."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            import nmslib
    except ImportError as error:
        raise ImportError(
            'search="hnsw" needs nmslib, which has no wheel for macOS on Python 3.14. Use '
            'search="exact", or build it with `pip install nmslib`.'
        ) from error
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    return nmslib
