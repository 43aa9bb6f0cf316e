"""Batches of any kinds laid end to end, such as the forecasts of several folds' models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored


class Stacked(Scored):
    """Row i is row `position[i]` of `parts[part[i]]`."""

    def __init__(self, parts: Sequence[Distribution], part: Array, position: Array) -> None:
        self.parts, self.part, self.position = parts, part, position
        self.has_atoms = any(dist.has_atoms for dist in parts)
        self.has_gaps = any(dist.has_gaps for dist in parts)
        self.is_count = all(dist.is_count for dist in parts)
        self.is_guaranteed = all(dist.is_guaranteed for dist in parts)
        self.is_weighted = all(dist.is_weighted for dist in parts)
        self.kinks = tuple(sorted({z for dist in parts for z in dist.kinks}))

    @classmethod
    def of(cls, parts: Sequence[Distribution]) -> Stacked:
        sizes = [len(dist) for dist in parts]
        positions = np.concatenate([np.arange(size) for size in sizes])
        return cls(parts, np.repeat(np.arange(len(parts)), sizes), positions)

    def __len__(self) -> int:
        return len(self.part)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.parts, self.part[rows], self.position[rows])

    def to_scores(self, y: Array) -> Array:
        return self._on_grid("to_scores", y)

    def to_scores_below(self, y: Array) -> Array:
        return self._on_grid("to_scores_below", y)

    def from_scores(self, z: Array) -> Array:
        return self._on_grid("from_scores", z)

    def log_density(self, y: Array) -> Array:
        return self._on_grid("log_density", y)

    def support(self) -> tuple[Array, Array]:
        return self._pair(lambda dist: dist.support())

    def moments(self) -> tuple[Array, Array]:
        return self._pair(lambda dist: dist.moments())

    def limits(self, below: float, above: float) -> tuple[Array, Array]:
        return self._pair(lambda dist: dist.limits(below, above))

    def weighted_samples(self) -> tuple[Array, Array]:
        pieces = [(rows, *dist.weighted_samples()) for rows, dist in self._pieces()]
        width = max((found.shape[1] for _, found, _ in pieces), default=0)
        values, weights = np.empty((2, len(self), width))
        for rows, found, weight in pieces:
            padding = ((0, 0), (0, width - found.shape[1]))
            values[rows] = np.pad(found, padding, "edge")
            weights[rows] = np.pad(weight, padding)
        return values, weights

    def _pieces(self) -> list[tuple[Array, Distribution]]:
        """For each part in use, its rows in this batch and their distributions."""
        groups = ((np.flatnonzero(self.part == j), self.parts[j]) for j in np.unique(self.part))
        return [(rows, dist[self.position[rows]]) for rows, dist in groups]

    def _on_grid(self, method: str, values: Array) -> Array:
        grid = np.broadcast_arrays(values, self.part)[0]
        result = np.empty(grid.shape)
        for rows, dist in self._pieces():
            result[..., rows] = getattr(dist, method)(grid[..., rows])
        return result

    def _pair(
        self, answer: Callable[[Distribution], tuple[ArrayLike, ArrayLike]]
    ) -> tuple[Array, Array]:
        first, second = np.empty((2, len(self)))
        for rows, dist in self._pieces():
            first[rows], second[rows] = answer(dist)
        return first, second
