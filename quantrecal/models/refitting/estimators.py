"""Refit by the user's own function, or by cloning an estimator as scikit-learn does."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.registry import adapter_for
from quantrecal.adapters.sklearn.predictors import PredictorAdapter
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.fit_params import for_rows, weight_params
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.refitting.base import Refitter, cannot_refit

#: With fewer, a penalised fit is a flexible model, whose forecast of a row follows its own y.
_ROWS_PER_COEFFICIENT = 4


@dataclass
class FunctionRefitter(Refitter):
    """Calls the user's `refit`, one fold after another, since it need not be safe in threads."""

    refit: Callable[[Table, Any], Model]
    X: Table
    y: Any

    # The user vouches for the function, and a network differs with its seed.
    tolerance = 0.5
    likely_causes = "It may have been trained on other rows, or on another scale of y."

    def fit(self, rows: Array) -> Model:
        return self.refit(frames.take_rows(self.X, rows), self.y[rows])


@dataclass
class CloneRefitter(Refitter):
    """Fits clones of `estimator`, with the keywords `params` cut to each fold's rows."""

    #: The fitted model.
    estimator: Model
    X: Table
    y: Any
    params: Mapping[str, Any]
    is_parallel: bool = True
    is_trusted: bool = False

    likely_causes = (
        "X and y may not be its training rows, or it was trained with more than a copy keeps, "
        "such as an eval_set, a margin, or weights that are not given as sample_weight."
    )

    @classmethod
    def of(
        cls,
        forecaster: Forecaster,
        X: Table,
        y: Array,
        inputs: Mapping[str, Array],
        weights: Array | None,
    ) -> Self:
        """Clones get the columns that the model reads, and y on the scale that it predicts."""
        adapter, estimator = forecaster.adapter, forecaster.adapter.model
        assert isinstance(adapter, PredictorAdapter)
        parts = estimator.get_params().values()
        if any(isinstance(each, FrozenEstimator) and hasattr(each, "predict") for each in parts):
            raise cannot_refit("It has a frozen member, which may have seen the rows left out.")
        params = {}
        if "offset" in inputs and has_fit_parameter(estimator, "offset"):
            params["offset"] = inputs["offset"]
        elif "offset" in inputs or forecaster.reading.trained_with_margin:
            raise cannot_refit("A copy would lack its offset or margin.")
        # A model of rates or proportions is fitted with their denominators as weights.
        for name in inputs.keys() & {"exposure", "trials"}:
            y = y / inputs[name]
            weights = inputs[name] if weights is None else weights * inputs[name]
        params |= weight_params(estimator, weights)
        table, _ = adapter.columns.match(forecaster.arrange(X))
        if _reads_y_from_table(estimator):
            table = X
        target = forecaster.transform.forward(y)
        return cls(estimator, table, target, params, _uses_one_core(adapter))

    def __post_init__(self) -> None:
        adapter = adapter_for(self.estimator)
        if isinstance(adapter, PredictorAdapter):
            self.is_parametric = _is_linear(adapter, len(self.y))
            inner = adapter.regressor.model
            penalty = getattr(inner, "alpha_", getattr(inner, "alpha", None))
            self.is_penalised = self.is_parametric and bool(np.any(penalty))

    def fit(self, rows: Array) -> Model:
        estimator = _unfitted(self.estimator)
        # An open seed would draw from NumPy's global stream, in an order that threads do not keep.
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and not isinstance(value, Integral):
                estimator.set_params(**{name: zlib.crc32(rows.tobytes()) // 2})
        params = for_rows(self.params, rows, len(self.y))
        y = None if _reads_y_from_table(self.estimator) else self.y[rows]
        estimator.fit(frames.take_rows(self.X, rows), y, **params)
        return estimator


def _unfitted(estimator: Model) -> Model:
    """scikit-learn cannot clone a CatBoost model with categories, which `fit` may have named."""
    if hasattr(estimator, "get_cat_feature_indices"):
        categories = {"cat_features": estimator.get_cat_feature_indices()}
        return type(estimator)(**estimator.get_params() | categories)
    return clone(estimator)


def _reads_y_from_table(estimator: Model) -> bool:
    """As glum does, under a formula with a left side."""
    return getattr(estimator, "y_model_spec_", None) is not None


def _is_linear(adapter: PredictorAdapter, rows: int) -> bool:
    """Whether the model has few coefficients, after steps that never read y."""
    steps = [step for step in adapter.steps if isinstance(step, BaseEstimator)]
    inner = [value for step in steps for value in step.get_params().values()]
    steps += [value for value in inner if isinstance(value, BaseEstimator)]
    if any(get_tags(step).target_tags.required for step in steps):
        return False
    coefficients = getattr(adapter.regressor.model, "coef_", None)
    return coefficients is not None and _ROWS_PER_COEFFICIENT * np.size(coefficients) <= rows


def _uses_one_core(adapter: PredictorAdapter) -> bool:
    """Boosters and other libraries' models fill the cores by themselves."""
    regressor = adapter.regressor
    return regressor.is_sklearn and not isinstance(regressor.model, HistGradientBoostingRegressor)
