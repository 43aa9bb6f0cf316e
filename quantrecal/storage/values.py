"""Fitted state as JSON and arrays. Only the classes listed here can come out of a file."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.metric import Space
from quantrecal.neighbors.rule import Rule
from quantrecal.recalibration.auto.blend import Blend, Step
from quantrecal.recalibration.auto.boosting import Trees
from quantrecal.recalibration.auto.candidates import Viewer
from quantrecal.recalibration.auto.gaussian_process import Surface
from quantrecal.recalibration.auto.inputs import Covariates
from quantrecal.recalibration.auto.location import Location, Standard
from quantrecal.recalibration.auto.recalibrator import AutoRecalibrator
from quantrecal.recalibration.auto.residuals import Nearby, Pooled
from quantrecal.recalibration.auto.scale import Scale
from quantrecal.recalibration.base import Recalibrator, without_caches
from quantrecal.recalibration.global_ import GlobalRecalibrator
from quantrecal.recalibration.local import LocalRecalibrator
from quantrecal.sample.encoding import Column, Encoder

#: These names, and the classes' attribute names, are part of the file format.
_CLASSES: dict[str, Any] = {
    cls.__name__: cls
    for part in (
        (GlobalRecalibrator, Column, Encoder),
        (LocalRecalibrator, Rule, Space),
        (AutoRecalibrator, Blend, Step, Pooled, Nearby, Viewer, Covariates),
        (Location, Standard, Surface, Trees, Scale),
    )
    for cls in part
}


class UnsavableError(TypeError):
    """A value has no form in the file format."""


def encode(value: Any, arrays: list[Array]) -> Any:
    """`value` as JSON. Its arrays are appended to `arrays`, and stand as their positions."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if _CLASSES.get(type(value).__name__) is type(value):
        state = {name: encode(part, arrays) for name, part in _state(value).items()}
        return {"class": type(value).__name__, "state": state}
    if type(value) is list:
        return [encode(part, arrays) for part in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value), arrays)}
    if type(value) is dict:
        return {"dict": encode([list(pair) for pair in value.items()], arrays)}
    raise UnsavableError(f"A {type(value).__name__} cannot be saved without pickle: {value!r}.")


def decode(value: Any, arrays: list[Array]) -> Any:
    match value:
        case {"float": text}:
            return float(text)
        case {"array": position}:
            return arrays[position]
        case {"tuple": parts}:
            return tuple(decode(parts, arrays))
        case {"dict": pairs}:
            return dict(decode(pairs, arrays))
        case {"class": name, "state": state}:
            return _build(_CLASSES[name], {key: decode(v, arrays) for key, v in state.items()})
        case list():
            return [decode(part, arrays) for part in value]
    return value


def _state(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return without_caches(value) if isinstance(value, Recalibrator) else value._asdict()


def _build(cls: Any, state: dict[str, Any]) -> Any:
    if not issubclass(cls, Recalibrator):
        return cls(**state)
    fitted = {name: part for name, part in state.items() if name.endswith("_")}
    recalibrator = cls(**{name: part for name, part in state.items() if name not in fitted})
    vars(recalibrator).update(fitted)
    return recalibrator
