"""What a network returns, as a distribution or as means."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.family import Family
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.distributions.foreign.frameworks import is_tensor_distribution, read_recipe
from quantrecal.response.point import PointPrediction

#: How to read an output: as a family's parameters, through a function, or as it is.
Meaning: TypeAlias = Callable[..., Any] | None


class Output(NamedTuple):
    """What a network or a layer returned, as `pack(*arrays)`. Rows lie along each first axis."""

    pack: Callable[..., Any]
    arrays: list[Array]

    @classmethod
    def read(cls, raw: Any) -> Output:
        """Copy a tensor, a tuple or dictionary of them, or a distribution object."""
        if is_tensor_distribution(raw):
            return cls(*read_recipe(raw))
        if isinstance(raw, Mapping):
            names = list(raw)
            heads = [_copy(head) for head in raw.values()]
            return cls(lambda *arrays: dict(zip(names, arrays, strict=True)), heads)
        if isinstance(raw, tuple | list):
            return cls(lambda *arrays: arrays, [_copy(head) for head in raw])
        return cls(lambda array: array, [_copy(raw)])


def interpret(output: Output, meaning: Meaning) -> Distribution | PointPrediction:
    result = output.pack(*output.arrays)
    if isinstance(meaning, type) and issubclass(meaning, Family):
        return _from_parameters(meaning, result, output.arrays)
    if meaning is None:
        return result if isinstance(result, Distribution) else _as_means(output.arrays)
    convert: Callable[..., Any] = meaning
    result = convert(result)
    rows = len(output.arrays[0])
    if hasattr(result, "cdf"):
        dist = as_distribution(result).broadcast(rows)
        checks.same_length(X=rows, output=len(dist))
        return dist
    means = np.atleast_1d(_copy(result))
    checks.same_length(X=rows, output=len(means))
    return _as_means([means])


def _as_means(arrays: list[Array]) -> PointPrediction:
    columns = as_columns(arrays)
    if columns.shape[1] != 1:
        raise ValueError(
            f"The network gives {columns.shape[1]} values a row, so output= must say what they "
            'are: a family with its parameters in order, as in output="normal" for mean and sd, '
            "or a function, as in output=lambda raw: Normal(mean=raw[:, 0], sd=np.exp(raw[:, 1]))."
        )
    return PointPrediction(checks.finite("The network's output", columns))


def _from_parameters(family: type[Family], result: Any, arrays: list[Array]) -> Distribution:
    if isinstance(result, Distribution):
        raise ValueError("This network returns a distribution of its own, so leave output out.")
    names = list(inspect.signature(family).parameters)
    needs = f"output={family.__name__} needs the network to give {', '.join(names)}"
    if isinstance(result, dict):
        if result.keys() != set(names):
            raise ValueError(f"{needs}, but its outputs are named {list(result)}.")
        arrays = [result[name] for name in names]
    columns = as_columns(arrays).T
    if len(columns) != len(names):
        raise ValueError(f"{needs}, but it gives {len(columns)} value(s) a row.")
    return family(**dict(zip(names, columns, strict=True)))


def _copy(tensor: Any) -> Array:
    """A copy, since an in-place activation may yet overwrite the tensor."""
    values = np.array(frames.as_numpy(tensor))
    if values.dtype == object:
        raise TypeError(
            f"A network's output must be tensors, but it has a {type(tensor).__name__}."
        )
    return values


def as_columns(arrays: list[Array]) -> Array:
    flat = [array.reshape(len(array), math.prod(array.shape[1:])) for array in arrays]
    return flat[0] if len(flat) == 1 else np.hstack(flat)
