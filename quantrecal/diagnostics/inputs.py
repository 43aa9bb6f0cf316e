"""Read what `diagnose` is given: a model or a distribution, its features and the groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import ROW_INPUTS, Model
from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned, bin_column
from quantrecal.diagnostics.dependence import Declared
from quantrecal.diagnostics.timeline import Timeline
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.models.arguments import read_label, read_row_labels, with_values
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.held_out import CrossValidation
from quantrecal.models.keywords import LABELS, SETTINGS, Keywords, RowInput, unknown_keyword_of
from quantrecal.models.layout import Layout
from quantrecal.models.probing import fitted_to, with_best_reading
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.models.regressor import RecalibratedRegressor
from quantrecal.response.point import DEFAULT_FAMILY
from quantrecal.sample.encoding import DATES
from quantrecal.sample.outcome import Outcome


class Subject(NamedTuple):
    dist: Distribution
    features: Table
    #: How the model was read, and what should make any reader wary of the verdict.
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()
    #: The rows' clusters, if they were given or the model knows them.
    clusters: RowInput = None
    #: The rows' weights, where folds may have left some rows without a forecast.
    weights: Array | None = None


def read_model(
    model: Model,
    X: Table,
    outcome: Outcome,
    has_events: bool,
    weights: Array,
    labels: Mapping[str, RowInput],
    keywords: Mapping[str, Any],
    folds: CrossValidation | None,
    call: Callable[..., object],
) -> Subject:
    """The forecast of a raw or a recalibrated model for the rows X, out of any `folds`."""
    given, y = Keywords.sort(keywords), outcome.values
    layout = Layout.of(X, outcome, given.settings.features)
    forecaster = Forecaster.of(model, given, layout, call)
    forecaster.require_events(has_events)
    clusters = labels.get("clusters")
    if clusters is None:
        # Crossed effects have no one grouping, which leaves the dependence to be found.
        with suppress(ValueError):
            clusters = forecaster.adapter.default_groups(X)
    # A mixed model reads the groups, and a model that was recalibrated in time needs the time.
    inputs = with_values({"groups": clusters, "time": labels.get("time")}) | given.inputs
    forecaster = fitted_to(forecaster, X, labels, forecaster.read_inputs(X, inputs))
    forecaster = with_best_reading(forecaster, X, y, inputs, (weights > 0) & ~outcome.is_censored)
    notes = []
    if folds is None:
        forecast, trained_on = forecaster.forecast_observed(X, y, inputs)
    else:
        named = {name: inputs[name] for name in LABELS if name in inputs}
        values, parsed = forecaster.read_inputs(X, inputs), read_row_labels(X, named)
        held = folds.out_of_fold(forecaster, X, outcome, values, weights, parsed)
        forecast, weights, trained_on = held.forecast, held.weights, False
        notes.append("Each row is forecast by a copy of the model that was fitted without it.")
    settings = given.settings
    if "bounds" not in keywords and forecast.prediction.own_distribution is None:
        # A point prediction is read as `recalibrate` reads it, and a distribution as it is.
        settings = replace(settings, bounds=None)
    reader = Reader.learn(forecaster, settings, forecast, outcome, weights)
    description = reader.description
    family = description.family or DEFAULT_FAMILY
    reading = f"The model predicts only a mean, so it is judged as {family}"
    if description.dispersion != settings.dispersion:
        notes.append(f"{reading} with the dispersion of these rows, {description.dispersion:.4g}.")
    elif description.family != settings.family:
        notes.append(f"{reading}.")
    caveats = []
    if trained_on:
        caveats.append("The model was trained on these rows, so new rows may well fare worse.")
    dist = reader.distribution(forecast)
    return Subject(dist, forecast.features, notes, caveats, clusters, weights)


def without_events(features: Table, outcome: Outcome) -> Table:
    """Even the true model fails on rows that are grouped by whether they were censored."""
    told = () if outcome.is_exact else Layout.of(features, outcome, None).response
    return frames.drop_columns(frames.as_pandas(features), told) if told else features


def response_name(y: object) -> str | None:
    """The name of the outcome's column, where y is one or comes from one."""
    name = y if isinstance(y, str) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def dependence_labels(
    model: Model, X: Table, clusters: RowInput, time: RowInput
) -> dict[str, RowInput]:
    """Those that were given, or else the columns of X that a recalibrated model was told of."""
    if isinstance(model, RecalibratedRegressor):
        model = getattr(model, "recalibrated_", None)
    known = model.labels if isinstance(model, RecalibratedModel) else {}
    own = {"clusters": known.get("groups"), "time": known.get("time")}
    present = {k: name for k, name in own.items() if name and name in frames.column_names(X)}
    return with_values(present) | with_values({"clusters": clusters, "time": time})


def read_declared(labels: Mapping[str, RowInput], X: Table, weights: Array) -> Declared | None:
    """From `dependence_labels`. Without X, they can only be arrays."""
    if X is not None:
        labels = {name: read_label(name, X, values) for name, values in labels.items()}
    return Declared.read(weights, **labels)


def read_timeline(
    time: RowInput, X: Table, features: Table, rows: int, columns: list[Binned]
) -> Timeline | None:
    """The time that was given, or else a feature of dates by which the rows are sorted.

    A column keeps its name, and values are called "time" unless one of `columns` is.
    """
    if time is None:
        for name, values in _features(features):
            if pd.api.types.infer_dtype(values) in DATES and values.is_monotonic_increasing:
                return Timeline.read(name, values, rows)
        return None
    name = "time (as given)" if any(column.name == "time" for column in columns) else "time"
    values = time if X is None else read_label("time", X, time)
    return Timeline.read(time if isinstance(time, str) else name, values, rows)


def refuse_keywords(keywords: Mapping[str, Any], call: Callable[..., object]) -> None:
    """A distribution, unlike a model, takes no keywords."""
    for name in keywords:
        if name in (*SETTINGS, *ROW_INPUTS, *LABELS):
            raise TypeError(f"{name} describes a model, but this is a distribution.")
        raise unknown_keyword_of(call, name, others=())


def read_columns(features: Table, groups: Any, X: Table, y: Array) -> list[Binned]:
    """The features and the groups in bins. A group replaces a feature of the same name.

    Even the true model fails on rows that were grouped by their outcome, so a feature that
    restates y is left out, and such a group is refused.
    """
    order, columns = y.argsort(), {}
    for as_group, named in ((False, _features(features)), (True, _groups(groups, X, len(y)))):
        for name, values in named:
            checks.same_length(**{"y": len(y), "groups" if as_group else "features": len(values)})
            if not _restates(values, y, order):
                columns[name] = bin_column(name, values, as_group)
            elif as_group:
                raise ValueError(
                    f"The group {name!r} restates y. Even the true model fails on rows that are "
                    "grouped by their outcome: group them by what is known beforehand."
                )
    return list(columns.values())


def _features(features: Table) -> Iterator[tuple[str, pd.Series]]:
    if features is None:
        return
    frame = frames.as_pandas(features)
    if frame is None:
        array = features.toarray() if hasattr(features, "toarray") else features
        if np.ndim(array) not in (1, 2):
            raise ValueError(
                f"features must be rows by columns, but its shape is {np.shape(array)}."
            )
        frame = pd.DataFrame(array).infer_objects()
    for name, values in frames.select(frame, frame.columns, "features").items():
        yield f"x{name}" if isinstance(name, int) else str(name), values


def _groups(groups: Any, X: Table, rows: int) -> Iterator[tuple[str, pd.Series]]:
    if groups is None:
        return
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(names, list | tuple) and len(names) == len(set(names)) != rows:
        table = frames.as_pandas(X)
        if table is None:
            raise TypeError("groups must have one label a row, unless X is a data frame.")
        groups = frames.select(table, names)
    if isinstance(groups, Mapping):
        for name, labels in groups.items():
            yield from ((str(name), values) for _, values in _features(labels))
    elif frames.as_pandas(groups) is None or getattr(groups, "name", "") is None:
        yield from (("group", values) for _, values in _features(groups))
    else:
        yield from _features(groups)


def _restates(values: pd.Series, y: Array, order: Array) -> bool:
    """Whether `values` is y, or a strictly monotone function of it."""
    if values.dtype.kind not in "iuf":
        return False
    with np.errstate(invalid="ignore"):
        steps = np.sign(np.diff(checks.column("features", values)[order]))
    rises = np.diff(y[order]) > 0
    return bool(rises.any() and (np.array_equal(steps, rises) or np.array_equal(-steps, rises)))
