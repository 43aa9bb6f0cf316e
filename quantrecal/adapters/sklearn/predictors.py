"""Regressors with `predict`, and the wrappers around them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from quantrecal import frames
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.adapters.boosters.by_package import booster_for
from quantrecal.adapters.plain import plain_forecast
from quantrecal.adapters.sklearn.columns import FittedColumns
from quantrecal.adapters.sklearn.training_rows import has_memorised
from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.distributions.foreign.convert import as_distribution
from quantrecal.frames import Table
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import as_prediction
from quantrecal.response.target_transform import read_transform
from quantrecal.response.transforms import IDENTITY, Transform

#: A kernel method's matrix of rows by training rows is made for this many rows at a time.
_KERNEL_ROWS = 1024
#: A Gaussian process rounds its sd to zero at a training point. It gets this share of the mean.
_LEAST_SD = 1e-8


class PredictorAdapter(Adapter):
    """A regressor, found inside any pipelines, searches and transformed targets.

    Calling the inner regressor directly is what reaches its `return_std`, its own scale of y,
    and its training rows.
    """

    row_inputs = ("trials",)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        #: The transformers that X passes through on its way to `regressor`.
        self.steps: list[TransformerMixin] = []
        self.transform: Transform = IDENTITY
        self.regressor = self._unwrap(model)
        self.booster = booster_for(self.regressor)
        _check_regressor(self.regressor, self.booster)
        self.columns = FittedColumns([*self.steps, self.regressor][0])
        self.by_position = self.columns.by_position
        self.is_opaque = self.columns.width is None
        self.levels = _quantile_levels(self.regressor, self.booster)
        self.quantile = self.levels[0] if len(self.levels) == 1 else None
        self.loss_power = _loss_power(self.regressor, self.booster)
        parameters = inspect.signature(self.regressor.predict).parameters
        self.has_std = "return_std" in parameters

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        table, covariates = self.columns.match(X)
        prediction = as_prediction(self._predict(table)).transformed(self.transform)
        return plain_forecast(prediction, covariates, inputs)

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

        if isinstance(self.regressor, VotingRegressor | StackingRegressor):
            table = inputs()
            return any(each._has_seen(table, target) for each in _members(self.regressor))
        return has_memorised(self.regressor, inputs, target, predict)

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
        return table if self.booster is None else self.booster.as_input(table)

    def _predict(self, table: Table) -> Distribution | PointPrediction:
        # NGBoost has `pred_dist`, and RecalibratedRegressor has `predict_dist`.
        own = getattr(self.regressor, "pred_dist", getattr(self.regressor, "predict_dist", None))
        if frames.count_rows(table) == 0:
            spread = own or self.has_std or len(self.levels) > 1
            return Normal(mean=[], sd=[]) if spread else PointPrediction(np.empty(0))
        if own:
            return as_distribution(own(self._prepare(table)))
        outputs = self._outputs_in_blocks(table)
        if self.has_std:
            mean, sd = outputs.T
            least = _LEAST_SD * (abs(mean) + _LEAST_SD)
            return Normal(mean=mean, sd=np.where(sd == 0, least, sd))
        if len(self.levels) > 1:
            order = np.argsort(self.levels)
            return QuantileGrid(np.sort(self.levels), outputs[:, order])
        return PointPrediction(outputs, loss_power=self.loss_power)

    def _outputs_in_blocks(self, table: Table) -> Array:
        """Kernel methods compare every row with every training row, so they get a few at a time."""
        if not any(hasattr(self.regressor, name) for name in ("X_train_", "X_fit_")):
            return self._outputs(table)
        blocks = slices(frames.count_rows(table), _KERNEL_ROWS)
        return np.concatenate([self._outputs(frames.take_rows(table, rows)) for rows in blocks])

    def _outputs(self, table: Table) -> Array:
        """One column of means, two with `return_std`, or one for each quantile."""
        rows, table = frames.count_rows(table), self._prepare(table)
        if self.has_std:
            outputs = np.column_stack(self.regressor.predict(table, return_std=True))
        else:
            predicted = (self.booster or self.regressor).predict(table)
            outputs = np.reshape(np.asarray(predicted), (rows, -1))
        if outputs.shape[1] != (2 if self.has_std else max(1, len(self.levels))):
            raise ValueError(
                f"model must predict one response, but this {type(self.regressor).__name__} "
                "predicts several. Recalibrate each on its own: lambda X: model.predict(X)[:, 0]."
            )
        return outputs


def _members(ensemble: VotingRegressor | StackingRegressor) -> Iterator[PredictorAdapter]:
    for member in ensemble.estimators_:
        # The ensemble is usable even if a member is not, as with a target transform of its own.
        with suppress(ValueError):
            yield PredictorAdapter(member)


def _predicts_as(model: Model, wrapper: type) -> bool:
    """Whether the model has the wrapper's `predict`. A subclass with its own may do anything."""
    own = inspect.getattr_static(type(model), "predict", None)
    return own is inspect.getattr_static(wrapper, "predict")


def _check_regressor(model: Model, booster: Booster | None) -> None:
    kind = get_tags(model).estimator_type if isinstance(model, BaseEstimator) else None
    if hasattr(model, "predict_proba") or (booster is not None and booster.classifies()):
        kind = "classifier"
    if kind not in (None, "regressor"):
        raise TypeError(f"model must be a regressor, but {type(model).__name__} is a {kind}.")
    # Unfitted, a Gaussian process would predict from its prior, and NGBoost would fail obscurely.
    is_prior = isinstance(model, GaussianProcessRegressor) and not hasattr(model, "X_train_")
    if is_prior or getattr(model, "base_models", None) == []:
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit first.")


def _quantile_levels(model: Model, booster: Booster | None) -> list[float]:
    """The probabilities whose quantiles the model was trained to predict, if any."""
    params = model.get_params(deep=False) if isinstance(model, BaseEstimator) else {}
    if params.get("loss", "quantile") == "quantile" and params.get("quantile") is not None:
        return [params["quantile"]]
    if params.get("loss") == "quantile":
        return [params["alpha"]]
    return [] if booster is None else booster.quantile_levels()


def _loss_power(model: Model, booster: Booster | None) -> float | None:
    """The power of the Tweedie deviance on which the model was trained, if it was."""
    if booster is not None:
        return booster.loss_power()
    if isinstance(model, TweedieRegressor):
        return float(model.power)
    # Trees and forests call their loss a criterion.
    loss = getattr(model, "loss", getattr(model, "criterion", None))
    if isinstance(model, PoissonRegressor) or loss == "poisson":
        return 1.0
    return 2.0 if isinstance(model, GammaRegressor) or loss == "gamma" else None
