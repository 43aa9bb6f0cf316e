"""The losses under which a model's prediction is a forecast of y. Any other is refused.

A ranker predicts scores, a Cox loss risks, and a custom loss whatever its author chose. Read as
means, they would give wrong forecasts in silence.
"""

import inspect
from typing import NamedTuple

from quantrecal.adapters.base import Model


class Loss(NamedTuple):
    """What a loss says about the model's prediction. The default is a centre on y's own scale."""

    #: The name of the scale on which the model adds its terms, unless that is y's own.
    link: str | None = None
    #: The power of the Tweedie deviance that the loss is: 1 for Poisson's, 2 for Gamma's.
    power: float | None = None
    #: The probabilities whose quantiles the model predicts.
    levels: tuple[float, ...] = ()
    #: Whether the loss is the absolute error, whose prediction is the median.
    is_absolute: bool = False
    #: For a time to an event, the law of the errors of its logarithm, and their scale.
    errors: str | None = None
    scale: float = 1.0


CENTRE = Loss()
MEDIAN = Loss(is_absolute=True)
POISSON = Loss("log", power=1.0)
GAMMA = Loss("log", power=2.0)
PROPORTION = Loss("logit")
#: A library's adapter adds a Tweedie's power or a quantile's level to these, from the model.
TWEEDIE = Loss("log")
QUANTILE = Loss()
FAILURE_TIME = Loss("log", errors="normal")

READABLE: dict[str, dict[str, Loss]] = {
    "lightgbm": {
        **dict.fromkeys(["regression", "huber", "fair"], CENTRE),
        **dict.fromkeys(["regression_l1", "mape"], MEDIAN),
        "quantile": QUANTILE,
        "poisson": POISSON,
        "gamma": GAMMA,
        "tweedie": TWEEDIE,
        "cross_entropy": PROPORTION,
    },
    "xgboost": {
        **dict.fromkeys(["reg:squarederror", "reg:linear", "reg:squaredlogerror"], CENTRE),
        **dict.fromkeys(["reg:pseudohubererror", "reg:expectileerror"], CENTRE),
        "reg:absoluteerror": MEDIAN,
        "reg:quantileerror": QUANTILE,
        "count:poisson": POISSON,
        "reg:gamma": GAMMA,
        "reg:tweedie": TWEEDIE,
        "survival:aft": FAILURE_TIME,
        **dict.fromkeys(["reg:logistic", "binary:logistic"], PROPORTION),
    },
    "catboost": {
        **dict.fromkeys(["RMSE", "RMSPE", "Huber", "LogCosh", "Lq", "Expectile"], CENTRE),
        **dict.fromkeys(["RMSEWithUncertainty", "MultiRMSE", "MultiRMSEWithMissingValues"], CENTRE),
        **dict.fromkeys(["MAE", "MAPE"], MEDIAN),
        **dict.fromkeys(["Quantile", "MultiQuantile"], QUANTILE),
        "LogLinQuantile": Loss("log"),
        "Poisson": POISSON,
        "Tweedie": TWEEDIE,
        "SurvivalAft": FAILURE_TIME,
    },
    "skorch": {
        **dict.fromkeys(["MSELoss", "HuberLoss", "SmoothL1Loss"], CENTRE),
        "L1Loss": MEDIAN,
        "PoissonNLLLoss": POISSON,
    },
}

#: These get other advice than the rest, since no function of their prediction is safe.
_SURVIVAL_LOSSES = ("survival:cox", "Cox")
_SURVIVAL_CLASSES = (
    "sksurv.",
    "pycox.",
    "statsmodels.duration.",
    "ngboost.api.NGBSurvival",
)


def read_loss(library: str, name: str, model: Model) -> Loss:
    """The library's loss of that name, on which `model` was trained."""
    kind = type(model).__name__
    if name in _SURVIVAL_LOSSES:
        raise survival_error(f"{kind}, trained on the loss {name!r},")
    if name not in READABLE[library]:
        raise TypeError(
            f"model must be a regressor that forecasts y, but this {kind} was trained on the loss "
            f"{name!r}, which is not known to give one. That of a classifier or a ranker does not. "
            "Train on a regression loss, or pass a function of X that turns the model's output "
            "into a prediction of y, such as lambda X: np.exp(model.predict(X)) for a log link."
        )
    return READABLE[library][name]


def gives_curves(model: Model) -> bool:
    """Whether the model gives survival curves as scikit-survival's do."""
    method = getattr(model, "predict_survival_function", None)
    return method is not None and "return_array" in inspect.signature(method).parameters


def refuse_survival_model(model: Model) -> None:
    classes = (f"{cls.__module__}.{cls.__name__}" for cls in type(model).__mro__)
    is_listed = any(name.startswith(_SURVIVAL_CLASSES) for name in classes)
    if is_listed or hasattr(model, "predict_survival_function"):
        raise survival_error(type(model).__name__)


def survival_error(description: str) -> TypeError:
    return TypeError(
        f"This {description} is a survival model of a kind that is not supported. Risk scores, "
        "competing risks and covariates that vary in time are not. Use a Cox or accelerated "
        "failure time regression that gives survival curves, and pass the events as event."
    )
