"""Try a model on some rows, to learn what to hand it: which columns, and which offsets."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from quantrecal import frames
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.columns_read import FEW_ROWS, columns_read
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.keywords import RowInput
from quantrecal.models.offsets import OFFSETS, columns_holding, counted_twice, refuse_log_exposure
from quantrecal.models.readings import (
    Reading,
    best_reading,
    possible_readings,
    reading_without_outcomes,
)
from quantrecal.response.prediction import Prediction
from quantrecal.response.transforms import IDENTITY


def fitted_to(
    forecaster: Forecaster, X: Table, labels: Mapping[str, RowInput], inputs: Mapping[str, Array]
) -> Forecaster:
    """A copy that has learned from these rows what to hand the model."""
    forecaster = _withholding(_with_levels(forecaster, X), labels, X, inputs)
    column = forecaster.offsets.get("exposure")
    is_needed = column is not None and column not in forecaster.layout.withheld
    # Shuffling cannot show whether a function reads an exposure that never varies.
    if forecaster.adapter.is_opaque and is_needed and np.ptp(inputs["exposure"]) == 0:
        raise counted_twice("exposure", column)
    check_offsets(forecaster, X, inputs)
    return forecaster


def readings_of(forecaster: Forecaster) -> list[Reading]:
    """The ways in which the model may take its exposure and offset, the likeliest first."""
    if not forecaster.offsets:
        return [forecaster.reading]
    is_transformed = forecaster.transform != IDENTITY
    return possible_readings(
        forecaster.reading, forecaster.adapter, forecaster.offsets, is_transformed
    )


def with_best_reading(
    forecaster: Forecaster, X: Table, y: Array, inputs: Mapping[str, RowInput], can_estimate: Array
) -> Forecaster:
    """A copy with the reading that suits y best on the rows of the mask `can_estimate`."""
    if not forecaster.offsets:
        return forecaster

    def predict(reading: Reading) -> Prediction:
        return replace(forecaster, reading=reading).forecast(X, inputs).prediction

    rows = np.flatnonzero(can_estimate)
    reading = best_reading(readings_of(forecaster), predict, y, rows, forecaster.adapter.quantile)
    return replace(forecaster, reading=reading)


def without_outcomes(forecaster: Forecaster, family: str | None) -> Forecaster:
    """A copy that reads an exposure or offset with no y to go by."""
    if not forecaster.offsets:
        return forecaster
    return replace(forecaster, reading=reading_without_outcomes(readings_of(forecaster), family))


def check_offsets(forecaster: Forecaster, X: Table, given: Mapping[str, RowInput]) -> None:
    """Refuse an exposure or offset that the model reads already, or that the other holds."""
    if not forecaster.inputs.keys() & OFFSETS:
        return
    inputs = forecaster.read_inputs(X, given)
    if "offset" in inputs and "exposure" in inputs:
        refuse_log_exposure(inputs["offset"], inputs["exposure"])
    # A model that was fitted with one may have it as a covariate too. So may a booster that
    # had the offset as its margin.
    added = {*forecaster.adapter.untrained_inputs, *(forecaster.offsets.keys() - {"offset"})}
    for name in OFFSETS:
        if name in added and name in inputs:
            _refuse_covariate(forecaster, name, forecaster.arrange(X), inputs)


def _refuse_covariate(
    forecaster: Forecaster, name: str, arranged: Table, inputs: Mapping[str, Array]
) -> None:
    covariates = forecaster.own_forecast(arranged, inputs).features
    term = np.log(inputs[name]) if name == "exposure" else inputs[name]
    columns: Sequence[Hashable] = columns_holding(term, covariates)
    if forecaster.adapter.is_opaque:
        columns = _columns_read(forecaster, arranged, columns, inputs) or ()
    if columns:
        raise counted_twice(name, columns[0])


def _with_levels(forecaster: Forecaster, X: Table) -> Forecaster:
    if not forecaster.adapter.coded_columns:
        return forecaster
    declared = frames.declared_levels(X)
    coded: tuple[Hashable, ...] = forecaster.adapter.coded_columns
    levels = {name: declared[name] for name in coded if name in declared}
    return replace(forecaster, layout=replace(forecaster.layout, levels=levels))


def _withholding(
    forecaster: Forecaster, labels: Mapping[str, RowInput], X: Table, inputs: Mapping[str, Array]
) -> Forecaster:
    """A copy that keeps the columns of labels and offsets from a model that can do without."""
    given = (*labels.values(), *forecaster.offsets.values())
    named = {value for value in given if isinstance(value, str)}
    named -= set(forecaster.adapter.group_columns)
    columns = [name for name in forecaster.layout.columns if name in named]
    if not columns:
        return forecaster
    rows = frames.spread_rows(frames.count_rows(X), FEW_ROWS)
    predict = partial(forecaster.own_forecast, inputs=frames.take_rows(inputs, rows))
    withheld = _spare_labels(predict, forecaster.arrange(frames.take_rows(X, rows)), columns)
    others = tuple(name for name in forecaster.layout.columns if name not in withheld)
    return replace(forecaster, layout=replace(forecaster.layout, columns=others, withheld=withheld))


def _spare_labels(
    predict: Callable[[Table], object], X: Table, labels: Sequence[Hashable]
) -> tuple[Hashable, ...]:
    """The most columns among `labels` without which `predict` still works on X."""
    for count in range(len(labels), 0, -1):
        choices = combinations(labels, count)
        working = [names for names in choices if _works(predict, frames.drop_columns(X, names))]
        if len(working) > 1:
            raise ValueError(
                f"The model knows no column names, and needs some of {list(labels)} but not all. "
                "Pass each label that is one of its covariates as values, not by name."
            )
        if working:
            return working[0]
    return ()


def _works(predict: Callable[[Table], object], X: Table) -> bool:
    try:
        predict(X)
    except Exception:  # A foreign model can fail in any way.
        return False
    return True


def with_columns_read(forecaster: Forecaster, X: Table, inputs: Mapping[str, Array]) -> Forecaster:
    """A copy whose default features are only those columns that an opaque model reads."""
    names = forecaster.layout.columns
    is_open = forecaster.features is None and forecaster.adapter.is_opaque
    if not (is_open and names) or frames.is_series(X):
        return forecaster
    arranged = forecaster.arrange(X)
    read = _columns_read(forecaster, arranged, names, inputs)
    if read is None:
        return forecaster
    if not read and not forecaster.layout.response:
        centres = forecaster.own_forecast(arranged, inputs).prediction.as_feature()
        if np.ptp(centres) == 0:
            # Beside a constant model and a separate y, X can only be meant as the features.
            read = names
    return replace(forecaster, layout=replace(forecaster.layout, read=read))


def _columns_read(
    forecaster: Forecaster, arranged: Table, names: Sequence[Hashable], inputs: Mapping[str, Array]
) -> tuple[Hashable, ...] | None:
    """Those of the named columns that change the forecast, or None if that cannot be told."""

    def predict(rows: Array, columns: list[int], order: Array) -> Prediction:
        shuffled = [names[column] for column in columns]
        table = frames.reorder_columns(frames.take_rows(arranged, rows), shuffled, order)
        return forecaster.own_forecast(table, frames.take_rows(inputs, rows)).prediction

    found = columns_read(predict, frames.count_rows(arranged), len(names))
    return None if found is None else tuple(names[column] for column in found)
