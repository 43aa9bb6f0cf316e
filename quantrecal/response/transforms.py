"""Transforms of y on which models are trained, and the way back to y's own scale."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.transformed import Transformed
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT

Function: TypeAlias = Callable[[Array], ArrayLike]


class Transform(ABC):
    """A monotone map from y to the scale t of a model. Every real t stands for some y."""

    @abstractmethod
    def forward(self, y: Array) -> Array: ...

    @abstractmethod
    def inverse(self, t: Array) -> Array: ...

    def restore(self, dist: Distribution) -> Distribution:
        """The distribution of y, where t follows `dist`."""
        return Transformed(dist, self.inverse, self.forward)

    @property
    def suits_errors(self) -> bool:
        """Whether normal errors on the model's scale make a sensible distribution of y."""
        return True

    @property
    def is_increasing(self) -> bool:
        low, high = self.inverse(np.array([-np.inf, np.inf]))
        return bool(low < high)

    def then(self, other: Transform) -> Transform:
        """This transform followed by `other`."""
        if self == IDENTITY:
            return other
        return self if other == IDENTITY else Chain(self, other)

    def of_response(self, y: Array, used: Array | bool = True) -> Array:
        """`forward(y)`, with an error for a used row that has no place on the model's scale."""
        with np.errstate(all="ignore"):
            t = self.forward(y)
        advice = 'y must be on its original scale. "log1p" allows zeros.'
        valid = np.isfinite(t) | np.logical_not(used)
        checks.require("y", y, valid, "in the domain of the target transform", advice)
        return t


@dataclass(frozen=True)
class Affine(Transform):
    """y = shift + scale × t."""

    shift: float
    scale: float

    def forward(self, y: Array) -> Array:
        return (y - self.shift) / self.scale

    def inverse(self, t: Array) -> Array:
        return self.shift + self.scale * t

    def restore(self, dist: Distribution) -> Distribution:
        if self == IDENTITY:
            return dist
        stretch = abs(self.scale)
        if isinstance(dist, Normal):
            return Normal(mean=self.inverse(dist.params["mean"]), sd=stretch * dist.params["sd"])
        if isinstance(dist, StudentT):
            loc, scale, df = (dist.params[name] for name in ("loc", "scale", "df"))
            return StudentT(loc=self.inverse(loc), scale=stretch * scale, df=df)
        return super().restore(dist)

    def then(self, other: Transform) -> Transform:
        if isinstance(other, Affine):
            return Affine(self.shift + self.scale * other.shift, self.scale * other.scale)
        return super().then(other)


@dataclass(frozen=True)
class Log(Transform):
    """t = log(y + offset)."""

    offset: float = 0.0

    def forward(self, y: Array) -> Array:
        return np.log(y + self.offset)

    def inverse(self, t: Array) -> Array:
        return np.exp(t) - self.offset

    def restore(self, dist: Distribution) -> Distribution:
        if not isinstance(dist, Normal | StudentT):
            return super().restore(dist)
        # The exponential of Student's t has no mean, so a normal takes its place.
        location, scale, *_ = dist.params.values()
        return Affine(-self.offset, 1).restore(LogNormal(meanlog=location, sdlog=scale))


IDENTITY = Affine(0, 1)
LOG = Log()


@dataclass(frozen=True)
class Chain(Transform):
    """t = second(first(y))."""

    first: Transform
    second: Transform

    def forward(self, y: Array) -> Array:
        return self.second.forward(self.first.forward(y))

    def inverse(self, t: Array) -> Array:
        return self.first.inverse(self.second.inverse(t))

    def restore(self, dist: Distribution) -> Distribution:
        return self.first.restore(self.second.restore(dist))

    @property
    def suits_errors(self) -> bool:
        return self.first.suits_errors and self.second.suits_errors


class Unsuited(Chain):
    """A scale on which a model can predict, but whose errors are better taken on y's own."""

    suits_errors = False


@dataclass(frozen=True)
class Functions(Transform):
    """A function and its inverse. Where they stop at y = 0, as a root does, lower t mean zero."""

    function: Function
    inverse_function: Function
    #: The t of y = 0, where no y lies below it.
    floor: float = -np.inf

    def forward(self, y: Array) -> Array:
        with np.errstate(all="ignore"):
            t = on_column(self.function, y)
        return t if self.floor == -np.inf else np.where(y < 0, -np.inf, t)

    def inverse(self, t: Array) -> Array:
        with np.errstate(all="ignore"):
            y = on_column(self.inverse_function, np.maximum(t, self.floor))
        return y if self.floor == -np.inf else np.where(t <= self.floor, 0.0, y)


@dataclass(frozen=True)
class Continued(Transform):
    """An increasing transform as far as y = `end`, and then the line from `inner` through `end`.

    This is for transforms that flatten out, where a t past the limit would have no y.
    """

    core: Transform
    inner: float
    end: float

    def forward(self, y: Array) -> Array:
        t_end, slope, side = self._line()
        beyond = side * (y - self.end) > 0
        inside = self.core.forward(np.where(beyond, self.end, y))
        return np.where(beyond, t_end + slope * (y - self.end), inside)

    def inverse(self, t: Array) -> Array:
        t_end, slope, side = self._line()
        beyond = side * (t - t_end) > 0
        inside = self.core.inverse(np.where(beyond, t_end, t))
        return np.where(beyond, self.end + (t - t_end) / slope, inside)

    def _line(self) -> tuple[float, float, float]:
        """The t at which the line starts, its slope, and +1 if it runs upward from there or −1."""
        t_inner, t_end = self.core.forward(np.array([self.inner, self.end]))
        return t_end, (t_end - t_inner) / (self.end - self.inner), np.sign(self.end - self.inner)


def on_column(function: Function, values: Array) -> Array:
    """Call `function` as scikit-learn would, on one column, whatever the shape of `values`."""
    result = function(np.array(values, dtype=np.float64).reshape(-1, 1))
    return np.asarray(result, dtype=np.float64).reshape(np.shape(values))
