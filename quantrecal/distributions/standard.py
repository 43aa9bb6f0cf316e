"""Quantiles of a standardised family that has a shape parameter and no closed-form inverse."""

from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.family import Family
from quantrecal.distributions.numerics import bisect_floats, log_phi

Formula: TypeAlias = Callable[[Array, Array], Array]

#: The table covers normal scores up to `_REACH` either way, in cells of `_CELL`.
_REACH, _CELL = 16, 1 / 32
_CELLS_A_SIDE = round(_REACH / _CELL)
#: From the value, slope and curvature at both ends of a cell to a quintic's coefficients.
_HERMITE = np.array(
    [
        [-6, -3, -0.5, 6, -3, 0.5],
        [15, 8, 1.5, -15, 7, -1],
        [-10, -6, -1.5, 10, -4, 0.5],
        [0, 0, 0.5, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [1, 0, 0, 0, 0, 0],
    ]
)


class Standard(NamedTuple):
    """A variable u on the whole line, such as log(y / mean), as formulas in u and the shape."""

    scores: Formula
    log_density: Formula
    log_density_slope: Formula
    #: A rough u from a normal score and the shape.
    guess: Formula

    @np.errstate(all="ignore")
    def from_scores(self, z: Array, shape: Array) -> Array:
        """The u whose normal score is z. A shape that all rows share is read from a table."""
        if len(shape) != 1:
            return self.solve(z, shape)
        place = np.clip(np.atleast_1d(z) / _CELL, -_CELLS_A_SIDE - 1, _CELLS_A_SIDE)
        start = np.floor(place)
        place -= start
        cell = start.astype(np.intp) + (_CELLS_A_SIDE + 1)
        leading, *others = _table(self, float(shape[0]))
        u = leading.take(cell, mode="clip")
        for coefficients in others:
            u *= place
            u += coefficients.take(cell, mode="clip")
        if (beyond := np.isnan(u)).any():
            u[beyond] = self.solve(np.atleast_1d(z)[beyond], shape)
        return u

    def solve(self, z: Array, shape: Array) -> Array:
        """Halley's method. Each value stops by itself, so its batch does not matter."""
        u = np.where(np.isfinite(z), self.guess(z, shape), z)
        grid = u.shape
        u, z, shape = (part.ravel() for part in np.broadcast_arrays(u, z, shape))
        unsolved = np.isfinite(z)
        # Further out, rounding swamps the derivatives, which come from a difference of logs.
        pending = np.flatnonzero(abs(z) < 1e5)
        for _ in range(12):
            if not len(pending):
                break
            at, of = u[pending], shape[pending]
            reached = self.scores(at, of)
            slope, bend = self.derivatives(at, reached, of)
            gap = z[pending] - reached
            u[pending] = at + slope * gap / (1 - np.clip(bend * gap / 2, -1, 0.5))
            # The step cubes the error, so this one leaves only rounding.
            unsolved[pending] = far = ~(abs(gap) < 2e-5)
            pending = pending[far]
        if unsolved.any():
            of = shape[unsolved]
            u[unsolved] = bisect_floats(lambda at: self.scores(at, of), z[unsolved])
        return u.reshape(grid)

    def derivatives(self, u: Array, z: Array, shape: Array) -> tuple[Array, Array]:
        """du/dz, and the second derivative over the first."""
        slope = np.exp(log_phi(z) - self.log_density(u, shape))
        return slope, -z - slope * self.log_density_slope(u, shape)


@lru_cache(maxsize=128)
def _table(standard: Standard, value: float) -> Array:
    """Each cell's quintic as (coefficients, cells), with a cell of NaN at either end."""
    z, shape = _CELL * np.arange(-_CELLS_A_SIDE, _CELLS_A_SIDE + 1), np.array([value])
    u = standard.solve(z, shape)
    # A very heavy tail leaves the range of floats before the table ends.
    u[~(abs(standard.scores(u, shape) - z) < 1e-6)] = np.nan
    slope, bend = standard.derivatives(u, z, shape)
    slope, curvature = slope * _CELL, slope * bend * _CELL**2
    ends = [0 * u[1:], slope[:-1], curvature[:-1], np.diff(u), slope[1:], curvature[1:]]
    quintics = _HERMITE @ np.array(ends)
    quintics[-1] += u[:-1]
    return np.pad(quintics, ((0, 0), (1, 1)), constant_values=np.nan)


class Positive(Family):
    """A family of positive amounts with a `mean`, whose log(y / mean) is a `Standard`."""

    _standard: ClassVar[Standard]

    @property
    @abstractmethod
    def _shape(self) -> Array: ...

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    @np.errstate(all="ignore")
    def to_scores(self, y: Array) -> Array:
        return self._standard.scores(np.log(np.maximum(y, 0) / self._par.mean), self._shape)

    @np.errstate(over="ignore")
    def from_scores(self, z: Array) -> Array:
        return self._par.mean * np.exp(self._standard.from_scores(z, self._shape))

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        density = self._standard.log_density(np.log(y / self._par.mean), self._shape) - np.log(y)
        return np.where((y > 0) & (y < np.inf), density, -np.inf)
