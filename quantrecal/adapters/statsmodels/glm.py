"""Generalised linear models, with their estimating equations and additive models."""

import numpy as np

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.design import Design
from quantrecal.adapters.statsmodels.regression import Inputs, Regression, linear_predictor
from quantrecal.adapters.statsmodels.response import response_transform
from quantrecal.adapters.statsmodels.smooth import SmoothDesign
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.rate import Rate, events
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.tweedie import Tweedie
from quantrecal.distributions.mean_family import MeanFamily
from quantrecal.response.point import PointPrediction
from quantrecal.response.transforms import Transform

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
_TWEEDIE_CASES: dict[float, type[MeanFamily]] = {
    0: Normal,
    1: Poisson,
    2: Gamma,
    3: InverseGaussian,
}


class GLMAdapter(Regression):
    """The family at the fitted mean, with dispersion `scale / var_weights`.

    The weights of a proportion are its trials, and those of a rate are its exposure. Any other
    quasi-likelihood fit has no distribution, and gives its mean alone.
    """

    def __init__(self, model: Model) -> None:
        self.family = model.model.family
        name = checks.choice("The GLM's family", type(self.family).__name__, _GLM_FAMILIES)
        self.kind = _GLM_FAMILIES[name]
        if self.kind is Tweedie:
            power = self.family.var_power
            # Beyond the power 2 it is a law of positive amounts, for which a Gamma stands in.
            self.kind = _TWEEDIE_CASES.get(power, Gamma if power > 2 else Tweedie)
        self.binomial = self.kind is Binomial
        self.is_count = self.kind in (Binomial, NegativeBinomial, Poisson)
        self._read_estimates(model)
        #: The trials of each training row, or its exposure if y is a rate. None if y is neither.
        self.denominators = self._read_denominators(model.model)
        self.is_rate = self.denominators is not None and not self.binomial
        self.is_quasi = self.is_count and self._lacks_distribution(model.model)
        super().__init__(model)
        if self.kind is not Normal:
            self._refuse_transform()

    def _read_estimates(self, fit: Model) -> None:
        super()._read_estimates(fit)
        # A penalised fit estimates no scale.
        self.scale = getattr(fit, "scale", 1.0)

    def _read_denominators(self, glm: Model) -> Array | None:
        return denominators(glm)

    def _lacks_distribution(self, glm: Model) -> bool:
        if self.denominators is not None:
            return False
        return bool(self.binomial or self.scale != 1 or np.any(glm.var_weights != 1))

    def _read_transform(self) -> Transform:
        return response_transform(self.model.model, is_ratio=self.binomial or self.is_rate)

    def _training_inputs(self) -> dict[str, Array | None]:
        from statsmodels.genmod.families.links import Log

        inputs = self._offsets()
        if not isinstance(self.family.link, Log):
            del inputs["exposure"]
        if not self.is_count:
            inputs["var_weights"] = self.model.model.var_weights
        elif self.denominators is not None:
            inputs["trials" if self.binomial else "var_weights"] = self.denominators
        return inputs

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution | PointPrediction:
        with np.errstate(all="ignore"):
            mean = self.family.link.inverse(linear_predictor(matrix, self.params, inputs))
        if self.kind is not Normal:
            advice = "These rows lie beyond the range in which the link makes sense."
            checks.require("The model's mean", mean, mean >= 0, "positive", advice)
        if self.is_quasi:
            return PointPrediction(mean, loss_power=None if self.binomial else 1)
        if self.is_rate:
            return self._rate(mean, inputs["var_weights"])
        if self.kind is NegativeBinomial:
            dispersion = self.family.alpha
        else:
            dispersion = self.scale / inputs["var_weights"]
        if self.kind is Gamma and hasattr(self.family, "var_power"):
            dispersion = dispersion * mean ** (self.family.var_power - 2)
        power = self.family.var_power if self.kind.has_power else None
        trials = inputs["trials"] if self.kind.has_trials else None
        dist = self.kind.from_mean(mean, dispersion, power=power, trials=trials)
        return self.transform.restore(dist)

    def _rate(self, mean: Array, exposure: Array | float) -> Distribution:
        """Counts over the exposure. They have the fit's variance, but at least a Poisson's."""
        expected = mean * exposure
        if self.kind is Poisson and self.scale <= 1:
            return Rate(Poisson(mean=expected), exposure)
        excess = self.scale * self.family.variance(mean) / mean - 1
        size = expected / np.maximum(excess, np.finfo(np.float32).eps)
        return Rate(NegativeBinomial(mean=expected, size=size), exposure)


class GamAdapter(GLMAdapter):
    """A GLM whose matrix ends with a spline basis."""

    def _read_design(self) -> Design:
        return SmoothDesign(self.model.model)


def denominators(glm: Model) -> Array | None:
    """A binomial's trials, or the weights that make whole counts of a Poisson's fractional y."""
    family = type(glm.family).__name__
    weights = glm.var_weights * glm.freq_weights
    # A GEE has weights of its own. A GLM's attribute of that name holds its working weights.
    if hasattr(glm, "cov_struct") and glm.weights is not None:
        weights = weights * np.asarray(glm.weights)
    is_fractional = np.any(glm.endog % 1)
    if family == "Binomial":
        if np.any(glm.n_trials != 1) or not is_fractional:
            return glm.n_trials
        return None if np.any(weights % 1) or np.all(weights == 1) else weights
    is_of_counts = (
        family in ("Poisson", "NegativeBinomial") or getattr(glm.family, "var_power", 0) == 1
    )
    is_rate = is_of_counts and is_fractional and not np.any(events(glm.endog, weights) % 1)
    return weights if is_rate and np.any(weights != 1) else None
