"""A user's model with all that it takes to read a `Distribution` from it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Adapter, Forecast, adapter_for
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.models.arguments import pick_columns, read_column, row_inputs
from quantrecal.recalibration.base import without_caches
from quantrecal.response.bounds import censor, check_bounds, learn_bounds
from quantrecal.response.point import PointPrediction, transformed
from quantrecal.response.transforms import Transform, read_transform


class BaseModel:
    """The forecast before recalibration. `recalibrate` documents the arguments.

    Apart from `model`, every attribute is plain JSON wherever the user's arguments are.
    """

    def __init__(
        self,
        model: Any,
        *,
        family: str | None = None,
        dispersion: float | None = None,
        power: float | None = None,
        target_transform: Any = None,
        bounds: Any = None,
        features: Any = None,
        **keywords: Any,
    ) -> None:
        self.model, self.family = model, family
        self.features = features.tolist() if isinstance(features, pd.Index) else features
        self.target_transform = target_transform
        self.dispersion = None if dispersion is None else checks.number("dispersion", dispersion)
        if self.dispersion is not None:
            checks.positive("dispersion", self.dispersion)
        self.power = None if power is None else checks.number("power", power)
        if self.power is not None and not (family == "tweedie" and 1 < self.power < 2):
            raise ValueError(
                f'power goes with family="tweedie" and lies between 1 and 2, but it is {power} '
                f"with {family=}."
            )
        auto = isinstance(bounds, str) and bounds == "auto"
        #: None until `learn` has found them.
        self.bounds = None if auto else check_bounds(bounds)
        #: Row inputs in use: a column's name, or None where each call brings an array.
        self.inputs = {
            name: value if isinstance(value, str) else None
            for name, value in row_inputs(keywords).items()
        }
        self.options = {name: v for name, v in keywords.items() if name not in ROW_INPUTS}
        #: The calibration frame's columns: those that hold y, and the others in their order.
        self.response: list[Any] = []
        self.columns: list[Any] = []

    @cached_property
    def adapter(self) -> Adapter:
        return adapter_for(self.model, **self.options)

    @cached_property
    def transform(self) -> Transform:
        return read_transform(self.target_transform)

    def forecast(self, X: Any, **inputs: Any) -> Forecast:
        """The adapter's forecast on y's scale, with the features that the user chose."""
        own = self.adapter.forecast(self._arrange(X), **self.read_inputs(X, inputs))
        return self._complete(own, X)

    def first_forecast(self, X: Any, y: Array, **inputs: Any) -> tuple[Forecast, bool]:
        """`forecast` for rows with outcomes, and whether the model was trained on them."""
        self.note_columns(X, y)
        arranged = self._arrange(X)
        own = self.adapter.forecast(arranged, **self.read_inputs(X, inputs))
        trained = self.adapter.was_trained_on(arranged, self.transform.of_response(y), own)
        return self._complete(own, X), trained

    def note_columns(self, X: Any, y: Array) -> None:
        """Remember X's layout, for models that know no column names of their own."""
        frame = frames.as_pandas(X)
        if frame is None:
            return
        self.response = [name for name, values in frame.items() if _holds(values, y)]
        self.columns = [name for name in frame.columns.tolist() if name not in self.response]
        if not (self.features is None or callable(self.features)):
            for name in set(self.response) & set(pick_columns(frame, self.features)):
                raise ValueError(f"features must be known before y is, but {name!r} is y itself.")

    def learn(self, forecast: Forecast, y: Array, weights: Array) -> None:
        """Estimate what the model leaves open, from the rows with positive weight."""
        base, family = forecast.base, self.family or "normal"
        if isinstance(base, PointPrediction) and self.dispersion is None:
            self.dispersion = base.estimate_dispersion(family, y, weights, self.power)
        self.bounds = learn_bounds(self.bounds, y, weights > 0, self.distribution(forecast))

    def distribution(self, forecast: Forecast) -> Distribution:
        base = forecast.base
        if isinstance(base, PointPrediction):
            base = base.distribution(self.family or "normal", self.dispersion, self.power)
        elif self.family is not None or self.dispersion is not None:
            raise ValueError(
                f"family and dispersion describe a point prediction, but this model gives a "
                f"distribution of its own, {type(base).__name__}. Leave them out, or pass a "
                "function that returns only the means, such as model.predict."
            )
        return censor(base, self.bounds or (None, None))

    def read_inputs(self, X: Any, given: dict[str, Any]) -> dict[str, Array]:
        """Each row input as one float a row. A column named once serves every later call."""
        inputs = {}
        for name, value in (
            self.inputs | {n: v for n, v in given.items() if v is not None}
        ).items():
            if name not in self.adapter.row_inputs:
                raise TypeError(f"{name} is not an input of this {type(self.model).__name__}.")
            if value is None:
                raise ValueError(f"{name} is needed for these rows, as it was in calibration.")
            values = read_column(name, X, value)
            rows = frames.count_rows(X)
            inputs[name] = np.full(rows, values[0]) if len(values) == 1 else values
            checks.same_length(**{"X": rows, name: len(inputs[name])})
        return inputs

    def _arrange(self, X: Any) -> Any:
        """X as calibration had it, for an adapter that reads columns by position."""
        if not (self.columns and self.adapter.by_position):
            return X
        frame = frames.as_pandas(X)
        return X if frame is None else frames.select(frame, self.columns)

    def _complete(self, own: Forecast, X: Any) -> Forecast:
        features = own.features
        if self.features is not None:
            features = (
                self.features(X) if callable(self.features) else pick_columns(X, self.features)
            )
        if self.response and (frame := frames.as_pandas(features)) is not None:
            features = frame.drop(columns=self.response, errors="ignore")
        return Forecast(transformed(own.base, self.transform), features)

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def predict_dist(model: Any, X: Any, **keywords: Any) -> Distribution:
    """A model's own predictive distribution for the rows X.

    It takes the keywords of `recalibrate`. A point prediction needs `dispersion=`.
    """
    base = BaseModel(model, **keywords)
    return base.distribution(base.forecast(X, **row_inputs(keywords)))


def _holds(column: pd.Series, y: Array) -> bool:
    """Whether the column is y, allowing for a copy in single precision."""
    if column.dtype.kind not in "biuf":
        return False
    values = column.to_numpy(np.float64, na_value=np.nan)
    return np.allclose(values, y, rtol=0, atol=1e-6 * np.ptp(y))
