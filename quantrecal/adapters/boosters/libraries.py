"""What is particular to LightGBM and XGBoost, as scikit-learn wrappers and as native boosters."""

import json
import re
from typing import Any

import pandas as pd


def library(model: Any) -> str | None:
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next(iter(packages & {"lightgbm", "xgboost"}), None)


def columns(model: Any) -> tuple[list[str] | None, int]:
    """The names of the booster's columns, if it was given any, and their number."""
    booster = _booster(model)
    if library(model) == "xgboost":
        return booster.feature_names, booster.num_features()
    names = booster.feature_name()
    return None if names == [f"Column_{j}" for j in range(len(names))] else names, len(names)


def classifies(model: Any) -> bool:
    return _objective(model)[0].startswith(("binary", "multi"))


def quantile_levels(model: Any) -> list[float]:
    return _objective(model)[1]


def as_input(model: Any, table: Any) -> Any:
    """`table` as the model's `predict` takes it."""
    if library(model) == "xgboost" and _booster(model) is model:
        from xgboost import DMatrix

        return DMatrix(table, enable_categorical=True)
    if library(model) == "lightgbm" and isinstance(table, pd.DataFrame):
        kinds = {name: kind for name, own in table.dtypes.items() if (kind := _readable(own))}
        return table.astype(kinds) if kinds else table
    return table


def _readable(kind: Any) -> str | None:
    """What a column of this type must become for LightGBM, which refuses text and Arrow."""
    if pd.api.types.is_string_dtype(kind):
        # It matches categories to its own by their labels.
        return "category"
    return "float64" if isinstance(kind, pd.ArrowDtype) and kind.kind in "biuf" else None


def _booster(model: Any) -> Any:
    if hasattr(model, "get_booster"):
        return model.get_booster()
    return model.booster_ if hasattr(model, "fit") else model


def _objective(model: Any) -> tuple[str, list[float]]:
    """The objective's name and, for the pinball loss, its probabilities."""
    if library(model) == "lightgbm":
        params = _booster(model).params
        name = str(params.get("objective"))
        return name, [float(params.get("alpha", 0.9))] if name == "quantile" else []
    if library(model) == "xgboost":
        objective = json.loads(_booster(model).save_config())["learner"]["objective"]
        levels = objective.get("quantile_loss_param", {}).get("quantile_alpha", "")
        # XGBoost keeps them in single precision.
        return objective["name"], [round(float(p), 7) for p in re.findall(r"[\d.eE-]+", levels)]
    return "", []
