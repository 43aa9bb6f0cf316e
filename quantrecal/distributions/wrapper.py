"""Distributions that wrap another, and inherit its rows, support and traits."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Origin, Rows, Scored, sample_blocks
from quantrecal.distributions.numerics.batch import Support


class Wrapper(Scored):
    """Has the rows, the support and the traits of `base`. A subclass states only what differs."""

    def __init__(self, base: Distribution) -> None:
        self.base = base
        self.has_atoms = base.has_atoms
        self.has_gaps = base.has_gaps
        self.has_cheap_quantiles = base.has_cheap_quantiles
        self.is_count = base.is_count
        self.is_guaranteed = base.is_guaranteed
        self.is_weighted = base.is_weighted
        self.kinks = base.kinks

    def __len__(self) -> int:
        return len(self.base)

    def take(self, rows: Rows) -> Self:
        part = self._fresh_copy()
        part.base = self.base[rows]
        return part

    def support(self) -> Support:
        return self.base.support()


class Mapped(Wrapper):
    """The distribution of a monotone function of X, where X follows `base`.

    An interval that holds X maps to one that holds the result, so a guarantee carries over.
    """

    #: Whether the function increases.
    rising: bool = True

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """The function, on an array whose last axis is the rows."""

    @abstractmethod
    def recover(self, y: Array) -> tuple[Array, Array]:
        """Each row's x, and whether it is the only x that gives this y."""

    def support(self) -> Support:
        return self._apply_to_ends(*self.base.support())

    def limits(self, below: float, above: float) -> tuple[Array, Array]:
        if not self.is_guaranteed:
            # Where a tail ends exactly between two atoms, the usual rule picks the smaller y.
            return super().limits(below, above)
        tails = (below, above) if self.rising else (above, below)
        return self._apply_to_ends(*self.base.limits(*tails))

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.apply(self.base.draw(size, rng).T).T

    def weighted_samples(self) -> tuple[Array, Array]:
        x, weights = self.base.weighted_samples()
        values = self.apply(x.T).T
        return (values, weights) if self.rising else (values[:, ::-1], weights[:, ::-1])

    def moments(self) -> tuple[Array, Array]:
        if not self.is_weighted:
            return super().moments()
        mean, variance = np.empty((2, len(self)))
        for rows, values, weights in sample_blocks(self):
            mean[rows] = (weights * values).sum(axis=0)
            variance[rows] = (weights * np.square(values - mean[rows])).sum(axis=0)
        return mean, variance

    @cached_property
    def origin(self) -> Origin | None:  # type: ignore[override]
        """The base's origin, with the forecast before recalibration mapped in the same way."""
        inner = self.base.origin
        if inner is None:
            return None
        return _MappedOrigin(self.around(inner.base), inner.seen, inner.size, inner)

    @abstractmethod
    def around(self, base: Distribution) -> Mapped:
        """The same function of a base that has the same support but may have other traits."""

    def _apply_to_ends(self, low: Array | float, high: Array | float) -> tuple[Array, Array]:
        first, second = self.apply(np.asarray(low)), self.apply(np.asarray(high))
        return (first, second) if self.rising else (second, first)


@dataclass(frozen=True)
class _MappedOrigin(Origin):
    """The calibration rows were recorded on the scale of x, so y is taken back there."""

    base: Mapped
    inner: Origin

    def take(self, rows: Rows) -> _MappedOrigin:
        return _MappedOrigin(self.base[rows], self.seen, self.size, self.inner.take(rows))

    def was_calibrated_on(self, y: Array, chosen: Array, censored: bool = False) -> bool:
        x, recovered = self.base.recover(y)
        return self.inner.was_calibrated_on(x, chosen & recovered, censored or not recovered.all())
