"""Fitted state as JSON and arrays."""

import math
from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.records import Record
from quantrecal.storage.kinds import METHODS, builder_of, restore

_METHOD_NAMES = {method: name for name, method in METHODS.items()}


class UnsavableError(TypeError):
    """A value has no form in the file format."""


def encode(value: Any, arrays: list[Array]) -> Any:
    """`value` as JSON. Its arrays are appended to `arrays`, and stand as their positions."""

    def encode_each(parts: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(part, arrays) for name, part in parts.items()}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Record) and builder_of(value.kind) is type(value):
        return {"kind": value.kind, "state": encode_each(value.state())}
    if type(value) in _METHOD_NAMES:
        return {
            "method": _METHOD_NAMES[type(value)],
            "parameters": encode_each(value.get_params()),
            "fitted": encode(value.fitted_, arrays),
        }
    if type(value) is list:
        return [encode(part, arrays) for part in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value), arrays)}
    if type(value) is dict:
        return {"dict": encode([list(pair) for pair in value.items()], arrays)}
    raise UnsavableError(f"A {type(value).__name__} cannot be saved without pickle: {value!r}.")


def decode(value: Any, arrays: list[Array]) -> Any:
    """What `encode` was given, from a file of any version."""

    def decode_each(parts: dict[str, Any]) -> dict[str, Any]:
        return {name: decode(part, arrays) for name, part in parts.items()}

    match value:
        case {"float": text}:
            return float(text)
        case {"array": position}:
            return arrays[position]
        case {"tuple": parts}:
            return tuple(decode(parts, arrays))
        case {"dict": pairs}:
            return dict(decode(pairs, arrays))
        case {"kind": kind, "state": state}:
            if (build := builder_of(kind)) is None:
                raise ValueError(f"it holds a {kind}, which this release lacks. Upgrade quantrecal")
            return build(**decode_each(state))
        case {"method": method, "parameters": parameters, "fitted": fitted}:
            return restore(method, decode_each(parameters), decode(fitted, arrays))
        case {"class": name, "state": state}:
            from quantrecal.storage.legacy import version_1

            return version_1.convert(name, decode_each(state))
        case list():
            return [decode(part, arrays) for part in value]
    return value
