"""The recalibrated distribution of Algorithm 1 to the letter: weighted samples, no density."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored, Summary
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.numerics.batch import Support
from quantrecal.errors import InputTypeError, setting


class AtomSource(Protocol):
    @property
    def width(self) -> int:
        """About how many atoms a row has."""

    @property
    def n_jobs(self) -> Any: ...

    def take(self, rows: Rows) -> AtomSource: ...

    def __call__(self) -> tuple[Array, Array]:
        """Sorted scores and weights that sum to 1: (rows, atoms), or (1, atoms) for all rows."""


@dataclass(frozen=True)
class StoredAtoms:
    """Atoms that are at hand: the global method's, or those of one block of rows."""

    scores: Array
    weights: Array
    n_jobs: Any = 1

    @property
    def width(self) -> int:
        return self.scores.shape[1]

    def take(self, rows: Rows) -> Self:
        if len(self.scores) == 1:
            return self
        return replace(self, scores=self.scores[rows], weights=self.weights[rows])

    def __call__(self) -> tuple[Array, Array]:
        return self.scores, self.weights


@dataclass(frozen=True)
class NeighbourAtoms:
    """Each new row's own neighbours, found again whenever they are needed."""

    find: Callable[[Array], tuple[Array, Array]]
    queries: Array
    width: int
    n_jobs: Any

    def take(self, rows: Rows) -> Self:
        return replace(self, queries=self.queries[rows])

    def __call__(self) -> tuple[Array, Array]:
        return self.find(self.queries)


class Atoms(Scored):
    """The base's quantiles at the neighbours' PITs, with the neighbours' weights."""

    has_atoms = is_weighted = True

    def __init__(self, base: Distribution, source: AtomSource) -> None:
        self.base, self.source, self.is_count = base, source, base.is_count

    def __len__(self) -> int:
        return len(self.base)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.base[rows], self.source.take(rows))

    def support(self) -> Support:
        return self.base.support()

    def to_scores(self, y: Array) -> Array:
        return self._score_of_weight_up_to(self.base.to_scores(y), 1)

    def to_scores_below(self, y: Array) -> Array:
        return self._score_of_weight_up_to(self.base.to_scores_below(y), -1)

    def from_scores(self, z: Array) -> Array:
        def quantile(scores: Array, running: Array, p: Array) -> Array:
            return np.take_along_axis(scores, _count_up_to(running[:, :-1], p * (1 - 1e-12)), 1)

        return self.base.from_scores(self._look_up(quantile, ndtr(z)))

    def log_density(self, y: Array) -> Array:
        if not self.is_count:
            raise InputTypeError(
                "Weighted samples have no density: recalibrate with ", setting("smooth", True), "."
            )
        return super().log_density(y)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = np.empty((2, len(self)))
        linear = isinstance(self.base, Normal)

        def work(rows: slice, scores: Array, weights: Array) -> None:
            values = scores if linear else self.base.block(rows).from_scores(scores.T).T
            centre = np.vecdot(weights, values)
            mean[rows], variance[rows] = centre, np.vecdot(weights, (values - centre[:, None]) ** 2)

        self._each_block(work, shared_at_once=linear)
        if linear:
            return self.base.from_scores(mean), self.base.var() * variance
        return mean, variance

    def summary(self, level: float = 0.95) -> Summary:
        """The mean, sd and interval of every row, from one search for its neighbours."""
        if isinstance(self.source, StoredAtoms):
            return super().summary(level)
        result = np.empty((4, len(self)))

        def work(rows: slice, scores: Array, weights: Array) -> None:
            result[:, rows] = Atoms(self.base[rows], StoredAtoms(scores, weights)).summary(level)

        self._each_block(work)
        return Summary(*result)

    def weighted_samples(self) -> tuple[Array, Array]:
        """Values in order, and weights that sum to 1, each (rows, k).

        Where rows differ in their number of neighbours, the shorter ones end in zero weights.
        """
        width = self.source.width
        checks.fits_in_memory("weighted_samples()", 2 * len(self) * width)
        values, weights = np.zeros((2, len(self), 0 if len(self) else width))
        for rows in row_blocks(len(self), width):
            scores, weight = self.source.take(rows)()
            if (more := scores.shape[1] - values.shape[1]) > 0:
                checks.fits_in_memory("weighted_samples()", 2 * len(self) * scores.shape[1])
                values = np.pad(values, ((0, 0), (0, more)), "edge" if values.size else "constant")
                weights = np.pad(weights, ((0, 0), (0, more)))
            found = self.base.block(rows).from_scores(scores.T).T
            values[rows, : scores.shape[1]], values[rows, scores.shape[1] :] = found, found[:, -1:]
            weights[rows, : scores.shape[1]] = weight
        return values, weights

    def _each_block(
        self, work: Callable[[slice, Array, Array], None], shared_at_once: bool = False
    ) -> None:
        """Call `work` on blocks of rows with their atoms."""
        shared = isinstance(self.source, StoredAtoms) and len(self.source.scores) == 1
        blocks = row_blocks(len(self), 1 if shared and shared_at_once else self.source.width)
        run_blocks(lambda rows: work(rows, *self.source.take(rows)()), blocks, self.source.n_jobs)

    def _look_up(self, look_up: Callable[[Array, Array, Array], Array], grid: Array) -> Array:
        """`look_up(scores, running weights, grid)` on each block, whose rows come first."""
        result = np.empty(np.broadcast_shapes(grid.shape, (len(self),)))
        flat = (math.prod(result.shape[:-1]), len(self))
        points, answers = (
            np.broadcast_to(grid, result.shape).reshape(flat).T,
            result.reshape(flat).T,
        )

        def work(rows: slice, scores: Array, weights: Array) -> None:
            answers[rows] = look_up(scores, weights.cumsum(axis=1), points[rows])

        self._each_block(work, shared_at_once=True)
        return result

    def _score_of_weight_up_to(self, inner: Array, side: int) -> Array:
        def weight_up_to(scores: Array, running: Array, limit: Array) -> Array:
            count = _count_up_to(scores, limit)
            return np.where(count, np.take_along_axis(running, count - 1, 1) / running[:, -1:], 0)

        # An atom's own y must find it again, whatever the round trip did to its score.
        slack = 1e-9 * (1 + abs(inner).clip(max=1e300))
        return ndtri(self._look_up(weight_up_to, inner + side * slack))


def _count_up_to(table: Array, limits: Array) -> Array:
    """How many values in each sorted row of `table` are at most each of that row's `limits`."""
    if len(table) == 1:
        return table[0].searchsorted(limits, "right")
    if limits.shape[1] <= 8:
        return (table[:, None] <= limits[..., None]).sum(axis=2)
    return np.array([row.searchsorted(at, "right") for row, at in zip(table, limits, strict=True)])
