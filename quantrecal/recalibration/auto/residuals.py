"""The distribution of what a view leaves unexplained: one for all rows, or each row's own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.neighbors.rule import Rule
from quantrecal.recalibration.auto.candidates import View
from quantrecal.recalibration.base import without_caches
from quantrecal.recalibration.neighbor_count import choose_neighbors

if TYPE_CHECKING:
    from quantrecal.neighbors.engine import Engine

_FOLDS = 10


@dataclass(frozen=True)
class Pooled:
    """The same quantiles of the rest for every row."""

    table: Array

    @classmethod
    def learn(cls, rest: Array, weights: Array, levels: Array) -> Pooled:
        from quantrecal.neighbors.engine import pooled_knots

        order = rest.argsort(kind="stable")
        return cls(pooled_knots(rest[order], weights[order], levels))

    def knots(self, points: Any, levels: Array) -> Array:
        return self.table


@dataclass(frozen=True)
class Nearby:
    """The quantiles of the rest among each row's `count` nearest calibration rows."""

    points: Array
    rest: Array
    weights: Array
    count: int

    def knots(self, points: Any, levels: Array, n_jobs: Any = 1, own: Array | None = None) -> Array:
        return self._engine.knots(points, Rule(self.count), levels, n_jobs, own)

    @cached_property
    def _engine(self) -> Engine:
        from quantrecal.neighbors.engine import Engine

        return Engine(self.points, self.rest, self.weights)

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def learn_rest(
    view: View, scores: Array, weights: Array, levels: Array, n_jobs: Any
) -> tuple[Pooled | Nearby, Array]:
    """A model of the rest, and the knots that it gives these rows when each is left out."""
    from quantrecal.neighbors.engine import Engine

    rest = (scores - view.shift) / view.stretch
    model: Pooled | Nearby
    if view.points is None:
        model, labels = Pooled.learn(rest, weights, levels), np.arange(len(rest)) % _FOLDS
        others = (labels != fold for fold in range(_FOLDS))
        tables = [Pooled.learn(rest[rows], weights[rows], levels).table for rows in others]
        knots = np.hstack(tables)[:, labels]
    else:
        order = rest.argsort(kind="stable")
        known = view.points[order], rest[order], weights[order]
        count = choose_neighbors(Engine(*known), weights[order], Rule(0).power, n_jobs)
        model = Nearby(*known, count)
        knots = model.knots(view.points, levels, n_jobs, order.argsort())
    return model, view.shift + view.stretch * knots
