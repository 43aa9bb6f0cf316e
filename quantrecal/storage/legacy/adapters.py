"""Read a model as the release that saved its correction did.

A correction holds only for the forecast that it was learned on, even where that was a misreading.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.boosters.catboost import CatBoost
from quantrecal.adapters.boosters.lightgbm import LightGBM
from quantrecal.adapters.boosters.xgboost import XGBoost
from quantrecal.adapters.by_package import regressor_class
from quantrecal.adapters.fallback import read_predictor
from quantrecal.adapters.libraries.ngboost import NGBoost
from quantrecal.adapters.libraries.skorch import Skorch
from quantrecal.adapters.losses import CENTRE
from quantrecal.adapters.registry import adapter_for, registered_reader
from quantrecal.adapters.sklearn.predictors import PredictorAdapter
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.corrections.base_form import BaseForm
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.models.forecaster import Conventions


class Format2(Conventions):
    """Version 0.2.0 took the plain `predict` for the mean, whatever loss it did not know."""

    version = 2

    def adapter(self, model: Model, **options: Any) -> Adapter:
        if isinstance(model, dict):
            return adapter_for({p: self.adapter(each, **options) for p, each in model.items()})
        if isinstance(model, list | tuple):
            return adapter_for([self.adapter(each, **options) for each in model])
        if isinstance(model, Adapter):
            return model
        read = registered_reader(model)
        if (
            read is read_predictor
            and hasattr(model, "predict")
            and not hasattr(model, "predict_dist")
        ):
            return PredictorAdapter(model, self.regressor)
        # The readers are known by name, so that no framework is imported without need.
        match getattr(read, "__name__", None):
            case "read_statsmodels":
                from quantrecal.storage.legacy.statsmodels import read_statsmodels

                return read_statsmodels(model)
            case "RAdapter":
                return adapter_for(model, as_released=True, **options)
        return adapter_for(model, **options)

    def regressor(self, model: Model) -> Regressor:
        regressor = regressor_class(model)(model)
        if not regressor.is_fitted():
            return regressor
        if isinstance(regressor, CatBoost):
            is_sum = "params" not in model.get_metadata()
            if is_sum or regressor.declared_losses[0]["type"] == "LogLinQuantile":
                regressor.declared_losses = []
        try:
            loss = regressor.loss
        except TypeError:
            loss = CENTRE
        regressor.loss = CENTRE if isinstance(regressor, Skorch) or loss.errors else loss
        return regressor


class Format1(Format2):
    """Version 0.1.0 knew three libraries beside scikit-learn."""

    version = 1

    def regressor(self, model: Model) -> Regressor:
        is_known = regressor_class(model) in (LightGBM, XGBoost, NGBoost)
        return super().regressor(model) if is_known else _UnknownRegressor(model)

    def forecast(self, own: Forecast) -> Forecast:
        """Draws that are all whole numbers gave a continuous distribution too."""
        dist = own.prediction.own_distribution
        return own if dist is None else replace(own, base=BaseForm().apply(dist))


class _UnknownRegressor(Regressor):
    """NGBoost's names for the width and the distribution were then looked for on every model."""

    def columns(self) -> tuple[list[str] | None, int | None]:
        names, width = super().columns()
        # A CatBoost model from a file says that it has no columns, unless it is asked its own way.
        _, own_width = regressor_class(self.model)(self.model).columns()
        return names, width or getattr(self.model, "n_features", own_width)

    def own_distribution(self) -> Callable[[Table], Distribution] | None:
        return getattr(self.model, "pred_dist", super().own_distribution())
