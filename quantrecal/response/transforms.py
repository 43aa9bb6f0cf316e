"""Transforms of y on which models are trained, and the way back to y's own scale."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy import special
from sklearn import preprocessing
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.transformed import Transformed
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT

Function: TypeAlias = Callable[[Array], Any]

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
)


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

    def then(self, other: Transform) -> Transform:
        """This transform followed by `other`."""
        return other if self == IDENTITY else self if other == IDENTITY else Chain(self, other)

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
    """y = shift + scale × t, with a positive scale."""

    shift: float
    scale: float

    def forward(self, y: Array) -> Array:
        return (y - self.shift) / self.scale

    def inverse(self, t: Array) -> Array:
        return self.shift + self.scale * t

    def restore(self, dist: Distribution) -> Distribution:
        if self == IDENTITY:
            return dist
        if isinstance(dist, Normal):
            return Normal(mean=self.inverse(dist.params["mean"]), sd=self.scale * dist.params["sd"])
        if isinstance(dist, StudentT):
            loc, scale, df = (dist.params[name] for name in ("loc", "scale", "df"))
            return StudentT(loc=self.inverse(loc), scale=self.scale * scale, df=df)
        return super().restore(dist)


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
        # The exponential of a t has no mean, so a t gives up its tails.
        location, scale, *_ = dist.params.values()
        return Affine(-self.offset, 1).restore(LogNormal(meanlog=location, sdlog=scale))


IDENTITY, LOG, LOG1P = Affine(0, 1), Log(), Log(offset=1)


@dataclass(frozen=True)
class Chain(Transform):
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
            t = _on_column(self.function, y)
        return t if self.floor == -np.inf else np.where(y < 0, -np.inf, t)

    def inverse(self, t: Array) -> Array:
        with np.errstate(all="ignore"):
            y = _on_column(self.inverse_function, np.maximum(t, self.floor))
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
        t_inner, t_end = self.core.forward(np.array([self.inner, self.end]))
        return t_end, (t_end - t_inner) / (self.end - self.inner), np.sign(self.end - self.inner)


def read_transform(transform: Any) -> Transform:
    """The transform for "log", "log1p", a fitted scikit-learn transformer or `(forward, inverse)`.

    >>> read_transform("log").restore(Normal(mean=0, sd=1))
    <LogNormal(meanlog=0, sdlog=1): 1 rows>
    """
    match transform:
        case None | "passthrough":
            return IDENTITY
        case "log":
            return LOG
        case "log1p":
            return LOG1P
        case (forward, inverse) if callable(forward) and callable(inverse):
            return _from_functions(forward, inverse)
        case Pipeline(steps=steps):
            return reduce(Transform.then, (read_transform(step) for _, step in steps))
        case preprocessing.FunctionTransformer(func=None, inverse_func=None):
            return IDENTITY
        case preprocessing.FunctionTransformer() if transform.func and transform.inverse_func:
            return _from_functions(
                partial(transform.func, **transform.kw_args or {}),
                partial(transform.inverse_func, **transform.inv_kw_args or {}),
            )
        case preprocessing.PowerTransformer():
            return _from_power(_fitted(transform))
        case preprocessing.QuantileTransformer():
            return _from_quantiles(_fitted(transform))
        case _ if isinstance(transform, _SCALERS):
            return _from_scaler(_fitted(transform))
    raise ValueError(
        'The target transform must be "log", "log1p", a pair of functions (forward, inverse), or '
        "a fitted scikit-learn scaler, PowerTransformer, QuantileTransformer or "
        f"FunctionTransformer, but it is {transform!r}."
    )


def _fitted(transformer: Any) -> Any:
    check_is_fitted(transformer)
    if transformer.n_features_in_ != 1:
        raise ValueError(
            f"The target transform must be fitted on y alone, but {transformer!r} was fitted on "
            f"{transformer.n_features_in_} columns."
        )
    return transformer


def _from_functions(forward: Function, inverse: Function) -> Transform:
    """Functions are known by their values, so `lambda y: np.log(y)` is a log too."""
    y = np.geomspace(1e-3, 1e9, 49)
    t, at_zero = np.split(Functions(forward, inverse).forward(np.append(y, 0)), [-1])
    for floor in (-np.inf, at_zero[0]):
        transform = Functions(forward, inverse, floor)
        values = transform.inverse(np.concatenate([-y[::-1], y]))
        monotone = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
        undone = np.isclose(transform.inverse(t), y, rtol=1e-4).sum() >= 3
        if monotone and undone and not np.isnan(transform.forward(values)).any():
            break
    else:
        raise ValueError(
            "The target transform must be a monotone function and its inverse, which gives a y for "
            "every number, or every number above forward(0). For a negative power such as 1/y, "
            "use PowerTransformer."
        )
    for log, base in product((LOG, LOG1P), np.log([np.e, 2, 10])):
        if np.allclose(t * base, log.forward(y), rtol=1e-9):
            return log.then(Affine(0, base))
    return transform


def _from_power(transformer: Any) -> Transform:
    power, box_cox = float(transformer.lambdas_[0]), transformer.method == "box-cox"
    core: Transform
    if box_cox:
        core = Functions(
            partial(_with_power, special.boxcox, power),
            partial(_with_power, special.inv_boxcox, power),
            floor=-1 / power if power > 0 else -np.inf,
        )
    else:
        core = Functions(
            partial(_mirrored, special.boxcox1p, power),
            partial(_mirrored, special.inv_boxcox1p, power),
        )
    scaling = _from_scaler(transformer._scaler) if transformer.standardize else IDENTITY
    centre, sd = scaling.shift, scaling.scale
    if power < 0 and 1 + power * centre < 1e-12:
        # This close to the limit, rounding leaves t only a few distinct values.
        return Unsuited(core, scaling)

    # The t at which y becomes infinite.
    limit = -1 / power if power < 0 else 1 / (2 - power) if power > 2 and not box_cox else None
    if limit is None and not box_cox and abs(centre) > sd:
        # Across zero Yeo and Johnson's other power applies, and y can grow nearly as fast.
        typical, across = core.inverse(np.array([centre, -np.sign(centre) * sd]))
        limit = 0 if abs(across) > 10 * (1 + abs(typical)) else None
    if limit is not None:
        # Without standardisation the centre is unknown, so the line starts at the last moment.
        left = 0.1 if transformer.standardize else 1e-9
        inner, end = core.inverse(limit + (centre - limit) * np.array([left**0.5, left]))
        core = Continued(core, inner, end) if np.isfinite(end) else core
    return core.then(scaling)


def _from_scaler(scaler: Any) -> Affine:
    at_zero, at_one = _on_column(scaler.inverse_transform, np.arange(2.0))
    return Affine(float(at_zero), float(at_one - at_zero))


def _with_power(function: Any, power: float, values: Array) -> Array:
    return function(values, power)


def _mirrored(function: Any, power: float, values: Array) -> Array:
    """Yeo and Johnson's transform, or its inverse: negative values take the power 2 − λ."""
    return np.sign(values) * function(abs(values), np.where(values < 0, 2 - power, power))


def _from_quantiles(transformer: Any) -> Transform:
    """scikit-learn's table, made strictly monotone and continued past the training range."""
    y, tie = np.unique(transformer.quantiles_[:, 0], return_inverse=True)
    p = np.bincount(tie, transformer.references_) / np.bincount(tie)
    core: Transform = Functions(partial(np.interp, xp=y, fp=p), partial(np.interp, xp=p, fp=y))
    is_normal = transformer.output_distribution == "normal"
    if is_normal:
        core, y = core.then(Functions(special.ndtri, special.ndtr)), y[(p > 0) & (p < 1)]
    if len(y) < 2:
        raise ValueError("The target's QuantileTransformer has too few distinct quantiles.")
    # A tenth of the table sets each slope, since the last gap alone is noise.
    span = max(1, len(y) // 10)
    core = Continued(Continued(core, y[span], y[0]), y[-1 - span], y[-1])
    # Ranks stop dead at 0 and 1, so normal errors in them would pile up on the most extreme y.
    return core if is_normal else Unsuited(core, IDENTITY)


def _on_column(function: Function, values: Array) -> Array:
    """Call `function` as scikit-learn would, on one column, whatever the shape of `values`."""
    result = function(np.array(values, dtype=np.float64).reshape(-1, 1))
    return np.asarray(result, dtype=np.float64).reshape(np.shape(values))
