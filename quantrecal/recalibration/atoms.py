"""The recalibrated distribution of Algorithm 1 to the letter: weighted samples, no density."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored
from quantrecal.distributions.normal import Normal


class AtomSource(Protocol):
    @property
    def width(self) -> int:
        """About how many atoms a row has."""

    def take(self, rows: Rows) -> AtomSource: ...

    def __call__(self) -> tuple[Array, Array]:
        """Sorted scores and weights that sum to 1: (rows, atoms), or (1, atoms) for all rows."""


@dataclass(frozen=True)
class PooledAtoms:
    """Every calibration row, for every new row."""

    scores: Array
    weights: Array

    @property
    def width(self) -> int:
        return len(self.scores)

    def take(self, rows: Rows) -> Self:
        return self

    def __call__(self) -> tuple[Array, Array]:
        return self.scores[None], self.weights[None] / self.weights.sum()


@dataclass(frozen=True)
class NeighbourAtoms:
    """Each new row's own neighbours, found again whenever they are needed."""

    find: Callable[[Array], tuple[Array, Array]]
    queries: Array
    width: int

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

    def support(self) -> tuple[Any, Any]:
        return self.base.support()

    def to_scores(self, y: Array) -> Array:
        return self._score_of_weight_up_to(self.base.to_scores(y), 1)

    def to_scores_below(self, y: Array) -> Array:
        return self._score_of_weight_up_to(self.base.to_scores_below(y), -1)

    def from_scores(self, z: Array) -> Array:
        def quantile(scores: Array, weights: Array, p: Array) -> Array:
            return scores[weights.cumsum()[:-1].searchsorted(p * (1 - 1e-12))]

        return self.base.from_scores(self._each_row(quantile, ndtr(z)))

    def log_density(self, y: Array) -> Array:
        if not self.is_count:
            raise TypeError("Weighted samples have no density: recalibrate with smooth=True.")
        return super().log_density(y)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = np.empty((2, len(self)))
        linear = isinstance(self.base, Normal)
        for rows, scores, weights in self._blocks(repeat_shared=not linear):
            values = scores if linear else self.base.block(rows).from_scores(scores.T).T
            centre = (weights * values).sum(axis=1, keepdims=True)
            mean[rows] = centre[:, 0]
            variance[rows] = (weights * np.square(values - centre)).sum(axis=1)
        if linear:
            return self.base.from_scores(mean), self.base.var() * variance
        return mean, variance

    def weighted_samples(self) -> tuple[Array, Array]:
        """Values in order, and weights that sum to 1, each (rows, k).

        Where rows differ in their number of neighbours, the shorter ones end in zero weights.
        """
        width = self.source.width
        checks.fits_in_memory("weighted_samples()", 2 * len(self) * width)
        values, weights = np.zeros((2, len(self), 0 if len(self) else width))
        for rows, scores, weight in self._blocks(repeat_shared=True):
            if (more := scores.shape[1] - values.shape[1]) > 0:
                checks.fits_in_memory("weighted_samples()", 2 * len(self) * scores.shape[1])
                values = np.pad(values, ((0, 0), (0, more)), "edge" if values.size else "constant")
                weights = np.pad(weights, ((0, 0), (0, more)))
            found = self.base.block(rows).from_scores(scores.T).T
            values[rows, : scores.shape[1]], values[rows, scores.shape[1] :] = found, found[:, -1:]
            weights[rows, : scores.shape[1]] = weight
        return values, weights

    def _blocks(self, repeat_shared: bool = False) -> Iterator[tuple[slice, Array, Array]]:
        """Blocks of rows with their atoms. Shared atoms are one block unless `repeat_shared`."""
        whole = isinstance(self.source, PooledAtoms) and not repeat_shared
        for rows in [slice(0, len(self))] if whole else row_blocks(len(self), self.source.width):
            yield rows, *self.source.take(rows)()

    def _each_row(self, look_up: Callable[[Array, Array, Array], Array], grid: Array) -> Array:
        result = np.empty(np.broadcast_shapes(grid.shape, (len(self),)))
        grid = np.broadcast_to(grid, result.shape)
        for rows, scores, weights in self._blocks():
            places: Any = [rows] if len(scores) == 1 else range(rows.start, rows.stop)
            for place, row_scores, row_weights in zip(places, scores, weights, strict=True):
                result[..., place] = look_up(row_scores, row_weights, grid[..., place])
        return result

    def _score_of_weight_up_to(self, inner: Array, side: int) -> Array:
        def weight_up_to(scores: Array, weights: Array, limit: Array) -> Array:
            running = np.append(0, weights.cumsum())
            return running[scores.searchsorted(limit, "right")] / running[-1]

        # An atom's own y must find it again, whatever the round trip did to its score.
        slack = 1e-9 * (1 + abs(inner).clip(max=1e300))
        return ndtri(self._each_row(weight_up_to, inner + side * slack))
