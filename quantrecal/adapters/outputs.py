"""One output of a model that predicts several responses, as a model of its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.utils.validation import check_is_fitted

from quantrecal import checks, frames
from quantrecal.adapters.base import Adapter, Model
from quantrecal.adapters.boosters.catboost import CatBoost
from quantrecal.adapters.fallback import read_predictor
from quantrecal.adapters.functions import FunctionAdapter
from quantrecal.adapters.networks.base import NetworkAdapter
from quantrecal.adapters.networks.outputs import Meaning, Output, as_columns, interpret
from quantrecal.adapters.registry import adapter_for, check_options, registered_reader
from quantrecal.adapters.sklearn.predictors import PredictorAdapter
from quantrecal.checks import Array
from quantrecal.distributions.joint import JointDistribution
from quantrecal.errors import InputError
from quantrecal.frames import Table

_PREDICTIONS: ContextVar[dict[Any, Any] | None] = ContextVar("predictions", default=None)


@contextmanager
def sharing_predictions(store: dict[Any, Any] | None) -> Iterator[None]:
    """Keep predictions in `store`, so that a model is asked once and not for every response."""
    token = _PREDICTIONS.set(store)
    try:
        yield
    finally:
        _PREDICTIONS.reset(token)


@dataclass(frozen=True, eq=False)
class OneOutput:
    """The output of `model` for the response at `position` among `names`."""

    model: Model
    position: int
    names: tuple[str, ...]

    def predict_all(self, predict: Callable[[Table], Any], X: Table) -> Any:
        store = _PREDICTIONS.get()
        if store is None:
            return predict(X)
        # The model is kept with its prediction, so that no other can take over its id.
        key = id(self.model), joblib.hash(X)
        if key not in store:
            store[key] = self.model, predict(X)
        return store[key][1]

    def pick(self, outputs: Any) -> Any:
        """Its part of a prediction: by name where that has the responses', or else by position."""
        name = self.names[self.position]
        if isinstance(outputs, JointDistribution):
            outputs = dict(zip(outputs.names, outputs.marginals, strict=True))
        if isinstance(outputs, Mapping):
            self.check_count(len(outputs))
            is_named = set(outputs) == set(self.names)
            return outputs[name] if is_named else list(outputs.values())[self.position]
        if (frame := frames.as_pandas(outputs)) is not None:
            return self.pick(dict(frame.items()))
        if isinstance(outputs, tuple):
            return self.pick(dict(enumerate(outputs)))
        if hasattr(outputs, "cdf"):
            self.check_count(1)
        values = frames.as_numpy(outputs)
        self.check_count(values.shape[1] if values.ndim > 1 else 1)
        return checks.numbers("The model's prediction", values[:, self.position])

    def check_count(self, count: int) -> None:
        if count != len(self.names):
            raise InputError(
                f"y has {len(self.names)} responses, but the model gives {count} "
                f"{'output' if count == 1 else 'outputs'} a row. It must give one for each, or be "
                "a dict from each response's name to its own model.",
                argument="y",
            )


def read_one_output(output: OneOutput, /, **options: Any) -> Adapter:
    model = output.model
    if isinstance(model, list | tuple):
        return adapter_for([replace(output, model=each) for each in model], **options)
    if isinstance(model, dict):
        members = {level: replace(output, model=each) for level, each in model.items()}
        return adapter_for(members, **options)
    is_estimator = hasattr(model, "predict") and not hasattr(model, "predict_dist")
    if is_estimator and registered_reader(model) is read_predictor:
        check_options(read_predictor, options)
        return _Estimator(output)
    adapter = adapter_for(model, **options)
    if isinstance(adapter, FunctionAdapter):
        return FunctionAdapter(lambda X: output.pick(output.predict_all(adapter.model, X)))
    if not isinstance(adapter, NetworkAdapter) or adapter is model:
        output.check_count(1)
    assert isinstance(adapter, NetworkAdapter)
    adapter.output = partial(_read_head, output, adapter.output)
    return adapter


def _read_head(output: OneOutput, meaning: Meaning, raw: Any) -> Any:
    """A family's parameters come from one head, and a function reads the whole output."""
    if meaning is not None and not isinstance(meaning, type):
        return output.pick(meaning(raw))
    own = output.pick(raw)
    return own if meaning is None else interpret(Output(np.asarray, [as_columns([own])]), meaning)


class _Estimator(PredictorAdapter):
    """A scikit-learn estimator or a booster, within any pipelines and searches."""

    def __init__(self, output: OneOutput) -> None:
        self.output = output
        #: Whether the response has an estimator of its own, inside a `MultiOutputRegressor`.
        self.is_separate = False
        super().__init__(output.model)

    def _unwrap(self, model: Model) -> Model:
        if isinstance(model, MultiOutputRegressor):
            check_is_fitted(model)
            self.output.check_count(len(model.estimators_))
            self.is_separate = True
            model = model.estimators_[self.output.position]
        elif isinstance(model, TransformedTargetRegressor) and not self.is_separate:
            # Its transformer takes all the responses together, so it must undo itself.
            return model
        return super()._unwrap(model)

    def _outputs(self, table: Table) -> Array:
        if self.is_separate:
            return super()._outputs(table)
        outputs = self.output.predict_all(super()._outputs, table)
        self.output.check_count(outputs.shape[1] // (2 if self.regressor.has_std else 1))
        return outputs[:, self.output.position :: len(self.output.names)]

    def _has_seen(self, X: Table, y: Array, outputs: Array | None = None) -> bool:
        """Trees and neighbours are read for their first output, and CatBoost's not at all."""
        if isinstance(chain := self.regressor.model, RegressorChain):
            table = frames.as_numpy(self._prepare(self.columns.match(X)[0]))
            is_first = self.output.position == chain.order_[0]
            return is_first and PredictorAdapter(chain.estimators_[0])._has_seen(table, y)
        is_readable = self.output.position == 0 and not isinstance(self.regressor, CatBoost)
        return (self.is_separate or is_readable) and super()._has_seen(X, y, outputs)
