"""The boosting libraries, by the name of their package."""

from quantrecal.adapters.base import Model
from quantrecal.adapters.boosters.base import Booster
from quantrecal.adapters.boosters.catboost import CatBoost
from quantrecal.adapters.boosters.lightgbm import LightGBM
from quantrecal.adapters.boosters.xgboost import XGBoost

_BOOSTERS: dict[str, type[Booster]] = {
    "catboost": CatBoost,
    "lightgbm": LightGBM,
    "xgboost": XGBoost,
}


def booster_for(model: Model) -> Booster | None:
    """The model as a `Booster`, if one of its classes comes from such a library."""
    for cls in type(model).__mro__:
        package = cls.__module__.partition(".")[0]
        if package in _BOOSTERS:
            return _BOOSTERS[package](model)
    return None
