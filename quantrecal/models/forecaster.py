"""From the user's rows to the model's forecast: columns, row inputs, y's scale and features."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Adapter, Forecast, Model
from quantrecal.adapters.registry import UnknownOptionError, adapter_for
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.arguments import (
    pick_columns,
    read_column,
    read_plain_label,
    remembered,
    required,
    with_values,
)
from quantrecal.models.columns_read import FEW_ROWS, columns_read
from quantrecal.models.keywords import (
    LABELS,
    SETTINGS,
    Features,
    Keywords,
    RowInput,
    unknown_keyword_of,
)
from quantrecal.models.label_columns import spare_labels
from quantrecal.response.prediction import Prediction
from quantrecal.response.target_transform import read_transform
from quantrecal.response.transforms import Transform

#: A column counts as y within this share of y's range, which allows for single precision.
_SAME_AS_Y = 1e-6


@dataclass(frozen=True)
class Layout:
    """The columns of the calibration frame. There are none where X was not a frame."""

    #: Those that hold y.
    response: tuple[Hashable, ...] = ()
    #: The others in their order, for models that know no column names of their own.
    columns: tuple[Hashable, ...] = ()
    #: Those that only label the rows, which the model is never handed.
    withheld: tuple[Hashable, ...] = ()
    #: Those that an opaque model was found to read. None leaves the features to the adapter.
    read: tuple[Hashable, ...] | None = None

    @classmethod
    def of(cls, X: Table, y: Array, features: Features | None) -> Layout:
        """X's layout. Features that include y itself are refused."""
        frame = frames.as_pandas(X)
        if frame is None:
            return cls()
        response = tuple(name for name, values in frame.items() if _holds(values, y))
        if not (features is None or callable(features)):
            for name in set(response) & set(pick_columns(frame, features)):
                raise ValueError(f"features must be known before y is, but {name!r} is y itself.")
        columns = tuple(name for name in frame.columns.tolist() if name not in response)
        return cls(response, columns)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A user's model, with all that it takes to get its `Forecast` for any rows."""

    model: Model
    #: The keywords of the model's adapter.
    options: Mapping[str, Any]
    target_transform: object
    features: Features | None
    #: The row inputs in use: a column's name, or None where each call brings values.
    inputs: Mapping[str, str | None]
    layout: Layout

    @classmethod
    def of(
        cls, model: Model, keywords: Keywords, layout: Layout, call: Callable[..., object]
    ) -> Forecaster:
        """The forecaster for the arguments of `call`, which an unknown keyword's error names."""
        if isinstance(model, str) and model in layout.response:
            raise ValueError(f"model must name a column of predictions, but {model!r} is y itself.")
        settings = keywords.settings
        inputs = remembered(keywords.inputs)
        forecaster = cls(
            model, keywords.options, settings.target_transform, settings.features, inputs, layout
        )
        try:
            # Building the adapter is what checks its options.
            adapter = forecaster.adapter
        except UnknownOptionError as error:
            known = (*SETTINGS, *ROW_INPUTS, *error.known)
            raise unknown_keyword_of(call, error.name, known) from None
        for name in inputs:
            if name not in adapter.row_inputs and name not in adapter.labels:
                raise forecaster._not_an_input(name)
        return forecaster

    def withholding(
        self, labels: Mapping[str, RowInput], X: Table, inputs: Mapping[str, Array]
    ) -> Forecaster:
        """A copy that keeps the columns that `labels` name from the model, unless it needs them."""
        named = [value for value in labels.values() if isinstance(value, str)]
        columns = [name for name in self.layout.columns if name in named]
        if not columns:
            return self
        rows = frames.spread_rows(frames.count_rows(X), FEW_ROWS)
        predict = partial(self.adapter.forecast, **_take(inputs, rows))
        withheld = spare_labels(predict, self._arrange(frames.take_rows(X, rows)), columns)
        others = tuple(name for name in self.layout.columns if name not in withheld)
        return replace(self, layout=replace(self.layout, columns=others, withheld=withheld))

    def with_columns_read(self, X: Table, inputs: Mapping[str, Array]) -> Forecaster:
        """A copy whose default features are only those columns that an opaque model reads."""
        names = self.layout.columns
        if not (self.features is None and self.adapter.is_opaque and names) or frames.is_series(X):
            return self
        arranged = self._arrange(X)

        def predict(rows: Array, columns: list[int], order: Array) -> Prediction:
            shuffled = [names[column] for column in columns]
            table = frames.reorder_columns(frames.take_rows(arranged, rows), shuffled, order)
            return self.adapter.forecast(table, **_take(inputs, rows)).prediction

        found = columns_read(predict, frames.count_rows(X), len(names))
        if found is None:
            return self
        read = tuple(names[column] for column in found)
        if not read and not self.layout.response:
            centres = self.adapter.forecast(arranged, **inputs).prediction.as_feature()
            if np.ptp(centres) == 0:
                # Beside a constant model and a separate y, X can only be meant as the features.
                read = names
        return replace(self, layout=replace(self.layout, read=read))

    @cached_property
    def adapter(self) -> Adapter:
        return adapter_for(self.model, **self.options)

    @cached_property
    def transform(self) -> Transform:
        return read_transform(self.target_transform)

    def forecast(self, X: Table, inputs: Mapping[str, RowInput]) -> Forecast:
        """The adapter's forecast on y's scale, with the features that the user chose."""
        own = self.adapter.forecast(self._arrange(X), **self.read_inputs(X, inputs))
        return self._complete(own, X)

    def forecast_observed(
        self, X: Table, y: Array, inputs: Mapping[str, RowInput]
    ) -> tuple[Forecast, bool]:
        """`forecast` for rows with outcomes, and whether the model was trained on them."""
        arranged = self._arrange(X)
        own = self.adapter.forecast(arranged, **self.read_inputs(X, inputs))
        trained_on = self.adapter.was_trained_on(arranged, self.transform.of_response(y), own)
        return self._complete(own, X), trained_on

    def read_inputs(self, X: Table, given: Mapping[str, RowInput]) -> dict[str, Array]:
        """Each row input as one float a row, and any labels that the model itself needs.

        A column named once serves every later call.
        """
        given = {**self.inputs, **with_values(given)}
        inputs = self._read_labels(X, given)
        for name, value in given.items():
            if name in LABELS:
                continue
            if name not in self.adapter.row_inputs:
                raise self._not_an_input(name)
            values = read_column(name, X, required(name, value))
            rows = frames.count_rows(X)
            inputs[name] = np.full(rows, values[0]) if len(values) == 1 else values
            checks.same_length(**{"X": rows, name: len(inputs[name])})
        return inputs

    def _read_labels(self, X: Table, given: Mapping[str, RowInput]) -> dict[str, Array]:
        """A recalibrated model's own column comes first, since its strata may differ from ours."""
        labels = {}
        for name, own in self.adapter.labels.items():
            value = own if own in frames.column_names(X) else given.get(name, own)
            labels[name] = read_plain_label(name, X, required(name, value))
        return labels

    def _not_an_input(self, name: str) -> TypeError:
        return TypeError(f"{name} is not an input of this {type(self.model).__name__}.")

    def _arrange(self, X: Table) -> Table:
        """X without the withheld columns, and in calibration's order if the model needs that."""
        if not (self.layout.columns and self.adapter.by_position):
            return frames.drop_columns(X, self.layout.withheld) if self.layout.withheld else X
        frame = frames.as_pandas(X)
        return X if frame is None else frames.select(frame, self.layout.columns)

    def _complete(self, own: Forecast, X: Table) -> Forecast:
        if self.features is None:
            features = self._default_features(own, X)
        elif callable(self.features):
            features = self.features(X)
        else:
            features = pick_columns(X, self.features)
        if self.layout.response and (frame := frames.as_pandas(features)) is not None:
            features = frame.drop(columns=list(self.layout.response), errors="ignore")
        return Forecast(own.prediction.transformed(self.transform), features)

    def _default_features(self, own: Forecast, X: Table) -> Table:
        read = self.layout.read
        if read is None:
            return own.features
        if not read:
            return own.prediction.as_feature()
        if (frame := frames.as_pandas(X)) is not None:
            return frames.select(frame, read)
        if read == self.layout.columns:
            return own.features
        raise TypeError(
            f"X must be a data frame, as in calibration, with the columns {list(read)}."
        )

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone. An adapter may hold what cannot be pickled, so it is built again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _take(inputs: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    return {name: values[rows] for name, values in inputs.items()}


def _holds(column: pd.Series, y: Array) -> bool:
    if column.dtype.kind not in "biuf":
        return False
    values = column.to_numpy(np.float64, na_value=np.nan)
    return np.allclose(values, y, rtol=0, atol=_SAME_AS_Y * np.ptp(y))
