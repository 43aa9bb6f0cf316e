"""Read a model as the first release did, for the corrections that it saved.

A correction holds only for the forecast that it was learned on. That release knew three libraries
beside scikit-learn, and took any other regressor's plain `predict` for its mean.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.boosters.lightgbm import LightGBM
from quantrecal.adapters.boosters.xgboost import XGBoost
from quantrecal.adapters.by_package import regressor_for
from quantrecal.adapters.libraries.ngboost import NGBoost
from quantrecal.adapters.registry import adapter_for
from quantrecal.adapters.sklearn.predictors import PredictorAdapter
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.corrections.base_form import BaseForm
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table


def version_1_adapter(model: Model, **options: Any) -> Adapter:
    if isinstance(model, dict):
        return adapter_for({p: version_1_adapter(each, **options) for p, each in model.items()})
    if isinstance(model, list | tuple):
        return adapter_for([version_1_adapter(each, **options) for each in model])
    adapter = adapter_for(model, **options)
    return PredictorAdapter(model, _regressor) if type(adapter) is PredictorAdapter else adapter


def unrounded(forecast: Forecast) -> Forecast:
    """Draws that are all whole numbers gave a continuous distribution too."""
    dist = forecast.prediction.own_distribution
    return forecast if dist is None else replace(forecast, base=BaseForm().apply(dist))


def _regressor(model: Model) -> Regressor:
    regressor = regressor_for(model)
    return regressor if isinstance(regressor, LightGBM | XGBoost | NGBoost) else _Plain(model)


class _Plain(Regressor):
    """NGBoost's names for the width and the distribution were then looked for on every model."""

    def columns(self) -> tuple[list[str] | None, int | None]:
        names, width = super().columns()
        # A CatBoost model from a file says that it has no columns, unless it is asked its own way.
        _, own_width = regressor_for(self.model).columns()
        return names, width or getattr(self.model, "n_features", own_width)

    def own_distribution(self) -> Callable[[Table], Distribution] | None:
        return getattr(self.model, "pred_dist", super().own_distribution())
