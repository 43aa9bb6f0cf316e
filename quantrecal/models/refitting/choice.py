"""Which models hold their rows, and how each kind is refitted."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.r import RAdapter
from quantrecal.adapters.registry import adapter_for
from quantrecal.adapters.sklearn.predictors import PredictorAdapter
from quantrecal.adapters.statsmodels.regression import Regression
from quantrecal.adapters.survival.scikit_survival import SurvivalCurves
from quantrecal.checks import Array
from quantrecal.errors import InputTypeError
from quantrecal.frames import Table
from quantrecal.models.arguments import read_column, with_values
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.keywords import RowInput
from quantrecal.models.refitting.base import Refitter, TrainingRows, cannot_refit
from quantrecal.models.refitting.estimators import CloneRefitter, FunctionRefitter
from quantrecal.models.refitting.r import RRefitter, r_training_rows
from quantrecal.models.refitting.statsmodels import StatsmodelsRefitter
from quantrecal.models.refitting.statsmodels_rows import training_rows
from quantrecal.response.target_transform import read_transform
from quantrecal.sample.outcome import Outcome

Refit = Callable[[Table, Any], Model] | Refitter | None


def own_rows(
    model: Model, sample_weight: RowInput, groups: RowInput, keywords: Mapping[str, Any]
) -> TrainingRows:
    """The rows that a fit holds or can find. What the user gives replaces what it holds."""
    rows = _rows_held(model)
    y = rows.y
    if (transform := keywords.get("target_transform")) is not None:
        y = read_transform(transform).inverse(read_column("y", rows.X, y))
    return TrainingRows(
        rows.X,
        y,
        rows.sample_weight if sample_weight is None else sample_weight,
        rows.groups if groups is None else groups,
        {**keywords, **rows.keywords, **with_values(keywords)},
    )


def _rows_held(model: Model) -> TrainingRows:
    adapter = adapter_for(model)
    if isinstance(adapter, Regression):
        return training_rows(adapter)
    if isinstance(adapter, RAdapter) and (rows := r_training_rows(adapter)):
        return rows
    raise InputTypeError(
        f"X and y are needed, since a {type(model).__name__} does not hold its rows. Pass held-out "
        "rows, or the training rows with cv=5.",
        argument="X",
    )


def refitter_for(
    forecaster: Forecaster,
    refit: Refit,
    X: Table,
    outcome: Outcome,
    inputs: Mapping[str, Array],
    sample_weight: Array | None,
) -> Refitter:
    """The user's `refit`, or else the way that the model's own library offers."""
    adapter, y = forecaster.adapter, outcome.values
    if isinstance(refit, Refitter):
        return refit
    if not (refit is None or callable(refit)):
        raise TypeError(f"refit must be a function of X and y, not {refit!r}.")
    if adapter.is_survival or not outcome.is_exact:
        return _for_censored(forecaster, refit, X, outcome, sample_weight)
    if refit is not None:
        # A formula reads y from X, and any other model would take it for a feature.
        hidden = () if isinstance(adapter, Regression | RAdapter) else forecaster.layout.response
        return FunctionRefitter(refit, frames.drop_columns(X, hidden) if hidden else X, y)
    if isinstance(adapter, Regression):
        return StatsmodelsRefitter(adapter, X, forecaster.transform.forward(y), inputs)
    if isinstance(adapter, RAdapter):
        return RRefitter.of(adapter, X, forecaster.transform.forward(y), inputs)
    if isinstance(adapter, PredictorAdapter) and hasattr(forecaster.model, "get_params"):
        return CloneRefitter.of(forecaster, X, y, inputs, sample_weight)
    raise cannot_refit(f"A {type(forecaster.model).__name__} has no general way to be copied.")


def _for_censored(
    forecaster: Forecaster,
    refit: Callable[[Table, Any], Model] | None,
    X: Table,
    outcome: Outcome,
    sample_weight: Array | None,
) -> Refitter:
    """`refit` gets an `Outcome` as y. Only scikit-survival's models can be cloned."""
    adapter = forecaster.adapter
    takes_columns = isinstance(adapter, PredictorAdapter)
    if refit is not None:
        # lifelines and a formula read the times and the events from X.
        hidden = forecaster.layout.response if takes_columns else ()
        return FunctionRefitter(refit, frames.drop_columns(X, hidden) if hidden else X, outcome)
    has_curves = isinstance(getattr(adapter, "regressor", None), SurvivalCurves)
    if not (has_curves and outcome.is_right_censored and outcome.entry is None):
        raise cannot_refit("A copy would not be told which outcomes are censored.")
    y = np.rec.fromarrays([~outcome.is_censored, outcome.values], names="event,time")
    return replace(CloneRefitter.of(forecaster, X, outcome.values, {}, sample_weight), y=y)
