"""Argument checks. Each error names the argument, the rule and the first row that breaks it."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quantrecal.errors import InputError, InputTypeError, Part, Row, Term, literal

Array: TypeAlias = NDArray[Any]

#: Up to this many bytes, asking how much memory is free would cost more than it saves.
_SURELY_FITS = 2**28
#: Variances are sums of squares, which doubles hold only for values within about this factor of 1.
WIDEST_SCALE = 1e140


def require(name: str, values: Array, valid: Array, rule: str, *advice: Part) -> Array:
    """Return `values` if `valid` holds throughout. Rows lie along the first axis."""
    if valid.all():
        return values
    first = tuple(np.argwhere(~valid)[0])
    value = np.broadcast_to(values, valid.shape)[first]
    shown = "NaN" if np.isnan(value) else f"{value:g}"
    parts: list[Part] = [f"{name} must be {rule}, but "]
    if valid.size == 1:
        count = 1
        parts.append(f"it is {shown}.")
    else:
        valid_rows = valid.reshape(len(valid), -1).all(axis=1)
        count = int(np.count_nonzero(~valid_rows))
        others = f" ({count} such rows)" if count > 1 else ""
        parts += ["row ", Row(int(first[0])), f" has {shown}{others}."]
    if any(advice):
        parts += [" ", *advice]
    raise InputError(*parts, argument=name, count=count)


def refusal(name: str, rule: str | Term, value: object) -> InputError:
    """The error for an argument whose whole value breaks a rule."""
    return InputError(f"{name} must be ", rule, ", but it is ", literal(value), ".", argument=name)


def numbers(name: str, values: Any) -> Array:
    """A new float array of any shape, with NaN for every kind of missing value."""
    array = np.asanyarray(values)
    if array.dtype.kind in "cmM":
        message = f"{name} must hold real numbers, but its type is {array.dtype}."
        raise InputTypeError(message, argument=name)
    if type(array) is np.ndarray and array.dtype.kind in "biuf":
        return array.astype(np.float64)
    try:
        if array.dtype == object:
            import pandas as pd

            array = np.where(pd.isna(array), np.nan, array)
        return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} must hold numbers: {error}.", argument=name) from None


def column(name: str, values: ArrayLike) -> Array:
    """One float a row, from a scalar, a sequence or a single column."""
    array = numbers(name, values)
    if array.ndim > 1 and array.shape[1:] != (1,):
        message = f"{name} must have one value a row, but its shape is {array.shape}."
        raise InputError(message, argument=name)
    return array.reshape(-1)


def finite(name: str, values: ArrayLike) -> Array:
    array = column(name, values)
    return require(name, array, np.isfinite(array), "finite")


def moderate(name: str, values: ArrayLike) -> Array:
    """A column whose values are finite, and small enough that their squares do not overflow."""
    array, advice = finite(name, values), "Its variance would overflow, so change its units."
    return require(
        name, array, abs(array) < WIDEST_SCALE, f"below {WIDEST_SCALE:g} in size", advice
    )


def positive(name: str, values: ArrayLike) -> Array:
    array = finite(name, values)
    return require(name, array, array > 0, "positive")


def non_negative(name: str, values: ArrayLike) -> Array:
    array = finite(name, values)
    return require(name, array, array >= 0, "zero or more")


def probability(name: str, values: ArrayLike) -> Array:
    array = column(name, values)
    return require(name, array, (array >= 0) & (array <= 1), "between 0 and 1")


def number(name: str, value: object) -> float:
    """A single finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise refusal(name, "a single finite number", value)
    return float(value)


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """An integer. 20.0 counts as one, since R has no bare integers."""
    if not number(name, value).is_integer() or value < minimum:
        message = f"{name} must be a whole number, {minimum} or more, but it is {value}."
        raise InputError(message, argument=name)
    return int(value)


def miss_rate(level: float) -> float:
    """α, the share of outcomes that an interval at `level` should miss."""
    if not 0 < number("level", level) < 1:
        message = f"level must be between 0 and 1, such as 0.95, but it is {level}."
        raise InputError(message, argument="level")
    return 1 - float(level)


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, options))
        raise refusal(name, f"one of {listed}", value)
    return value


def same_length(**lengths: int) -> int:
    """The number of rows that all the named arguments share."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"Lengths must match, with the same number of rows in each, but {listed}.")
    return next(iter(lengths.values()))


def broadcast_length(**lengths: int) -> int:
    """Like `same_length`, but a single value stands for every row."""
    several = {name: length for name, length in lengths.items() if length != 1}
    return same_length(**several) if several else 1


def sample_weights(values: ArrayLike | None, rows: int) -> Array:
    """Importance weights, scaled so that the largest is 1."""
    if values is None:
        return np.ones(rows)
    weights = non_negative("sample_weight", values)
    same_length(y=rows, sample_weight=len(weights))
    if not weights.any():
        message = "sample_weight must have a positive value, but every weight is zero."
        raise InputError(message, argument="sample_weight")
    return weights / weights.max()


def fits_in_memory(request: str, values: int) -> None:
    """Refuse a result of `values` floats that this machine cannot hold, before any is made."""
    size = 8 * values
    if size > _SURELY_FITS:
        import psutil

        free = psutil.virtual_memory().available
        if size > free:
            raise MemoryError(
                f"{request} needs {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB of memory is "
                "free. Ask for fewer rows at a time, as in dist[:100_000]."
            )
