"""Adapters turn a model and rows into a forecast and features. They hold no statistics."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypeAlias

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.response.prediction import Prediction, as_prediction

#: A user's fitted model, from any library, or a function of X.
Model: TypeAlias = Any

#: Inputs with one value a row that some models need beside X.
ROW_INPUTS = ("exposure", "offset", "var_weights", "trials")


@dataclass(frozen=True)
class Forecast:
    """What a model says about some rows, on the response's own scale."""

    #: A `PointPrediction`, or any distribution.
    base: Distribution | Prediction
    #: The model's own covariates or a layer's outputs, as a frame or an array.
    features: Table = None

    @property
    def prediction(self) -> Prediction:
        """`base` behind the interface that both kinds share."""
        return as_prediction(self.base)


class Adapter(ABC):
    """Reads one fitted model, and leaves it exactly as it found it.

    A subclass's options, such as `layer`, are the keywords of its `__init__`.
    """

    #: Which of `ROW_INPUTS` this model can use.
    row_inputs: tuple[str, ...] = ()
    #: Whether the model knows no column names. It then gets a frame's columns in the order that
    #: calibration had them, without y.
    by_position: bool = False
    #: The probability whose quantile the model predicts, if it is a quantile regressor.
    quantile: float | None = None

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        """The forecast for the rows X, given one float a row for each row input in use."""

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        """Whether these are training rows, where the model keeps enough to tell."""
        return False


# Keys are classes or top-level packages. Values are named as text so that no framework is
# imported before a model from it arrives.
_ADAPTERS: dict[type | str, str | Callable[..., Adapter]] = {
    "statsmodels": "quantrecal.adapters.statsmodels.results:read_statsmodels",
    "rbridge": "quantrecal.adapters.r:RAdapter",
    "rpy2": "quantrecal.adapters.r:RAdapter",
    "torch": "quantrecal.adapters.networks.torch:TorchAdapter",
    "keras": "quantrecal.adapters.networks.keras:KerasAdapter",
    "tf_keras": "quantrecal.adapters.networks.keras:KerasAdapter",
    "quantrecal": "quantrecal.models.recalibrated_adapter:read_own",
    dict: "quantrecal.adapters.ensembles:QuantileSetAdapter",
    list: "quantrecal.adapters.ensembles:EnsembleAdapter",
    tuple: "quantrecal.adapters.ensembles:EnsembleAdapter",
    object: "quantrecal.adapters.sklearn.predictors:read_predictor",
}


class UnknownOptionError(TypeError):
    """A keyword that the model's adapter does not take, and those that it does."""

    def __init__(self, name: str, known: list[str]) -> None:
        super().__init__(name, known)
        self.name = name
        self.known = known


def register_adapter(kind: type | str, adapter: Callable[..., Adapter]) -> None:
    """Read models of class `kind`, or from the top-level package of that name, with `adapter`."""
    _ADAPTERS[kind] = adapter


def adapter_for(model: Model, **options: Any) -> Adapter:
    """The adapter registered for the nearest of the model's classes."""
    keys = (key for cls in type(model).__mro__ for key in (cls, cls.__module__.partition(".")[0]))
    entry = next(_ADAPTERS[key] for key in keys if key in _ADAPTERS)
    read = resolve_name(entry) if isinstance(entry, str) else entry
    if options:
        _check_options(read, options)
    return read(model, **options)


def _check_options(read: Callable[..., Adapter], options: dict[str, Any]) -> None:
    _model, *parameters = inspect.signature(read).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        # An ensemble passes its options on, and each member's adapter checks them.
        return
    known = [each.name for each in parameters]
    for name in options:
        if name not in known:
            raise UnknownOptionError(name, known)
