"""The libraries whose regressors need more than scikit-learn's conventions, by package."""

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.catboost import CatBoost
from quantrecal.adapters.boosters.lightgbm import LightGBM
from quantrecal.adapters.boosters.xgboost import XGBoost
from quantrecal.adapters.libraries.glum import Glum
from quantrecal.adapters.libraries.ngboost import NGBoost
from quantrecal.adapters.libraries.quantile_forest import QuantileForest
from quantrecal.adapters.libraries.skorch import Skorch
from quantrecal.adapters.losses import gives_curves, refuse_survival_model
from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.adapters.survival.scikit_survival import SurvivalCurves

_REGRESSORS: dict[str, type[Regressor]] = {
    "catboost": CatBoost,
    "glum": Glum,
    "lightgbm": LightGBM,
    "ngboost": NGBoost,
    "quantile_forest": QuantileForest,
    "skorch": Skorch,
    "xgboost": XGBoost,
}


def regressor_for(model: Model) -> Regressor:
    if gives_curves(model):
        return SurvivalCurves(model)
    refuse_survival_model(model)
    return regressor_class(model)(model)


def regressor_class(model: Model) -> type[Regressor]:
    """The `Regressor` of the library from which the model's nearest class comes."""
    packages = (cls.__module__.partition(".")[0] for cls in type(model).__mro__)
    return next((_REGRESSORS[package] for package in packages if package in _REGRESSORS), Regressor)
