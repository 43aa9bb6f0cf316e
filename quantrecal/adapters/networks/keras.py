"""Keras models: Keras 3, and the Keras 2 (`tf_keras`) that TensorFlow Probability needs."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from typing import Any

from quantrecal.adapters.networks.base import NO_DROPOUT, NetworkAdapter
from quantrecal.checks import Array


class KerasAdapter(NetworkAdapter):
    """Reads a sequential, functional or subclassed model with one input.

    Keras has no hooks, so a layer's `call` is wrapped while the model runs. Unlike building a
    second model on the layer's output, this reaches nested and subclassed models too.
    """

    def layers(self) -> dict[str, Any]:
        # Nested models may repeat a name. The first layer to have it keeps it.
        layers: dict[str, Any] = {}
        for layer in self.model._flatten_layers(include_self=False):
            if type(layer).__name__ != "InputLayer":
                layers.setdefault(layer.name, layer)
        return layers

    def watching(self, layer: Any, record: Callable[[Any], None]) -> AbstractContextManager[Any]:
        call = layer.call

        @wraps(call)
        def watched(*args: Any, **keywords: Any) -> Any:
            output = call(*args, **keywords)
            record(output)
            return output

        return _lend(layer, "call", watched)

    @contextmanager
    def running(self, dropout: bool, seed: int) -> Iterator[Callable[[Array], Any]]:
        layers = list(self.model._flatten_layers())
        if not self.model.built:
            raise ValueError("model must be fitted, but this Keras model has not been built.")
        if any(getattr(layer, "stateful", False) for layer in layers):
            raise ValueError("model must treat rows separately, but it has a stateful layer.")
        dropping = [layer for layer in layers if _has_dropout(layer)]
        if dropout and not dropping:
            raise ValueError(NO_DROPOUT)
        with ExitStack() as stack:
            for offset, layer in enumerate(dropping):
                stack.enter_context(_lend(layer, "call", _with_training(layer.call, dropout)))
                for name, generator in _new_generators(layer, seed + offset) if dropout else ():
                    stack.enter_context(_lend(layer, name, generator))
            yield lambda batch: self.model(batch, training=False)


@contextmanager
def _lend(layer: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for a while, unseen by Keras, which would track it as part of the model."""
    attributes = vars(layer)
    original = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(original)


def _has_dropout(layer: Any) -> bool:
    if "Dropout" in type(layer).__name__:
        return hasattr(layer, "rate") and layer.rate > 0
    # Recurrent and attention layers drop on their own. A user's block that merely stores its rate
    # must stay out of training mode, since it may hold batch normalisation.
    built_in = type(layer).__module__.startswith(("keras.", "tf_keras."))
    rates = (getattr(layer, name, None) for name in ("dropout", "recurrent_dropout"))
    return built_in and any(isinstance(rate, float) and rate > 0 for rate in rates)


def _with_training(call: Callable[..., Any], training: bool) -> Callable[..., Any]:
    """`call` with `training` forced, in this thread alone."""
    thread, signature = threading.get_ident(), inspect.signature(call)

    @wraps(call)
    def forced(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        if threading.get_ident() == thread:
            bound.arguments["training"] = training
        return call(*bound.args, **bound.kwargs)

    return forced


def _new_generators(layer: Any, seed: int) -> Iterator[tuple[str, Any]]:
    """A seeded stand-in for the layer's random generator, under Keras 3's name or Keras 2's."""
    for name, keywords in ("seed_generator", {}), ("_random_generator", {"rng_type": "stateful"}):
        if (generator := vars(layer).get(name)) is not None:
            yield name, type(generator)(seed, **keywords)
