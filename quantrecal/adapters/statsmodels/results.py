"""Fitted statsmodels regressions.

statsmodels' own `predict` drops rows with NaN and forgets offsets and exposures, and its
`get_distribution` is wrong on new rows. So forecasts come from the coefficients and the family.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from quantrecal import checks
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.statsmodels.design import InflationDesign, read_design, require_finite
from quantrecal.adapters.statsmodels.response import response_transform
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.mixture import ZeroInflated
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.distributions.families.tweedie import Tweedie
from quantrecal.distributions.mean_family import MeanFamily
from quantrecal.frames import Table
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import as_prediction
from quantrecal.response.transforms import IDENTITY, Affine
from quantrecal.sample.overlap import reused, row_keys

#: Every row input, as one value a row or as its neutral value.
Inputs: TypeAlias = Mapping[str, Array | float]

#: The value at which each row input has no effect.
_NEUTRAL = {"offset": 0.0, "exposure": 1.0, "var_weights": 1.0, "trials": 1.0}
#: The families of a GLM, by the names of statsmodels' classes.
_GLM_FAMILIES: dict[str, type[MeanFamily]] = {
    "Gaussian": Normal,
    "Gamma": Gamma,
    "InverseGaussian": InverseGaussian,
    "Tweedie": Tweedie,
    "Binomial": Binomial,
    "NegativeBinomial": NegativeBinomial,
    "Poisson": Poisson,
}
#: statsmodels' Tweedie also stands for the families at these powers.
_TWEEDIE_CASES = {kind.variance_power: kind for kind in (Normal, Gamma, InverseGaussian)}


def read_statsmodels(model: Model) -> Adapter:
    """The adapter for the results of a statsmodels fit."""
    if not hasattr(model, "params") and hasattr(model, "fit"):
        raise TypeError(f"This {type(model).__name__} is not fitted: pass what its fit() returns.")
    # Subclasses such as GEE and GLMGam mean something else by the same attributes.
    name = type(getattr(model, "model", model)).__name__
    if name not in _ADAPTERS or "Regularized" in type(model).__name__:
        raise TypeError(
            f"A statsmodels {type(model).__name__} of {name} is not supported; plain fits of "
            f"{', '.join(_ADAPTERS)} are. Pass its predict method as the model, or give a "
            "recalibrator a Distribution: LocalRecalibrator().fit(Normal(mean=…, sd=…), y, X)."
        )
    if model.model.exog is None:
        raise ValueError(
            "This fit has lost its weights, offset and training rows to remove_data(). Use the "
            "fit as it was before."
        )
    search = getattr(model, "results_constrained", model)
    outcome = getattr(search, "mle_retvals", None) or {}
    converged = outcome.get("converged", getattr(search, "converged", True))
    if not converged or not np.isfinite(np.asarray(model.params)).all():
        raise ValueError(
            f"This {name} fit did not converge, so its coefficients cannot be trusted. Fit it "
            "again with a larger maxiter, another method or better start_params."
        )
    return _ADAPTERS[name](model)


class _Regression(Adapter):
    """A linear predictor, and a subclass's way from there to a forecast."""

    binomial = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.params = np.asarray(model.params)
        self.design = read_design(model.model)
        self.transform = response_transform(model.model, self.binomial)
        trained = self._training_inputs()
        self.row_inputs = tuple(trained)
        #: The row inputs that had an effect in training, which new rows need too.
        self.trained = {
            name: np.asarray(values, dtype=np.float64)
            for name, values in trained.items()
            if values is not None and np.any(values != _NEUTRAL[name])
        }

    @abstractmethod
    def _training_inputs(self) -> dict[str, Array | None]:
        """Every row input that the model takes, with its training values or None."""

    @abstractmethod
    def _base(self, matrix: Array, inputs: Inputs) -> Distribution | PointPrediction: ...

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        if missing := [name for name in self.trained if name not in inputs]:
            raise ValueError(
                f"{missing[0]} is needed for these rows, since the model was fitted with it. Pass "
                f"{missing[0]}= as an array or the name of a column."
            )
        for name in inputs.keys() & {"exposure", "var_weights"}:
            checks.positive(name, inputs[name])
        matrix, covariates = self._read(X)
        return Forecast(self._base(matrix, _NEUTRAL | inputs), covariates)

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        # A row of zero weight or no trials had no part in the fit, and has no forecast.
        used = np.ones(len(self.model.model.endog), dtype=bool)
        for name in self.trained.keys() & {"var_weights", "trials"}:
            used &= self.trained[name] > 0
        rows = slice(None) if used.all() else used
        inputs = _NEUTRAL | {name: values[rows] for name, values in self.trained.items()}
        outcomes = self.model.model.endog[rows] * inputs["trials"]
        fitted = as_prediction(self._base(self._training_matrix()[rows], inputs))
        seen = row_keys(outcomes, fitted.centre())
        return reused(row_keys(self.transform.of_response(y), forecast.prediction.centre()), seen)

    def _read(self, X: Table) -> tuple[Array, Table]:
        matrix, covariates = self.design.read(X)
        return require_finite(matrix, self.design.columns), covariates

    def _training_matrix(self) -> Array:
        return self.model.model.exog

    def _offsets(self) -> dict[str, Array | None]:
        """statsmodels keeps the log of the exposure."""
        offset, logged = (getattr(self.model.model, name, None) for name in ("offset", "exposure"))
        return {"offset": offset, "exposure": None if logged is None else np.exp(logged)}

    def _refuse_transform(self) -> None:
        if self.transform != IDENTITY:
            raise ValueError(
                f"The response {self.model.model.endog_names!r} can be undone only for a Gaussian "
                "model. Fit y itself, with a log link."
            )


class LeastSquaresAdapter(_Regression):
    """Student's t, whose scale includes the uncertainty of the fitted mean."""

    def _training_inputs(self) -> dict[str, Array | None]:
        checks.positive("The fit's residual degrees of freedom", self.model.df_resid)
        return {"var_weights": self.model.model.weights}

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        of_mean = np.einsum("rj,rj->r", matrix @ np.asarray(self.model.cov_params()), matrix)
        scale = np.sqrt(self.model.scale / inputs["var_weights"] + of_mean)
        if isinstance(self.transform, Affine):
            dist = StudentT(loc=matrix @ self.params, scale=scale, df=self.model.df_resid)
            return self.transform.restore(dist)
        # The exponential of Student's t has no mean, so a normal takes its place.
        return self.transform.restore(Normal(mean=matrix @ self.params, sd=scale))


class QuantileAdapter(_Regression):
    """One quantile a row. It has no spread until other quantiles or calibration give it one."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.quantile = float(model.q if self.transform.is_increasing else 1 - model.q)

    def _training_inputs(self) -> dict[str, Array | None]:
        return {}

    def _base(self, matrix: Array, inputs: Inputs) -> PointPrediction:
        return PointPrediction(self.transform.inverse(matrix @ self.params))


class GLMAdapter(_Regression):
    """The family at the fitted mean, with dispersion `scale / var_weights`."""

    def __init__(self, model: Model) -> None:
        self.family = model.model.family
        name = checks.choice("The GLM's family", type(self.family).__name__, _GLM_FAMILIES)
        self.kind = _GLM_FAMILIES[name]
        if self.kind is Tweedie:
            self.kind = _TWEEDIE_CASES.get(self.family.var_power, Tweedie)
        self.binomial = self.kind is Binomial
        self.is_count = self.kind in (Binomial, NegativeBinomial, Poisson)
        super().__init__(model)
        if self.kind is not Normal:
            self._refuse_transform()
        # A binomial's weights are its numbers of trials.
        is_weighted = not self.binomial and np.any(model.model.var_weights != 1)
        if self.is_count and (model.scale != 1 or is_weighted):
            raise ValueError(
                f"A {name} GLM with a scale or var_weights is a quasi-likelihood fit, which "
                "has no distribution. Fit the counts without them, with exposure= for rates: "
                "recalibration corrects overdispersion."
            )

    def _training_inputs(self) -> dict[str, Array | None]:
        from statsmodels.genmod.families.links import Log

        glm = self.model.model
        inputs = self._offsets()
        if not isinstance(self.family.link, Log):
            del inputs["exposure"]
        if not self.is_count:
            inputs["var_weights"] = glm.var_weights
        elif self.binomial:
            inputs["trials"] = _trials(glm)
        return inputs

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        with np.errstate(all="ignore"):
            mean = self.family.link.inverse(_linear(matrix, self.params, inputs))
        if self.kind is not Normal:
            advice = "These rows lie beyond the range in which the link makes sense."
            checks.require("The model's mean", mean, mean >= 0, "positive", advice)
        if self.kind is NegativeBinomial:
            dispersion = self.family.alpha
        else:
            dispersion = self.model.scale / inputs["var_weights"]
        power = self.family.var_power if self.kind.has_power else None
        trials = inputs["trials"] if self.kind.has_trials else None
        dist = self.kind.from_mean(mean, dispersion, power=power, trials=trials)
        return self.transform.restore(dist)


class BinaryAdapter(_Regression):
    """Logit and Probit."""

    def _training_inputs(self) -> dict[str, Array | None]:
        self._refuse_transform()
        return {"offset": self._offsets()["offset"], "trials": None}

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        prob = self.model.model.predict(self.params, matrix, offset=inputs["offset"])
        return Binomial(trials=inputs["trials"], prob=prob)


class CountAdapter(_Regression):
    """The discrete Poisson and negative binomial models, whose link is the log."""

    def _training_inputs(self) -> dict[str, Array | None]:
        self._refuse_transform()
        return self._offsets()

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        return _counts(self.model.model, self.params, matrix, inputs)


class ZeroInflatedAdapter(CountAdapter):
    """Its matrix, like its parameters, has the zeros' columns first and the counts' after."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.inflation = InflationDesign(model.model)

    def _read(self, X: Table) -> tuple[Array, Table]:
        counts, covariates = super()._read(X)
        zeros, covariates = self.inflation.read(X, counts, covariates)
        return np.hstack([zeros, counts]), covariates

    def _training_matrix(self) -> Array:
        return np.hstack([self.model.model.exog_infl, self.model.model.exog])

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        model, split = self.model.model, self.inflation.width
        zero_prob = model.model_infl.predict(self.params[:split], matrix[:, :split])
        counts = _counts(model.model_main, self.params[split:], matrix[:, split:], inputs)
        return ZeroInflated(counts, zero_prob)


def _trials(glm: Model) -> Array:
    """Successes plus failures, or the weights of a response that is a proportion."""
    if np.any(glm.n_trials != 1) or not np.any(glm.endog % 1):
        return glm.n_trials
    trials = glm.var_weights * glm.freq_weights
    if np.any(trials % 1) or np.all(trials == 1):
        raise ValueError(
            "A binomial GLM of proportions needs their whole numbers of trials as var_weights. "
            "Without them it is a quasi-likelihood fit, which has no distribution."
        )
    return trials


def _linear(matrix: Array, coefficients: Array, inputs: Inputs) -> Array:
    return matrix @ coefficients + inputs["offset"] + np.log(inputs["exposure"])


@np.errstate(over="ignore")
def _counts(model: Model, params: Array, matrix: Array, inputs: Inputs) -> Distribution:
    """Variance is mean + α × meanᵖ, with α last among the parameters."""
    mean = np.exp(_linear(matrix, params[: matrix.shape[1]], inputs))
    if type(model).__name__ == "Poisson":
        return Poisson(mean=mean)
    method = getattr(model, "loglike_method", None)
    power = getattr(model, "parameterization", 1 if method == "nb1" else 2)
    alpha = 1 if method == "geometric" else checks.positive("The fitted alpha", params[-1])
    return NegativeBinomial(mean=mean, size=mean ** (2 - power) / alpha)


_ADAPTERS: dict[str, type[_Regression]] = {
    "OLS": LeastSquaresAdapter,
    "WLS": LeastSquaresAdapter,
    "QuantReg": QuantileAdapter,
    "GLM": GLMAdapter,
    "Logit": BinaryAdapter,
    "Probit": BinaryAdapter,
    "Poisson": CountAdapter,
    "NegativeBinomial": CountAdapter,
    "NegativeBinomialP": CountAdapter,
    "ZeroInflatedPoisson": ZeroInflatedAdapter,
    "ZeroInflatedNegativeBinomialP": ZeroInflatedAdapter,
}
