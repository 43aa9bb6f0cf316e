"""Refit a statsmodels model on some rows of its own design matrix.

The columns stay those of the whole fit, so every fold knows all the levels and the same knots.
"""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any

import numpy as np
from scipy import linalg

from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.regression import NEUTRAL, Regression
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.refitting.base import Refitter, cannot_refit, pair_rows, span, undetermined
from quantrecal.models.refitting.statsmodels_rows import (
    case_weights,
    training_outcomes,
)

_MOST_ITERATIONS = 500


class StatsmodelsRefitter(Refitter):
    """X and y must be the fit's own rows, in any order."""

    tolerance = 1e-3
    is_always_tested = True
    is_parallel = True
    is_parametric = True
    likely_causes = (
        "Its data may have changed since, or it was fitted with constraints, a penalty or other "
        "options that it does not record."
    )

    def __init__(self, adapter: Regression, X: Table, y: Array, inputs: Mapping[str, Array]):
        if "Regularized" in type(adapter.model).__name__:
            raise cannot_refit("A regularised fit does not record its penalty.")
        self.adapter = adapter
        self.counts_cases = case_weights(adapter) is not None
        #: For each row of X, its position among the fit's rows.
        self.places = _places(adapter, X, y, inputs)
        self.basis: Array = span(adapter.model.model.exog[self.places])

    def fit(self, rows: Array) -> Regression:
        """One further row for each level that `rows` lack keeps the design of full rank.

        Such a row has a leverage of 1, so it changes no other row's forecast.
        """
        loadings = undetermined(self.basis, rows)
        if lacking := loadings.shape[1]:
            _, pivots = linalg.qr(loadings.T, mode="r", pivoting=True)
            rows = np.append(rows, pivots[:lacking])
        fit = self.adapter.model
        model = _model_on(fit.model, np.sort(self.places[rows]))
        for options in _fit_options(fit):
            with suppress(np.linalg.LinAlgError):
                if _has_converged(refit := model.fit(**options)):
                    return self.adapter.with_fit(_with_covariance_of(fit, refit))
        raise ValueError("The fit did not converge.")


def _places(adapter: Regression, X: Table, y: Array, inputs: Mapping[str, Array]) -> Array:
    fitted = adapter.fitted().centre()
    given = adapter.forecast(X, **{n: v for n, v in inputs.items() if n in NEUTRAL})
    own, new = np.c_[fitted, training_outcomes(adapter)], np.c_[given.prediction.centre(), y]
    return adapter.rows_in_use()[pair_rows(own, new)]


def _model_on(model: Model, rows: Array) -> Model:
    """An unfitted model of the same kind for these of its rows."""
    count = len(model.endog)
    endog, exog = model.endog[rows], model.exog[rows]
    # statsmodels rebuilds its own models from these, for null fits and influence measures.
    keywords = {
        name: np.asarray(value)[rows] if np.shape(value)[:1] == (count,) else value
        for name, value in model._get_init_kwds().items()
        if name not in ("formula", "design_info", "model_spec", "missing_idx", "extra_params_names")
    }
    trials = keywords.pop("n_trials", 1)
    if np.any(trials != 1):
        endog = np.column_stack([endog * trials, (1 - endog) * trials])
    # A family and a working correlation keep state, which belongs to the user's fit.
    if "family" in keywords:
        keywords["family"] = deepcopy(model.family)
    if "cov_struct" in keywords:
        keywords["cov_struct"] = deepcopy(model.cov_struct, {id(model): None})
    if hasattr(model, "M"):
        keywords["M"] = model.M
    if hasattr(model, "parameterization"):
        keywords["p"] = _variance_power(model)
    if "exog_vc" in keywords:
        keywords["exog_vc"] = _components_on(model, rows)
    if hasattr(model, "smoother"):
        smoother = copy(model.smoother)
        smoother.basis = smoother.basis[rows]
        keywords |= {"smoother": smoother, "alpha": model.alpha}
        exog = exog[:, : model.k_exog_linear] if model.k_exog_linear else None
    return type(model)(endog, exog, **keywords)


def _variance_power(model: Model) -> float:
    """The generalised Poisson keeps its power less 1."""
    return float(model.parameterization + (type(model).__name__ == "GeneralizedPoisson"))


def _components_on(model: Model, rows: Array) -> Any:
    """A mixed model's variance components, which have one matrix for each group."""
    is_kept = np.isin(np.arange(len(model.endog)), rows)
    masks = [is_kept[model.row_indices[group]] for group in model.group_labels]
    groups = [j for j, mask in enumerate(masks) if mask.any()]
    given = model.exog_vc
    names = [[each[j] for j in groups] for each in given.colnames]
    matrices = [[each[j][masks[j]] for j in groups] for each in given.mats]
    return type(given)(given.names, names, matrices)


def _fit_options(fit: Model) -> list[dict[str, Any]]:
    """The keywords of `fit` that the model records, once for each optimiser to try."""
    model = fit.model
    parameters = inspect.signature(model.fit).parameters
    recorded = {
        "q": getattr(fit, "q", None),
        "reml": getattr(fit, "reml", None),
        "scale": getattr(model, "scaletype", None),
        "scale_est": getattr(model, "scale_est", None),
        "start_params": np.array(fit.params),
        "maxiter": _MOST_ITERATIONS,
        "disp": False,
    }
    taken = (name for name in recorded if name in parameters and recorded[name] is not None)
    options = {name: deepcopy(recorded[name]) for name in taken}
    if "reml" in options:
        # A variance that starts at zero stays there, so a mixed model starts afresh.
        del options["start_params"]
        return [options, options | {"method": "powell"}]
    if getattr(fit, "mle_retvals", None) and "method" in parameters:
        # Newton's method is exact, and BFGS also stops where a coefficient runs off to infinity.
        return [options | {"method": "newton"}, options | {"method": "bfgs"}]
    return [options]


def _with_covariance_of(fit: Model, refit: Model) -> Model:
    """A robust covariance of least squares is scaled to fewer rows, and not estimated again."""
    if type(fit.model).__name__ in ("OLS", "WLS") and fit.cov_type != "nonrobust":
        refit._results.cov_params_default = np.asarray(fit.cov_params()) * fit.nobs / refit.nobs
    return refit


def _has_converged(fit: Model) -> bool:
    outcome = getattr(fit, "mle_retvals", None) or {}
    is_converged = outcome.get("converged", getattr(fit, "converged", True))
    return bool(is_converged and np.isfinite(np.asarray(fit.params)).all())
