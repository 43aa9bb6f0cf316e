"""Which adapter reads which model. A new adapter needs one line here."""

import inspect
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Any

from quantrecal.adapters.base import Adapter, Model

# Keys are classes or top-level packages. Values are named as text so that no framework is
# imported before a model from it arrives.
_ADAPTERS: dict[type | str, str | Callable[..., Adapter]] = {
    "statsmodels": "quantrecal.adapters.statsmodels.results:read_statsmodels",
    "lifelines": "quantrecal.adapters.survival.lifelines:LifelinesAdapter",
    "rbridge": "quantrecal.adapters.r:RAdapter",
    "rpy2": "quantrecal.adapters.r:RAdapter",
    "torch": "quantrecal.adapters.networks.torch:TorchAdapter",
    "keras": "quantrecal.adapters.networks.keras:KerasAdapter",
    "tf_keras": "quantrecal.adapters.networks.keras:KerasAdapter",
    "quantrecal": "quantrecal.models.recalibrated_adapter:read_own",
    str: "quantrecal.adapters.column:ColumnAdapter",
    dict: "quantrecal.adapters.ensembles:QuantileSetAdapter",
    list: "quantrecal.adapters.ensembles:EnsembleAdapter",
    tuple: "quantrecal.adapters.ensembles:EnsembleAdapter",
    object: "quantrecal.adapters.fallback:read_predictor",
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
    """The adapter registered for the nearest of the model's classes, or the adapter given."""
    if isinstance(model, Adapter):
        return model
    read = registered_reader(model)
    if options:
        check_options(read, options)
    return read(model, **options)


def registered_reader(model: Model) -> Callable[..., Adapter]:
    entry = next(_ADAPTERS[key] for key in _keys(model) if key in _ADAPTERS)
    return resolve_name(entry) if isinstance(entry, str) else entry


def _keys(model: Model) -> Iterator[type | str]:
    """Each of the model's classes and then its package, from the nearest class outward."""
    for cls in type(model).__mro__:
        yield cls
        yield cls.__module__.partition(".")[0]


def check_options(read: Callable[..., Adapter], options: dict[str, Any]) -> None:
    _model, *parameters = inspect.signature(read).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        # An ensemble passes its options on, and each member's adapter checks them.
        return
    known = [each.name for each in parameters]
    for name in options:
        if name not in known:
            raise UnknownOptionError(name, known)
