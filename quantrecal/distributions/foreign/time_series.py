"""The forecasts of statsmodels' time series models as `Distribution`s."""

from typing import Any

import numpy as np

from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.distributions.foreign.convert import as_distribution

#: The usual intervals' tails, as far out as the default 1,000 simulations can show.
_TAILS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.35, 0.45])


def from_statsmodels(forecast: Any) -> Distribution:
    """What `get_forecast` or `get_prediction` returns, with one row for each time."""
    kind = type(forecast)
    # A regression's prediction has the same attributes, but its variance is only the mean's.
    if not (kind.__module__.startswith("statsmodels.tsa.") and hasattr(forecast, "var_pred_mean")):
        raise TypeError(
            "From statsmodels, dist must be what a time series model's get_forecast or "
            f"get_prediction returns, but it is {kind.__module__}.{kind.__name__}. For a "
            "regression, use predict_dist(results, X)."
        )
    if getattr(forecast, "method", None) == "simulated":
        return _from_intervals(forecast)
    mean = np.asarray(forecast.predicted_mean)
    if mean.ndim > 1:
        raise ValueError(
            f"dist must be the forecast of one series, but it has {mean.shape[1]}. Pass "
            "Normal(mean=, sd=) with one column of its predicted_mean and se_mean."
        )
    sd = np.sqrt(np.asarray(forecast.var_pred_mean))
    if hasattr(forecast, "dist"):
        return as_distribution(forecast.dist(*forecast.dist_args, loc=mean, scale=sd))
    return Normal(mean=mean, sd=sd)


def _from_intervals(forecast: Any) -> QuantileGrid:
    """ETS with a multiplicative part has no closed form, and simulates its intervals.

    The simulations themselves cannot be read: statsmodels 0.15 fails as it labels them.
    """
    lower, upper = np.transpose([np.asarray(forecast.pred_int(2 * tail)) for tail in _TAILS])
    return QuantileGrid(
        probs=np.concatenate([_TAILS, 1 - _TAILS[::-1]]), values=np.hstack([lower, upper[:, ::-1]])
    )
