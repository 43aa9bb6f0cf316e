"""Regressors with `predict`, and the wrappers around them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from quantrecal import frames
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.by_package import regressor_for
from quantrecal.adapters.features import forecast_with_features
from quantrecal.adapters.sklearn.columns import FittedColumns
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.frames import Table
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import as_prediction
from quantrecal.response.target_transform import read_transform
from quantrecal.response.transforms import IDENTITY, Transform

#: A kernel method's matrix of rows by training rows is made for this many rows at a time.
_KERNEL_ROWS = 1024


class PredictorAdapter(Adapter):
    """A regressor, found inside any pipelines, searches and transformed targets.

    Calling the inner regressor directly is what reaches its `return_std`, its own scale of y,
    and its training rows.
    """

    row_inputs = ("trials",)

    def __init__(self, model: Model, read: Callable[[Model], Regressor] = regressor_for) -> None:
        super().__init__(model)
        #: The transformers that X passes through on its way to `regressor`.
        self.steps: list[TransformerMixin] = []
        self.transform: Transform = IDENTITY
        self.regressor = read(self._unwrap(model))
        self.regressor.check()
        self.transform = self.transform.then(self.regressor.response_transform())
        first = Regressor(self.steps[0]) if self.steps else self.regressor
        self.columns = FittedColumns(first)
        self.coded_columns = first.coded_columns()
        self.by_position = self.columns.by_position
        self.is_opaque = self.columns.width is None and not self.by_position
        self.is_survival = self.regressor.is_survival or bool(self.regressor.loss.errors)
        levels = self.regressor.loss.levels
        self.quantile = levels[0] if len(levels) == 1 else None
        self.link = self.regressor.link() if self.transform == IDENTITY else None

    def as_point(self) -> Self:
        return self._with(self.regressor.as_point())

    def without_base_score(self) -> Self | None:
        regressor = self.regressor.without_base_score()
        return None if regressor is None else self._with(regressor)

    def _with(self, regressor: Regressor) -> Self:
        adapter = copy(self)
        adapter.regressor = regressor
        return adapter

    def suggests_margin(self) -> bool:
        return self.regressor.suggests_margin()

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        table, covariates = self.columns.match(X)
        try:
            base = self._predict(table)
        except Exception:  # A foreign model can fail in any way.
            other = self.columns.second_choice(X, table, covariates)
            if other is None:
                raise
            base = self._predict(other)
        prediction = as_prediction(base).transformed(self.transform)
        return forecast_with_features(prediction, covariates, inputs)

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        base = forecast.base
        return self._has_seen(X, y, base.mean if isinstance(base, PointPrediction) else None)

    def _has_seen(self, X: Table, y: Array, outputs: Array | None = None) -> bool:
        """`outputs` are the inner regressor's, which saves predicting them again."""
        with np.errstate(all="ignore"):
            target = self.transform.forward(y)

        @cache
        def inputs() -> Table:
            return self._prepare(self.columns.match(X)[0])

        @cache
        def predict() -> Array:
            return self._outputs(self.columns.match(X)[0])[:, 0] if outputs is None else outputs

        if isinstance(self.regressor.model, VotingRegressor | StackingRegressor):
            table = inputs()
            return any(each._has_seen(table, target) for each in _members(self.regressor.model))
        return self.regressor.was_trained_on(inputs, target, predict)

    def _unwrap(self, model: Model) -> Model:
        """The innermost regressor. The steps and transforms on the way to it are noted."""
        if isinstance(model, FrozenEstimator):
            return self._unwrap(model.estimator)
        if _predicts_as(model, Pipeline):
            *steps, last = (step for _, step in model.steps)
            self.steps += [step for step in steps if step not in (None, "passthrough")]
            return self._unwrap(last)
        # Every kind of search shares the grid search's `predict`.
        if _predicts_as(model, GridSearchCV):
            check_is_fitted(model)
            return self._unwrap(model.best_estimator_)
        if _predicts_as(model, TransformedTargetRegressor):
            check_is_fitted(model)
            self.transform = self.transform.then(read_transform(model.transformer_))
            return self._unwrap(model.regressor_)
        return model

    def _prepare(self, table: Table) -> Table:
        for step in self.steps:
            table = step.transform(table)
        return self.regressor.as_input(table)

    def _predict(self, table: Table) -> Distribution | PointPrediction:
        own = self.regressor.own_distribution()
        if frames.count_rows(table) == 0:
            has_spread = own or self.regressor.has_spread
            return Normal(mean=[], sd=[]) if has_spread else PointPrediction(np.empty(0))
        if own:
            return as_distribution(own(self._prepare(table)))
        return self.regressor.forecast(self._outputs_in_blocks(table))

    def _outputs_in_blocks(self, table: Table) -> Array:
        """Kernel methods compare every row with every training row, so they get a few at a time."""
        if not any(hasattr(self.regressor.model, name) for name in ("X_train_", "X_fit_")):
            return self._outputs(table)
        blocks = slices(frames.count_rows(table), _KERNEL_ROWS)
        return np.concatenate([self._outputs(frames.take_rows(table, rows)) for rows in blocks])

    def _outputs(self, table: Table) -> Array:
        """The regressor's prediction, with one row for each of the table's."""
        predicted = self.regressor.predict(self._prepare(table))
        return np.reshape(np.asarray(predicted), (frames.count_rows(table), -1))


def _members(ensemble: VotingRegressor | StackingRegressor) -> Iterator[PredictorAdapter]:
    for member in ensemble.estimators_:
        # The ensemble is usable even if a member is not, as with a target transform of its own.
        with suppress(TypeError, ValueError):
            yield PredictorAdapter(member)


def _predicts_as(model: Model, wrapper: type) -> bool:
    """Whether the model has the wrapper's `predict`. A subclass with its own may do anything."""
    own = inspect.getattr_static(type(model), "predict", None)
    return own is inspect.getattr_static(wrapper, "predict")
