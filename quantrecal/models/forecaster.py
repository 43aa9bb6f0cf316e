"""From the user's rows to the model's forecast: columns, row inputs, y's scale and features."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Adapter, Forecast, Model
from quantrecal.adapters.categories import with_levels
from quantrecal.adapters.registry import UnknownOptionError, adapter_for
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.models.arguments import (
    is_at_hand,
    pick_columns,
    read_column,
    read_plain_label,
    remembered,
    required,
    with_values,
)
from quantrecal.models.keywords import (
    SETTINGS,
    Features,
    Keywords,
    RowInput,
    unknown_keyword_of,
)
from quantrecal.models.layout import Layout
from quantrecal.models.offsets import OFFSETS, apply_offsets, with_offsets
from quantrecal.models.readings import Reading
from quantrecal.response.links import LINKS, Link
from quantrecal.response.target_transform import read_transform
from quantrecal.response.transforms import Transform
from quantrecal.sample.row_labels import LABELS


class Conventions:
    """How models are read. `storage.legacy` has a subclass for the files of each earlier format."""

    version = 3

    def adapter(self, model: Model, **options: Any) -> Adapter:
        return adapter_for(model, **options)

    def forecast(self, own: Forecast) -> Forecast:
        return own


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
    reading: Reading = field(default_factory=Reading)
    #: Whether a family or a dispersion is given, which only a point prediction can use.
    has_family: bool = False
    conventions: Conventions = field(default_factory=Conventions)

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
            model,
            keywords.options,
            settings.target_transform,
            settings.features,
            inputs,
            layout,
            Reading(settings.offset_link, settings.trained_with_margin),
            has_family=settings.family is not None or settings.dispersion is not None,
        )
        try:
            # Building the adapter is what checks its options.
            adapter = forecaster.adapter
        except UnknownOptionError as error:
            known = (*SETTINGS, *ROW_INPUTS, *error.known)
            raise unknown_keyword_of(call, error.name, known) from None
        for name in inputs:
            if name not in forecaster.row_inputs and name not in adapter.labels:
                raise forecaster._not_an_input(name)
        return forecaster

    def require_events(self, are_given: bool) -> None:
        """A survival model's outcomes are never taken for exact unless the user says so."""
        if self.adapter.is_survival and not are_given:
            raise InputError(
                f"event is needed, since this {type(self.model).__name__} is a survival model. It "
                "is true where y was observed, and false where the row was censored. Keep the "
                "censored rows: without them, the times would be too short.",
                argument="event",
            )

    def for_new_groups(self) -> Forecaster:
        """A copy whose mixed model takes every row for one of a new group."""
        return replace(self, model=self.adapter.for_new_groups(), options={})

    @cached_property
    def adapter(self) -> Adapter:
        adapter = self.conventions.adapter(self.model, **self.options)
        return adapter.as_point() if self.has_family else adapter

    @cached_property
    def transform(self) -> Transform:
        return read_transform(self.target_transform)

    @property
    def row_inputs(self) -> tuple[str, ...]:
        """The row inputs that new rows may bring."""
        return (*self.adapter.row_inputs, *self.offsets)

    @cached_property
    def offsets(self) -> dict[str, str | None]:
        """Those of `inputs` that are applied here, to a forecast that lacks them."""
        names = (name for name in OFFSETS if name not in self.adapter.row_inputs)
        return {name: self.inputs[name] for name in names if name in self.inputs}

    @cached_property
    def _without_base_score(self) -> Adapter | None:
        return self.adapter.without_base_score()

    @property
    def _link(self) -> Link:
        name = self.reading.offset_link
        return LINKS[name] if name else self.adapter.link or LINKS["identity"]

    def forecast(self, X: Table, inputs: Mapping[str, RowInput]) -> Forecast:
        """The adapter's forecast on y's scale, with the features that the user chose."""
        values = self.read_inputs(X, inputs)
        return self._complete(self.own_forecast(self.arrange(X), values), X, values)

    def forecast_observed(
        self, X: Table, y: Array, inputs: Mapping[str, RowInput]
    ) -> tuple[Forecast, bool]:
        """`forecast` for rows with outcomes, and whether the model was trained on them."""
        arranged, values = self.arrange(X), self.read_inputs(X, inputs)
        own = self.own_forecast(arranged, values)
        forecast = self._complete(own, X, values)
        per_unit = y / values["exposure"] if "exposure" in self.offsets else y
        target = self.transform.of_response(per_unit)
        trained_on = self.adapter.was_trained_on(arranged, target, own)
        if self.offsets and not trained_on:
            # A model that had the offsets as its margin was fitted to y itself. So, in effect,
            # was a Poisson model of rates that had the exposures as weights.
            whole = replace(own, base=forecast.base)
            trained_on = self.adapter.was_trained_on(arranged, self.transform.of_response(y), whole)
        return forecast, trained_on

    def own_forecast(self, arranged: Table, inputs: Mapping[str, Array]) -> Forecast:
        """The adapter's forecast, given the inputs that it takes."""
        adapter = self.adapter
        if self.offsets and self.reading.trained_with_margin:
            adapter = self._without_base_score or adapter
        taken = {name: values for name, values in inputs.items() if name not in self.offsets}
        return self.conventions.forecast(adapter.forecast(arranged, **taken))

    def read_inputs(self, X: Table, given: Mapping[str, RowInput]) -> dict[str, Array]:
        """Each row input as one float a row, and any labels that the model itself needs.

        A column named once serves every later call.
        """
        given = {**self.inputs, **with_values(given)}
        inputs = self._read_labels(X, given)
        for name, value in given.items():
            if name in LABELS:
                continue
            if name not in self.row_inputs:
                raise self._not_an_input(name)
            values = read_column(name, X, required(name, value))
            if name == "exposure" and name in self.offsets:
                checks.positive(name, values)
            rows = frames.count_rows(X)
            inputs[name] = np.full(rows, values[0]) if len(values) == 1 else values
            checks.same_length(**{"X": rows, name: len(inputs[name])})
        return inputs

    def _read_labels(self, X: Table, given: Mapping[str, RowInput]) -> dict[str, Array]:
        """The model's own column comes first, since its groups or strata may differ from ours."""
        labels = {}
        for name, own in self.adapter.labels.items():
            value = own if is_at_hand(X, own) else given.get(name)
            if value is None and name in self.adapter.optional_labels:
                continue
            value = required(name, own if value is None else value)
            labels[name] = read_plain_label(name, X, value)
        return labels

    def _not_an_input(self, name: str) -> TypeError:
        if name in OFFSETS:
            return TypeError(f"{name} is not an input here, since calibration had none.")
        advice = ""
        if name == "var_weights":
            advice = " List its column in features, and the correction learns the spread from it."
        return TypeError(f"{name} is not an input of this {type(self.model).__name__}.{advice}")

    def arrange(self, X: Table) -> Table:
        """X without the withheld columns, and in calibration's order if the model needs that."""
        layout = self.layout
        if self.adapter.coded_columns:
            X = with_levels(X, self.adapter.coded_columns, layout.levels)
        if not (layout.columns and self.adapter.by_position):
            return frames.drop_columns(X, layout.withheld) if layout.withheld else X
        frame = frames.as_pandas(X)
        if frame is None:
            return X
        # This names any column that is missing, whatever the library.
        chosen = frames.select(frame, layout.columns)
        return frames.select_native(X, layout.columns) if frames.is_foreign(X) else chosen

    def _complete(self, own: Forecast, X: Table, inputs: Mapping[str, Array]) -> Forecast:
        if self.features is None:
            features = self._default_features(own, X)
        elif callable(self.features):
            features = self.adapter.with_features(own, self.features(X))
        else:
            features = self.adapter.with_features(own, pick_columns(X, self.features))
        if self.layout.response and (frame := frames.as_pandas(features)) is not None:
            features = frames.drop_columns(frame, self.layout.response)
        prediction = own.prediction.transformed(self.transform)
        if offsets := {name: inputs[name] for name in self.offsets}:
            prediction = apply_offsets(prediction, offsets, self._link)
            if self.features is None:
                features = with_offsets(features, offsets)
        return Forecast(prediction, features, own.is_known)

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
        return {each.name: getattr(self, each.name) for each in fields(self)}
