"""The libraries whose regressors need more than scikit-learn's conventions, by package."""

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.catboost import CatBoost
from quantrecal.adapters.boosters.lightgbm import LightGBM
from quantrecal.adapters.boosters.xgboost import XGBoost
from quantrecal.adapters.libraries.glum import Glum
from quantrecal.adapters.libraries.ngboost import NGBoost
from quantrecal.adapters.libraries.quantile_forest import QuantileForest
from quantrecal.adapters.libraries.skorch import Skorch
from quantrecal.adapters.sklearn.regressor import Regressor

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
    """The model as a `Regressor` of the library from which its nearest class comes."""
    packages = (cls.__module__.partition(".")[0] for cls in type(model).__mro__)
    kind = next((_REGRESSORS[package] for package in packages if package in _REGRESSORS), Regressor)
    return kind(model)
