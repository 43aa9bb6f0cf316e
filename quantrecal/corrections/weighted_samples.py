"""The recalibrated distribution of Algorithm 1 to the letter: weighted samples, no density."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Summary
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.wrapper import Wrapper
from quantrecal.errors import InputTypeError, setting

#: A running sum of weights that falls this far short of p, relatively, has reached it.
_SUM_ROUNDING = 1e-12
#: The most that a round trip through y is taken to move a score, relatively.
_SCORE_ROUNDING = 1e-9
#: Up to this many limits a row, comparing with every value beats a search for each row.
_FEW_LIMITS = 8


class SampleSource(Protocol):
    """Where each row's samples come from, as normal scores under the base."""

    @property
    def width(self) -> int:
        """About how many samples a row has."""

    @property
    def n_jobs(self) -> int | None: ...

    def take(self, rows: Rows) -> SampleSource: ...

    def __call__(self) -> tuple[Array, Array]:
        """Sorted scores and weights that sum to 1: (rows, samples), or (1, samples) if shared."""


@dataclass(frozen=True)
class StoredSamples:
    """Samples that are at hand: the global method's, or those of one block of rows."""

    scores: Array
    weights: Array
    n_jobs: int | None = 1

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
class NeighbourSamples:
    """Each new row's own neighbours, found again whenever they are needed."""

    find: Callable[[Array], tuple[Array, Array]]
    queries: Array
    width: int
    n_jobs: int | None

    def take(self, rows: Rows) -> Self:
        return replace(self, queries=self.queries[rows])

    def __call__(self) -> tuple[Array, Array]:
        return self.find(self.queries)


class WeightedSamples(Wrapper):
    """The base's quantiles at the neighbours' PITs, with the neighbours' weights."""

    def __init__(self, base: Distribution, source: SampleSource) -> None:
        super().__init__(base)
        self.source = source
        self.has_atoms = self.is_weighted = True
        # The probabilities change, so the base's intervals and kinks no longer hold.
        self.is_guaranteed = False
        self.kinks = ()

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part.source = self.source.take(rows)
        return part

    def to_scores(self, y: Array) -> Array:
        return self._score_of_weight_up_to(self.base.to_scores(y), 1)

    def to_scores_below(self, y: Array) -> Array:
        return self._score_of_weight_up_to(self.base.to_scores_below(y), -1)

    def from_scores(self, z: Array) -> Array:
        def quantile(scores: Array, running: Array, p: Array) -> Array:
            passed = _count_up_to(running[:, :-1], p * (1 - _SUM_ROUNDING))
            return np.take_along_axis(scores, passed, axis=1)

        return self.base.from_scores(self._look_up(quantile, ndtr(z)))

    def log_density(self, y: Array) -> Array:
        if not self.is_count:
            raise InputTypeError(
                "Weighted samples have no density: recalibrate with ", setting("smooth", True), "."
            )
        return super().log_density(y)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = np.empty((2, len(self)))
        # A normal's y is linear in the score, so the scores' own moments are enough.
        linear = isinstance(self.base, Normal)

        def work(rows: slice, scores: Array, weights: Array) -> None:
            values = scores if linear else self.base.block(rows).from_scores(scores.T).T
            centre = np.einsum("ij,ij->i", weights, values)
            mean[rows] = centre
            variance[rows] = np.einsum("ij,ij->i", weights, (values - centre[:, None]) ** 2)

        self._each_block(work, shared_at_once=linear)
        if linear:
            return self.base.from_scores(mean), self.base.var() * variance
        return mean, variance

    def summary(self, level: float = 0.95) -> Summary:
        """The mean, sd and interval of every row, from one search for its neighbours."""
        if isinstance(self.source, StoredSamples):
            return super().summary(level)
        result = np.empty((4, len(self)))

        def work(rows: slice, scores: Array, weights: Array) -> None:
            result[:, rows] = WeightedSamples(
                self.base[rows], StoredSamples(scores, weights)
            ).summary(level)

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
            count = scores.shape[1]
            if (more := count - values.shape[1]) > 0:
                checks.fits_in_memory("weighted_samples()", 2 * len(self) * count)
                values = np.pad(values, ((0, 0), (0, more)), "edge" if values.size else "constant")
                weights = np.pad(weights, ((0, 0), (0, more)))
            found = self.base.block(rows).from_scores(scores.T).T
            values[rows, :count] = found
            values[rows, count:] = found[:, -1:]
            weights[rows, :count] = weight
        return values, weights

    def _each_block(
        self, work: Callable[[slice, Array, Array], None], shared_at_once: bool = False
    ) -> None:
        """Call `work` on blocks of rows with their samples.

        `shared_at_once` says that `work` spends no memory a row on samples that all rows share.
        """
        shared = isinstance(self.source, StoredSamples) and len(self.source.scores) == 1
        blocks = row_blocks(len(self), 1 if shared and shared_at_once else self.source.width)
        run_blocks(lambda rows: work(rows, *self.source.take(rows)()), blocks, self.source.n_jobs)

    def _look_up(self, look_up: Callable[[Array, Array, Array], Array], grid: Array) -> Array:
        """`look_up(scores, running weights, grid)` on each block, whose rows come first."""
        result = np.empty(np.broadcast_shapes(grid.shape, (len(self),)))
        flat = (math.prod(result.shape[:-1]), len(self))
        points = np.broadcast_to(grid, result.shape).reshape(flat).T
        answers = result.reshape(flat).T

        def work(rows: slice, scores: Array, weights: Array) -> None:
            answers[rows] = look_up(scores, weights.cumsum(axis=1), points[rows])

        self._each_block(work, shared_at_once=True)
        return result

    def _score_of_weight_up_to(self, inner: Array, side: int) -> Array:
        """Φ⁻¹ of the weight up to the base's score `inner`: with it if `side` is 1, not if −1."""

        def weight_up_to(scores: Array, running: Array, limit: Array) -> Array:
            count = _count_up_to(scores, limit)
            return np.where(count, np.take_along_axis(running, count - 1, 1) / running[:, -1:], 0)

        # An atom's own y must find it again, whatever the round trip did to its score.
        slack = _SCORE_ROUNDING * (1 + abs(inner).clip(max=1e300))
        return ndtri(self._look_up(weight_up_to, inner + side * slack))


def _count_up_to(table: Array, limits: Array) -> Array:
    """How many values in each sorted row of `table` are at most each of that row's `limits`."""
    if len(table) == 1:
        return table[0].searchsorted(limits, "right")
    if limits.shape[1] <= _FEW_LIMITS:
        return (table[:, None] <= limits[..., None]).sum(axis=2)
    return np.array([row.searchsorted(at, "right") for row, at in zip(table, limits, strict=True)])
