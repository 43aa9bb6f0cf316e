"""`recalibrate`: from a model and held-out rows to a `RecalibratedModel`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from quantrecal import checks
from quantrecal.adapters.base import Forecast, Model
from quantrecal.checks import Array
from quantrecal.errors import DATA_HOLD, InputError
from quantrecal.frames import Table
from quantrecal.models.arguments import (
    read_column,
    read_label,
    read_response,
    remembered,
    with_values,
)
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.keywords import Keywords, RowInput, Settings
from quantrecal.models.layout import Layout
from quantrecal.models.mixed import calibrate_by_kind, kind_of_rows
from quantrecal.models.probing import fitted_to, readings_of, with_best_reading, with_columns_read
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrated import Example, RecalibratedModel
from quantrecal.models.recalibrators import Recalibrators
from quantrecal.recalibration.auto.recalibrator import AutoRecalibrator
from quantrecal.recalibration.base import Recalibrator
from quantrecal.response.bounds import GivenBounds
from quantrecal.response.guarantee import allow_any_outcome, learn_without_split
from quantrecal.sample.aside import spare_rows


def recalibrate(
    model: Model,
    X: Table,
    y: ArrayLike | str,
    recalibrator: Recalibrator | None = None,
    *,
    sample_weight: ArrayLike | str | None = None,
    groups: RowInput = None,
    time: RowInput = None,
    cutoff: RowInput = None,
    strata: RowInput = None,
    bounds: GivenBounds = "auto",
    **keywords: Any,
) -> RecalibratedModel:
    """Recalibrate a fitted model on rows that it was **not** trained on.

    Neither `model` nor `recalibrator` is changed.

    Parameters
    ----------
    model
        A fitted model, a function of X, or the name of a column of X that holds predictions.
    X, y
        The calibration rows. y is on the response's own scale, or names a column of X.
    recalibrator
        The method; `AutoRecalibrator()` by default.
    sample_weight
        Importance weights, for surveys and covariate shift, as an array or a column's name.
    groups
        Rows that share a label are dependent, and new rows come from other groups. With `time`
        it names each row's series. A mixed model's or a GEE's own column is the default. This and
        the next three are arrays or column names, and a name serves new rows too. Such a column is
        no feature, unless the model or `features` uses it.
    time
        When each outcome occurred, as numbers, dates or periods. New rows come later, and
        `update` takes in their outcomes.
    cutoff
        When each forecast was made, if several steps ahead. A row's correction uses only the
        outcomes up to its cutoff, and each horizon is calibrated.
    strata
        With `guarantee=True`, the guarantee holds within each label.
    bounds
        `(low, high)` keeps the forecast within them, and None leaves it open. By default a bound
        is set where y piles up, or where an open forecast expects many y beyond it and none is.
    family, dispersion, power
        What a point prediction is the mean of (by default from the model's loss, or else from y),
        its dispersion (estimated from y by default), and Tweedie's power (1.5 by default).
    target_transform
        What was done to y before training: a name such as `"log"` or `"sqrt"`, a fitted
        scikit-learn transformer, or a pair of functions `(forward, inverse)`.
    features
        Columns of X, or a function of X, to use in place of the model's own covariates. Those of
        a function of a frame are the columns that change its forecast.
    exposure, offset, var_weights, trials
        The model's row inputs, as arrays or column names. Where it has none of its own, an exposure
        multiplies its prediction, an offset is added on its link's scale, and both are features.
    offset_link, trained_with_margin
        That link (`"identity"`, `"log"` or `"logit"`), and whether XGBoost was trained with them as
        its `base_margin`. By default y decides what the model does not say.
    **keywords
        Any other goes to the model's adapter, such as `layer` for a network.
    """
    recalibrator = new_recalibrator(recalibrator)
    y = read_response(X, y)
    given = Keywords.sort(keywords | {"bounds": bounds})
    layout = Layout.of(X, y, given.settings.features)
    forecaster = Forecaster.of(model, given, layout, call=recalibrate)

    if sample_weight is None:
        sample_weight = forecaster.adapter.default_weights(X)
    if sample_weight is not None:
        sample_weight = read_column("sample_weight", X, sample_weight)
    weights = checks.sample_weights(sample_weight, len(y))
    if groups is None:
        groups = forecaster.adapter.default_groups(X)
    if suited := forecaster.adapter.default_options(X, groups if isinstance(groups, str) else None):
        forecaster = replace(forecaster, options=suited | dict(forecaster.options))
    labels = with_values({"groups": groups, "time": time, "cutoff": cutoff, "strata": strata})
    label_values = {name: read_label(name, X, value) for name, value in labels.items()}

    inputs = forecaster.read_inputs(X, given.inputs | labels)
    forecaster = with_columns_read(fitted_to(forecaster, X, labels, inputs), X, inputs)
    unranked = None
    if recalibrator.guarantee and len(readings := readings_of(forecaster)) > 1:
        likeliest = replace(forecaster, reading=readings[0]).forecast(X, inputs)
        unranked = _draw_unranked(recalibrator, likeliest, y, weights, label_values)
    judged = weights > 0 if unranked is None else unranked
    forecaster = with_best_reading(forecaster, X, y, inputs, judged)

    forecast, trained_on = forecaster.forecast_observed(X, y, inputs)
    if trained_on:
        raise InputError(
            DATA_HOLD,
            " rows that the model was trained on. Its errors there are too small, so "
            "the intervals would be too narrow. Calibrate on held-out rows.",
        )
    if forecast.is_known is None or recalibrator.guarantee:
        reader = calibrate(
            recalibrator, forecaster, given.settings, forecast, y, weights, label_values, unranked
        )
        fitted = Recalibrators({kind_of_rows(forecast.is_known): recalibrator})
    else:
        reader = Reader.learn(forecaster, given.settings, forecast, y, weights)
        as_new = partial(forecaster.for_new_groups().forecast, X, inputs)
        fitted = calibrate_by_kind(recalibrator, reader, forecast, as_new, y, weights, label_values)
    return RecalibratedModel(reader, fitted, Example.take(X, inputs), remembered(labels))


def new_recalibrator(recalibrator: Recalibrator | None) -> Recalibrator:
    """An unfitted copy of the user's recalibrator, or the default one."""
    if not isinstance(recalibrator, Recalibrator | None):
        raise TypeError(
            f"recalibrator must be an object such as LocalRecalibrator(), not {recalibrator!r}."
        )
    return AutoRecalibrator() if recalibrator is None else clone(recalibrator)


def _draw_unranked(
    recalibrator: Recalibrator,
    forecast: Forecast,
    y: Array,
    weights: Array,
    labels: Mapping[str, Table],
) -> Array:
    """A mask of the rows that a guarantee will not rank. Only they may choose the forecast."""
    ties = forecast.prediction.tie_breakers(y)
    sample = recalibrator.read_sample(y, forecast.features, weights, ties, **labels)
    return spare_rows(sample, ties) if sample.set_aside is None else ~sample.set_aside


def calibrate(
    recalibrator: Recalibrator,
    forecaster: Forecaster,
    settings: Settings,
    forecast: Forecast,
    y: Array,
    weights: Array,
    labels: Mapping[str, Table],
    unranked: Array | None = None,
    is_dated: bool = True,
) -> Reader:
    """Fit `recalibrator` to a forecast of held-out rows, and give the reader that it corrects.

    `unranked` is the mask from `_draw_unranked`, if the forecaster has learned from those rows.
    """
    ties = forecast.prediction.tie_breakers(y) if recalibrator.guarantee else []
    sample = recalibrator.read_sample(y, forecast.features, weights, ties, **labels)
    if unranked is not None and sample.set_aside is not None:
        sample = replace(sample, set_aside=~unranked)
    given = settings.description
    if recalibrator.guarantee and sample.set_aside is None:
        description, sample = learn_without_split(
            given, forecast.prediction, sample, ties, unranked
        )
        reader = Reader(forecaster, description)
    else:
        reader = Reader.learn(forecaster, settings, forecast, y, sample.estimation_weights)
    dist = reader.distribution(forecast)
    sample = allow_any_outcome(given.bounds, reader.description, dist, sample)
    recalibrator.fit_sample(dist, sample, is_dated)
    return reader
