"""`JointModel`: what `recalibrate` returns for several responses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from numpy.typing import ArrayLike

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Model
from quantrecal.adapters.outputs import sharing_predictions
from quantrecal.corrections.joint import Coupling
from quantrecal.distributions.base import Distribution, Side
from quantrecal.distributions.joint import JointDistribution, place_of
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.dask import predict_lazily
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.models.responses import keywords_of


@dataclass(frozen=True, repr=False, eq=False)
class JointModel:
    """A model of several responses, with one recalibration for each and a copula across them.

    `model[name]` or `model[position]` is one response's `RecalibratedModel`, which also gives its
    totals over rows. Tables, Dask, row inputs and labels are as there. A row input may be a dict
    with a value for each response.
    """

    #: The user's model or dict of models, untouched.
    model: Model
    parts: Mapping[str, RecalibratedModel]
    coupling: Coupling
    #: The calibration frame's columns that held a response. The model never gets them.
    response_columns: tuple[Hashable, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The responses' names."""
        return tuple(self.parts)

    def __getitem__(self, response: str | int) -> RecalibratedModel:
        return self.parts[self.names[place_of(response, self.names)]]

    def base_dist(self, X: Table, **inputs: Any) -> JointDistribution:
        """The forecasts before recalibration, as if the responses were independent."""
        return JointDistribution(self._marginals(RecalibratedModel.base_dist, X, inputs))

    def predict_dist(self, X: Table, **inputs: Any) -> JointDistribution:
        """The recalibrated joint forecast."""
        return self.coupling.apply(self._marginals(RecalibratedModel.predict_dist, X, inputs))

    def predict(self, X: Table, **inputs: Any) -> Table:
        """The recalibrated means, in a column for each response."""
        return self._table(_means, [""], X, inputs)

    def predict_interval(
        self,
        X: Table,
        level: float = 0.95,
        side: Side = "both",
        *,
        simultaneous: bool = False,
        **inputs: Any,
    ) -> Table:
        """Prediction intervals, in columns such as `heating_lower` and `heating_upper`.

        Each holds its own response with probability `level`. With `simultaneous=True` they are
        wider, and hold all the responses at once.
        """
        checks.miss_rate(level)
        checks.choice("side", side, get_args(Side))
        if simultaneous not in (True, False):
            raise checks.refusal("simultaneous", "True or False", simultaneous)
        if simultaneous and side != "both":
            raise InputError('simultaneous=True needs side="both".', argument="side")
        read = partial(_box, level) if simultaneous else partial(_intervals, level, side)
        return self._table(read, ["_lower", "_upper"], X, inputs)

    def predict_quantiles(self, X: Table, probs: ArrayLike, **inputs: Any) -> Table:
        """Each response's quantiles at `probs`, in columns such as `heating_q0.05`."""
        probs = checks.probability("probs", probs)
        suffixes = [f"_q{prob:.12g}" for prob in probs]
        if not suffixes or len(set(suffixes)) < len(suffixes):
            raise checks.refusal("probs", "one or more distinct probabilities", probs.tolist())
        return self._table(partial(_quantiles, probs), suffixes, X, inputs)

    def _table(
        self, read: Callable[..., Any], suffixes: list[str], X: Table, inputs: Mapping[str, Any]
    ) -> Table:
        """`read` gives, for each response of a joint forecast, a column for each suffix."""
        names = [name + suffix for name in self.names for suffix in suffixes]
        if frames.is_dask(X):
            parts = {name: part._on_one_thread() for name, part in self.parts.items()}
            predict = partial(_partition, replace(self, parts=parts), read, suffixes)
            return predict_lazily(predict, names, X, **inputs)
        columns = [column for each in read(self.predict_dist(X, **inputs)) for column in each]
        return frames.table_like(X, dict(zip(names, columns, strict=True)))

    def _marginals(
        self, forecast: Callable[..., Distribution], X: Table, inputs: Mapping[str, Any]
    ) -> dict[str, Distribution]:
        if self.response_columns:
            X = frames.drop_columns(X, self.response_columns)
        with sharing_predictions({}):
            return {
                name: forecast(part, X, **self.inputs_of(name, inputs))
                for name, part in self.parts.items()
            }

    def inputs_of(self, name: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """One response's keywords. A row input goes only to those that had it in calibration.

        :meta private:
        """
        own = keywords_of(name, inputs, self.names)
        for keyword in own.keys() & ROW_INPUTS:
            users = [
                n for n, part in self.parts.items() if keyword in part.reader.forecaster.inputs
            ]
            if users and name not in users and not isinstance(inputs[keyword], Mapping):
                del own[keyword]
        return own

    def __repr__(self) -> str:
        lines = [f"  {name}: {part!r}" for name, part in self.parts.items()]
        heading = f"JointModel({type(self.model).__name__}, {len(lines)} responses)"
        return "\n".join([heading, *lines])


def by_response(model: Model) -> Model:
    """A `JointModel` that is recalibrated again goes in as its parts, which know their rows."""
    return dict(model.parts) if isinstance(model, JointModel) else model


def _partition(
    model: JointModel, read: Callable[..., Any], suffixes: list[str], X: Table, **inputs: Any
) -> Table:
    return model._table(read, suffixes, X, inputs)


def _means(joint: JointDistribution) -> Any:
    return joint.mean().T[:, None]


def _box(level: float, joint: JointDistribution) -> Any:
    lower, upper = joint.box(level)
    return zip(lower.T, upper.T, strict=True)


def _intervals(level: float, side: Side, joint: JointDistribution) -> Any:
    return [each.interval(level, side) for each in joint.marginals]


def _quantiles(probs: ArrayLike, joint: JointDistribution) -> Any:
    return [each.quantiles(probs).T for each in joint.marginals]
