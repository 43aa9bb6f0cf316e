"""Read what a user gives as `target_transform`, or a model holds as its own."""

from functools import partial, reduce

from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from quantrecal.response.recognition import NAMES, from_functions, from_name
from quantrecal.response.sklearn_transformers import from_power, from_quantiles, from_scaler
from quantrecal.response.transforms import IDENTITY, Transform

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
)


def read_transform(transform: object) -> Transform:
    """The transform for a name, a fitted scikit-learn transformer or `(forward, inverse)`.

    >>> from quantrecal import Normal
    >>> read_transform("log").restore(Normal(mean=0, sd=1))
    <LogNormal(meanlog=0, sdlog=1): 1 rows>
    """
    match transform:
        case None | "passthrough":
            return IDENTITY
        case str() if transform in NAMES:
            return from_name(transform)
        case (forward, inverse) if callable(forward) and callable(inverse):
            return from_functions(forward, inverse)
        case Pipeline(steps=steps):
            return reduce(Transform.then, (read_transform(step) for _, step in steps))
        case preprocessing.FunctionTransformer(func=None, inverse_func=None):
            return IDENTITY
        case preprocessing.FunctionTransformer() if transform.func and transform.inverse_func:
            return from_functions(
                partial(transform.func, **transform.kw_args or {}),
                partial(transform.inverse_func, **transform.inv_kw_args or {}),
            )
        case preprocessing.PowerTransformer():
            return from_power(_fitted(transform))
        case preprocessing.QuantileTransformer():
            return from_quantiles(_fitted(transform))
        case _ if isinstance(transform, _SCALERS):
            return from_scaler(_fitted(transform))
    names = ", ".join(f'"{name}"' for name in NAMES)
    raise ValueError(
        f"The target transform must be {names}, a pair of functions (forward, inverse), or "
        "a fitted scikit-learn scaler, PowerTransformer, QuantileTransformer or "
        f"FunctionTransformer, but it is {transform!r}."
    )


def _fitted(transformer: BaseEstimator) -> BaseEstimator:
    check_is_fitted(transformer)
    if transformer.n_features_in_ != 1:
        raise ValueError(
            f"The target transform must be fitted on y alone, but {transformer!r} was fitted on "
            f"{transformer.n_features_in_} columns."
        )
    return transformer
