"""Batches of any kinds laid end to end, such as the forecasts of several folds' models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored


class Stacked(Scored):
    """Row i is row `position[i]` of `parts[part[i]]`."""

    def __init__(self, parts: Sequence[Distribution], part: Array, position: Array) -> None:
        self.parts, self.part, self.position = parts, part, position
        self.has_atoms = any(dist.has_atoms for dist in parts)
        self.is_count = all(dist.is_count for dist in parts)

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
        return self._pair("support")

    def moments(self) -> tuple[Array, Array]:
        return self._pair("moments")

    def _pieces(self) -> list[tuple[Array, Any]]:
        groups = ((np.flatnonzero(self.part == j), self.parts[j]) for j in np.unique(self.part))
        return [(rows, dist[self.position[rows]]) for rows, dist in groups]

    def _on_grid(self, method: str, values: Array) -> Array:
        grid = np.broadcast_arrays(values, self.part)[0]
        result = np.empty(grid.shape)
        for rows, dist in self._pieces():
            result[..., rows] = getattr(dist, method)(grid[..., rows])
        return result

    def _pair(self, method: str) -> tuple[Array, Array]:
        first, second = np.empty((2, len(self)))
        for rows, dist in self._pieces():
            first[rows], second[rows] = getattr(dist, method)()
        return first, second
