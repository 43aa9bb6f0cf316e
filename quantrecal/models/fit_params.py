"""Get a caller's fit parameters to the regressor inside any of scikit-learn's wrappers."""

import inspect
from collections.abc import Mapping
from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from quantrecal import frames
from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.frames import Table


def route(wrapper: BaseEstimator, params: Mapping[str, Any], **shared: Table) -> dict[str, Any]:
    """The keywords for the `fit` of `wrapper.estimator`.

    `shared` holds `sample_weight` and `groups`, which the wrapper itself uses too. With metadata
    routing on, the estimator gets what it has requested. Otherwise it gets all of `params`, and
    those of `shared` that it can take.
    """
    shared = {name: values for name, values in shared.items() if values is not None}
    if get_config()["enable_metadata_routing"]:
        return dict(process_routing(wrapper, "fit", **shared, **params).estimator.fit)
    keywords = {name: _keyword(wrapper.estimator, name) for name in shared}
    return {keyword: shared[name] for name, keyword in keywords.items() if keyword} | dict(params)


def weight_params(estimator: Model, weights: Array | None) -> dict[str, Array]:
    """The keyword that takes `weights` to the regressor inside, if it can take them."""
    if weights is None:
        return {}
    if get_config()["enable_metadata_routing"]:
        names = get_routing_for_object(estimator).consumes("fit", ["sample_weight"])
        return dict.fromkeys(names, weights)
    keyword = _keyword(estimator, "sample_weight")
    return {keyword: weights} if keyword else {}


def for_rows(params: Mapping[str, Any], rows: Array, count: int) -> dict[str, Any]:
    """`params` for some of `count` rows. One with a value a row is cut, and others are whole."""
    return {
        name: frames.take_rows(value, rows) if _is_per_row(name, value, count) else value
        for name, value in params.items()
    }


def _is_per_row(name: str, value: object, count: int) -> bool:
    # A validation set, such as X_val, may have as many rows by chance.
    if name.endswith("_val"):
        return False
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[:1] == (count,)


def _keyword(estimator: Model, name: str) -> str | None:
    """The keyword of `fit` that takes `name` to where it is used, while routing is off."""
    match estimator:
        case Pipeline(steps=[*_, (step, last)]):
            inner = _keyword(last, name)
            return inner and f"{step}__{inner}"
        case TransformedTargetRegressor(regressor=regressor):
            return _keyword(LinearRegression() if regressor is None else regressor, name)
        case VotingRegressor() | StackingRegressor() if name == "sample_weight":
            return _keyword_of_members(estimator, name)
        case BaseEstimator(estimator=inner, cv=splitter, refit=_):  # Any kind of search.
            if name == "groups":
                return name if get_routing_for_object(splitter).consumes("split", [name]) else None
            return _keyword(inner, name)
        case BaseEstimator(estimator=inner) if _passes_on(estimator, name):
            return _keyword(inner, name)
    return name if name == "sample_weight" and has_fit_parameter(estimator, name) else None


def _passes_on(wrapper: BaseEstimator, name: str) -> bool:
    """Whether `fit` takes `name` only among the keywords for its inner estimator, as RFE's does."""
    parameters = inspect.signature(wrapper.fit).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return takes_any and name not in parameters


def _keyword_of_members(ensemble: VotingRegressor | StackingRegressor, name: str) -> str | None:
    """An ensemble hands every member the same keyword."""
    keywords = {_keyword(member, name) for _, member in ensemble.estimators if member != "drop"}
    if keywords not in ({name}, {None}):
        raise ValueError(
            f"{name} can reach only some members of this {type(ensemble).__name__}. Call "
            "sklearn.set_config(enable_metadata_routing=True), and say which of them take it with "
            f"set_fit_request({name}=...)."
        )
    return keywords.pop()
