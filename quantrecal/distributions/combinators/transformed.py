"""A monotone map of the response."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.distributions.numerics.bisection import float_rank, ranked_float
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ, with_atoms
from quantrecal.distributions.wrapper import Mapped

Map: TypeAlias = Callable[[Array], ArrayLike]

#: The grid on which `forward` is tried, as shares (out of `_RUNGS`) of the way from one float to
#: another. It is geometric near the start, and even after that.
_RUNGS = 2**24
_SHARES = np.union1d(np.geomspace(1 / _RUNGS, 1, 256), np.linspace(0, 1, 257))
_LADDER = (_RUNGS * _SHARES).astype(int).astype(object)  # Python's integers cannot overflow.
#: The search for the edge of the domain stops when it is down to this many floats.
_EDGE_FLOATS = 64
#: A dip in `forward` of this relative size is rounding, and not a turn.
_DIP = 1e-6
#: About this many rows supply the values on which the two maps are tried.
_PROBED_ROWS = 16
#: `inverse` must undo `forward` this closely. Maps in single precision have to pass.
_UNDONE = 1e-4


class Transformed(Mapped):
    """The distribution of Y = forward(X), where X follows `dist`.

    `forward` is strictly increasing or strictly decreasing, and `inverse` undoes it. Both act
    on each value of an array alike. `log_derivative` is log|d inverse / dy|, found numerically
    if it is left out. Where `forward` turns back or is undefined, as a square does below zero,
    Y stops: the probability beyond that point is an atom at the end of the support. Both maps
    must accept infinite values.

    >>> from quantrecal import Normal
    >>> Transformed(Normal(mean=1, sd=1), np.square, np.sqrt).quantiles([0.1, 0.5])
    array([[0., 1.]])
    """

    def __init__(
        self, dist: DistributionLike, forward: Map, inverse: Map, log_derivative: Map | None = None
    ) -> None:
        for name, function in {"forward": forward, "inverse": inverse}.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, but it is {function!r}.")
        self.forward, self.inverse, self.log_derivative = forward, inverse, log_derivative
        dist = as_distribution(dist)
        centre, self.rising = self._direction(dist)
        edges = [self._edge(centre, end) for end in (-np.inf, np.inf)]
        # The range of x on which `forward` is monotone, and the y at each end of it.
        self._domain, self._ends = np.transpose(edges)
        low, high = self._domain
        least, greatest = dist.support()
        if np.any(least < low - _slack(low)) or np.any(greatest > high + _slack(high)):
            dist = Censored(dist, low, high)
        self._wrap(dist)

    def _wrap(self, base: Distribution) -> None:
        """Wrap `base`, and adjust its traits for the transformation."""
        super().__init__(base)
        self.is_count = False
        self.kinks = tuple(sorted(z if self.rising else -z for z in base.kinks))

    def around(self, base: Distribution) -> Mapped:
        rebuilt = self._fresh_copy()
        rebuilt._wrap(base)
        return rebuilt

    def apply(self, x: Array) -> Array:
        """`forward`, with its limits at the ends of its domain, where a formula may give NaN."""
        at_ends = [x <= self._domain[0], x >= self._domain[1]]
        return np.select(at_ends, list(self._ends), _call(self.forward, x))

    @np.errstate(invalid="ignore")
    def recover(self, y: Array) -> tuple[Array, Array]:
        x = self._undo(y)
        if self.has_atoms:
            # The round trip may have moved x just off its atom.
            slack = _slack(x)
            atom = self.base.from_scores(self.base.to_scores(x + slack))
            x = np.where(abs(atom - x) <= slack, atom, x)
        return x, np.isfinite(x)

    def to_scores(self, y: Array) -> Array:
        return self._scores(self._undo(y), inclusive=True)

    def to_scores_below(self, y: Array) -> Array:
        return self._scores(self._undo(y), inclusive=False)

    def from_scores(self, z: Array) -> Array:
        if not self.rising:
            # Between two atoms the smaller y is the larger x, so the base's tolerance is reversed.
            z = -z + (2 * SCORE_FUZZ if self.has_atoms else 0)
        return self.apply(self.base.from_scores(z))

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        x = self._undo(y)
        if self.log_derivative is None:
            stretch = -np.log(self._slope(x))
        else:
            stretch = _call(self.log_derivative, np.clip(y, *sorted(self._ends)))
        density = self.base.log_density(x) + stretch
        density = np.where(np.isnan(density), -np.inf, density)
        if not self.has_atoms:
            return density
        return with_atoms(density, self._scores(x, False), self._scores(x, True))

    def _undo(self, y: Array) -> Array:
        """x, which is infinite where y is beyond what `forward` can give."""
        low, high = sorted(self._ends)
        x = _call(self.inverse, np.clip(y, low, high))
        beyond = np.inf if self.rising else -np.inf
        return np.select([y < low, y > high], [-beyond, beyond], x)

    def _scores(self, x: Array, inclusive: bool) -> Array:
        # The y of an atom must map back to that atom, despite rounding in the two maps.
        slack = _slack(x) if self.has_atoms else 0
        if inclusive == self.rising:
            z = self.base.to_scores(x + slack)
        else:
            z = self.base.to_scores_below(x - slack)
        return z if self.rising else -z

    def _slope(self, x: Array) -> Array:
        """|d forward / dx| by a central difference, on the scale of each row's spread."""
        lower, upper = self.base.from_scores(np.array([[-2.0], [2.0]]))
        room = np.minimum(x - self._domain[0], self._domain[1] - x)
        step = np.minimum(1e-5 * (upper - lower) + 1e-7 * abs(x), 1e-5 * room)
        rise = _call(self.forward, x + step) - _call(self.forward, x - step)
        return abs(rise) / ((x + step) - (x - step))

    def _direction(self, dist: Distribution) -> tuple[float, bool]:
        """An x at which the two maps undo each other, and whether `forward` rises there."""
        typical = dist[:: 1 + len(dist) // _PROBED_ROWS].from_scores(
            np.array([[-1.0], [0.0], [1.0]])
        )
        # The second try serves a batch that is empty, or all in one atom.
        for probes in (typical, [0.25, 0.5]):
            y = np.unique(_call(self.forward, probes))
            x = _call(self.inverse, y)
            undone = np.isfinite(x) & np.isclose(_call(self.forward, x), y, rtol=_UNDONE, atol=0)
            if len(x := x[undone]) > 1:
                middle = len(x) // 2
                return x[middle], bool(x[middle] > x[middle - 1])
        raise ValueError(
            "inverse must undo forward, and forward must be strictly monotone, but "
            "forward(inverse(y)) is not y at typical values of dist."
        )

    @np.errstate(invalid="ignore")
    def _edge(self, centre: float, limit: float) -> tuple[float, float]:
        """The last x and y, from `centre` towards `limit`, at which `forward` is still monotone.

        Each round tries a grid of floats, and narrows to the cell in which `forward` turns.
        """
        sign = 1 if self.rising == (limit > 0) else -1
        start, end = float_rank(np.array([centre, limit])).tolist()
        while True:
            x = ranked_float((start + (end - start) * _LADDER // _RUNGS).astype(np.int64))
            y = sign * _call(self.forward, x)
            best = np.maximum.accumulate(y)
            onward = np.logical_and.accumulate(np.isclose(y, best, rtol=_DIP, atol=0))
            last = np.flatnonzero(onward & (y == best))[-1]
            if onward.all() or abs(end - start) < _EDGE_FLOATS:
                break
            start, end = float_rank(x[[max(last - 1, 0), last + 1]]).tolist()
        # Where `forward` ends flat, `inverse` knows where the flat stretch begins.
        begins = _call(self.inverse, sign * y[last])
        return float(x[last] if np.isnan(begins) else begins), sign * y[last]


@np.errstate(all="ignore")
def _call(function: Map, values: ArrayLike) -> Array:
    """`function` sees a flat array of its own, as it would a column of data."""
    flat = np.array(values, dtype=np.float64).ravel()
    result = function(flat) if flat.size else flat
    return np.asarray(result, dtype=np.float64).reshape(np.shape(values))


def _slack(x: Array) -> Array:
    """The most that a round trip through the two maps is taken to move x."""
    return np.where(np.isfinite(x), 1e-14 * abs(x) + 1e-15, 0)
