"""Calibration rows as points, among which a new row finds its neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from quantrecal.checks import Array
from quantrecal.neighbors.rule import Rule
from quantrecal.records import Record

if TYPE_CHECKING:
    from quantrecal.neighbors.engine import Engine


@dataclass(frozen=True, eq=False)
class Neighbors(Record):
    """Points in order of their `scores`, and the `Rule` and search that pick a neighbourhood."""

    kind = "neighbors/1"

    points: Array
    scores: Array
    weights: Array
    count: int
    radius: float
    kernel_power: int
    search: str = "exact"
    eps: float = 0.0

    @property
    def rule(self) -> Rule:
        return Rule(self.count, self.radius, self.kernel_power)

    @cached_property
    def engine(self) -> Engine:
        from quantrecal.neighbors.engine import Engine

        return Engine(self.points, self.scores, self.weights, self.search, self.eps)

    def knots(self, queries: Array, levels: Array, n_jobs: int | None = 1) -> Array:
        """The quantiles of each query's neighbours' scores, as (levels, queries)."""
        return self.engine.knots(queries, self.rule, levels, n_jobs)
