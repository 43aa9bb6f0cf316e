"""Which adapter reads which statsmodels fit. A new kind of model needs one line here."""

import numpy as np
from statsmodels.tsa.base.tsa_model import TimeSeriesModel

from quantrecal.adapters.base import Adapter, Model
from quantrecal.adapters.losses import refuse_survival_model
from quantrecal.adapters.statsmodels.beta import BetaAdapter
from quantrecal.adapters.statsmodels.discrete import (
    BinaryAdapter,
    CountAdapter,
    ZeroInflatedAdapter,
)
from quantrecal.adapters.statsmodels.glm import GamAdapter, GLMAdapter, denominators
from quantrecal.adapters.statsmodels.hazards import HazardsAdapter
from quantrecal.adapters.statsmodels.linear import (
    LeastSquaresAdapter,
    QuantileAdapter,
    RobustAdapter,
)
from quantrecal.adapters.statsmodels.mixed import MixedAdapter
from quantrecal.adapters.statsmodels.point import FUNCTION_ADVICE, PointAdapter
from quantrecal.adapters.statsmodels.regression import Regression
from quantrecal.adapters.statsmodels.second_design import UntracedColumnError

#: By the exact name of the model's class, since a subclass may mean something else by the same
#: attributes. Any other model is a `PointAdapter`.
_ADAPTERS: dict[str, type[Regression]] = {
    "OLS": LeastSquaresAdapter,
    "WLS": LeastSquaresAdapter,
    "RLM": RobustAdapter,
    "QuantReg": QuantileAdapter,
    "MixedLM": MixedAdapter,
    "GLM": GLMAdapter,
    "GEE": GLMAdapter,
    "GLMGam": GamAdapter,
    "BetaModel": BetaAdapter,
    "Logit": BinaryAdapter,
    "Probit": BinaryAdapter,
    "Poisson": CountAdapter,
    "NegativeBinomial": CountAdapter,
    "NegativeBinomialP": CountAdapter,
    "ZeroInflatedPoisson": ZeroInflatedAdapter,
    "ZeroInflatedNegativeBinomialP": ZeroInflatedAdapter,
}


def read_statsmodels(model: Model) -> Adapter:
    """The adapter for the results of a statsmodels fit."""
    if type(getattr(model, "model", None)).__name__ == "PHReg":
        return HazardsAdapter(model)
    _check_fit(model)
    kind = _ADAPTERS.get(type(model.model).__name__, PointAdapter)
    # A penalised fit keeps only its coefficients, which are all that a proportion or a rate needs.
    if is_penalised(model) and not (
        issubclass(kind, GLMAdapter) and denominators(model.model) is not None
    ):
        kind = PointAdapter
    try:
        return kind(model)
    except UntracedColumnError:
        if kind is ZeroInflatedAdapter:
            raise
        # Only the spread needs that column.
        return PointAdapter(model)


def is_penalised(fit: Model) -> bool:
    return "Regularized" in type(fit).__name__


def _check_fit(fit: Model) -> None:
    refuse_survival_model(fit)
    refuse_survival_model(getattr(fit, "model", None))
    if not hasattr(fit, "params") and hasattr(fit, "fit"):
        raise TypeError(f"This {type(fit).__name__} is not fitted: pass what its fit() returns.")
    model: Model = getattr(fit, "model", None)
    name = type(model).__name__
    if isinstance(model, TimeSeriesModel):
        raise TypeError(
            f"A {name} fit forecasts later times, not the rows of a table. Put its forecasts of "
            "the calibration period in a column, and pass that column's name as the model: "
            'table["forecast"] = np.asarray(fit.forecast(len(table))), with exog= if it has any, '
            'and recalibrate("forecast", table, y, time=...).'
        )
    if not hasattr(model, "exog") or not hasattr(fit, "params"):
        raise TypeError(f"This {type(fit).__name__} is not a fitted regression. {FUNCTION_ADVICE}")
    if model.endog is None:
        raise ValueError(
            "This fit has lost its weights, offset and training rows to remove_data(). Use the "
            "fit as it was before."
        )
    search = getattr(fit, "results_constrained", fit)
    outcome = getattr(search, "mle_retvals", None) or {}
    converged = outcome.get("converged", getattr(search, "converged", True))
    # The elastic net's tolerance is so tight that good fits seldom meet it. Its refit on the
    # chosen columns reports the same flag.
    is_elastic_net = is_penalised(fit) or getattr(fit, "regularized", False)
    if not (converged or is_elastic_net) or not np.isfinite(np.asarray(fit.params)).all():
        raise ValueError(
            f"This {name} fit did not converge, so its coefficients cannot be trusted. Fit it "
            "again with a larger maxiter, another method or better start_params."
        )
