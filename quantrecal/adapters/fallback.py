"""Models that no library claims, which are known by the methods that they have."""

from quantrecal.adapters.base import Adapter, Model
from quantrecal.adapters.functions import OTHER_ROUTE, FunctionAdapter
from quantrecal.adapters.losses import refuse_survival_model
from quantrecal.adapters.sklearn.predictors import PredictorAdapter


def read_predictor(model: Model) -> Adapter:
    """The adapter for anything that no framework claims."""
    if isinstance(model, type):
        raise TypeError(f"model must be a fitted model, but it is the class {model.__name__}.")
    if hasattr(model, "predict_dist"):
        refuse_survival_model(model)
        return FunctionAdapter(model.predict_dist)
    if hasattr(model, "predict"):
        return PredictorAdapter(model)
    refuse_survival_model(model)
    if callable(model):
        return FunctionAdapter(model)
    raise TypeError(
        f"model must have a predict method, but this {type(model).__name__} has none. "
        + OTHER_ROUTE
    )
