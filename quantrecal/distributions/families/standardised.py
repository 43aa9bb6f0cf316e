"""Scores and quantiles of a standardised family that has a shape and no closed-form inverse."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.mean_family import MeanFamily
from quantrecal.distributions.numerics.bisection import bisect_floats
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.distributions.numerics.spline import Spline

Formula: TypeAlias = Callable[[Array, Array], Array]

#: The tables cover normal scores up to this, either way.
_REACH = 12.0
#: Where rows have their own shapes, quantiles come from a table if there are more than this many a
#: row, and this many in all. Fewer are solved for, so that a small job need not load Numba.
_FEW_POINTS, _MANY_VALUES = 5, 500
#: The error in u that this table may have, relative to 1 + |u|.
_TOLERANCE = 2e-12
#: Beyond this score, rounding swamps the derivatives, which come from a difference of logs.
_LAST_HALLEY_SCORE = 1e5
#: Halley's method takes two or three steps. A value that needs more than this is bisected.
_MOST_STEPS = 12
#: A step cubes the error, so one from this close leaves only rounding.
_CLOSE = 2e-5


class StandardisedFormulas(NamedTuple):
    """A variable u on the whole line, such as log(y / mean), as formulas in u and the shape."""

    scores: Formula
    log_density: Formula
    log_density_slope: Formula
    #: A rough u from a normal score and the shape.
    guess: Formula
    #: Whether batches tend to share one shape, which makes a spline for it worth building.
    tabulate: bool = True

    @np.errstate(all="ignore")
    def to_scores(self, u: Array, shape: Array) -> Array:
        if self.tabulate and len(shape) == 1:
            return _score_table(self, shape[0])(u)
        return self.scores(u, shape)

    @np.errstate(all="ignore")
    def from_scores(self, z: Array, shape: Array) -> Array:
        if self.tabulate and len(shape) == 1:
            return _quantile_table(self, shape[0])(z)
        if math.prod(z.shape[:-1]) > _FEW_POINTS and np.broadcast(z, shape).size >= _MANY_VALUES:
            return _quantile_surface(self)(np.log(shape), z)
        return self.solve(z, shape)

    def solve(self, z: Array, shape: Array) -> Array:
        """Halley's method. Each value stops by itself, so its batch does not matter."""
        u = np.where(np.isfinite(z), self.guess(z, shape), z)
        grid = u.shape
        u = u.ravel()
        z, shape = (np.broadcast_to(part, grid).ravel() for part in (z, shape))
        unsolved = np.isfinite(z)
        pending = np.flatnonzero(abs(z) < _LAST_HALLEY_SCORE)
        for _ in range(_MOST_STEPS):
            if not len(pending):
                break
            at, of = u[pending], shape[pending]
            reached = self.scores(at, of)
            slope, bend = self.derivatives(at, reached, of)
            gap = z[pending] - reached
            u[pending] = at + slope * gap / (1 - np.clip(bend * gap / 2, -1, 0.5))
            unsolved[pending] = far = ~(abs(gap) < _CLOSE)
            pending = pending[far]
        if unsolved.any():
            of = shape[unsolved]
            u[unsolved] = bisect_floats(lambda at: self.scores(at, of), z[unsolved])
        return u.reshape(grid)

    def derivatives(self, u: Array, z: Array, shape: Array) -> tuple[Array, Array]:
        """du/dz, and the second derivative over the first."""
        slope = np.exp(log_phi(z) - self.log_density(u, shape))
        return slope, -z - slope * self.log_density_slope(u, shape)


@lru_cache(maxsize=64)
def _quantile_table(formulas: StandardisedFormulas, value: float) -> Spline:
    def derivatives(z: Array, u: Array) -> tuple[Array, Array]:
        slope, bend = formulas.derivatives(u, z, shape)
        return slope, slope * bend

    shape = np.array([value])
    return Spline(partial(formulas.solve, shape=shape), derivatives, -_REACH, _REACH)


@cache
def _quantile_surface(formulas: StandardisedFormulas) -> Formula:
    """u from log(shape) and z."""
    from quantrecal.distributions.numerics.surface import Surface

    return Surface(lambda log_shape, z: formulas.solve(z, np.exp(log_shape)), _TOLERANCE)


@lru_cache(maxsize=64)
def _score_table(formulas: StandardisedFormulas, value: float) -> Spline:
    def derivatives(u: Array, z: Array) -> tuple[Array, Array]:
        slope, bend = formulas.derivatives(u, z, shape)
        return 1 / slope, -bend / slope**2

    # A heavy tail stretches u, so covering less of it keeps the cells narrow.
    shape = np.array([value])
    low, high = formulas.guess(np.array([-0.5, 0.5]) * _REACH, shape)
    return Spline(lambda u: formulas.scores(u, shape), derivatives, low, high)


class PositiveFamily(MeanFamily):
    """A family of positive amounts with a `mean`, and with formulas in u = log(y / mean)."""

    needs_positive_y = True
    _standardised: ClassVar[StandardisedFormulas]

    @property
    @abstractmethod
    def _shape(self) -> Array: ...

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @np.errstate(all="ignore")
    def to_scores(self, y: Array) -> Array:
        return self._standardised.to_scores(np.log(np.maximum(y, 0) / self._par.mean), self._shape)

    @np.errstate(over="ignore")
    def from_scores(self, z: Array) -> Array:
        return self._par.mean * np.exp(self._standardised.from_scores(z, self._shape))

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        u = np.log(y / self._par.mean)
        density = self._standardised.log_density(u, self._shape) - np.log(y)
        return np.where((y > 0) & (y < np.inf), density, -np.inf)
