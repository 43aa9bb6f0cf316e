"""Generalised linear models, with their estimating equations and additive models."""

import numpy as np

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.design import Design
from quantrecal.adapters.statsmodels.regression import Inputs, Regression, linear_predictor
from quantrecal.adapters.statsmodels.smooth import SmoothDesign
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.tweedie import Tweedie
from quantrecal.distributions.mean_family import MeanFamily
from quantrecal.response.point import PointPrediction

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


class GLMAdapter(Regression):
    """The family at the fitted mean, with dispersion `scale / var_weights`.

    A quasi-likelihood fit has no distribution, and gives its mean alone.
    """

    def __init__(self, model: Model) -> None:
        self.family = model.model.family
        name = checks.choice("The GLM's family", type(self.family).__name__, _GLM_FAMILIES)
        self.kind = _GLM_FAMILIES[name]
        if self.kind is Tweedie:
            self.kind = _TWEEDIE_CASES.get(self.family.var_power, Tweedie)
        self.binomial = self.kind is Binomial
        self.is_count = self.kind in (Binomial, NegativeBinomial, Poisson)
        self.is_quasi = self.is_count and self._lacks_distribution(model)
        super().__init__(model)
        if self.kind is not Normal:
            self._refuse_transform()

    def _lacks_distribution(self, model: Model) -> bool:
        if self.binomial:
            # Its weights are its numbers of trials, which a scale leaves in place.
            return _trials(model.model) is None
        return bool(model.scale != 1 or np.any(model.model.var_weights != 1))

    def _training_inputs(self) -> dict[str, Array | None]:
        from statsmodels.genmod.families.links import Log

        glm = self.model.model
        inputs = self._offsets()
        if not isinstance(self.family.link, Log):
            del inputs["exposure"]
        if not self.is_count:
            inputs["var_weights"] = glm.var_weights
        elif self.binomial and not self.is_quasi:
            inputs["trials"] = _trials(glm)
        return inputs

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution | PointPrediction:
        with np.errstate(all="ignore"):
            mean = self.family.link.inverse(linear_predictor(matrix, self.params, inputs))
        if self.kind is not Normal:
            advice = "These rows lie beyond the range in which the link makes sense."
            checks.require("The model's mean", mean, mean >= 0, "positive", advice)
        if self.is_quasi:
            return PointPrediction(mean, loss_power=None if self.binomial else 1)
        if self.kind is NegativeBinomial:
            dispersion = self.family.alpha
        else:
            dispersion = self.model.scale / inputs["var_weights"]
        power = self.family.var_power if self.kind.has_power else None
        trials = inputs["trials"] if self.kind.has_trials else None
        dist = self.kind.from_mean(mean, dispersion, power=power, trials=trials)
        return self.transform.restore(dist)


class GamAdapter(GLMAdapter):
    """A GLM whose matrix ends with a spline basis."""

    def _read_design(self) -> Design:
        return SmoothDesign(self.model.model)


def _trials(glm: Model) -> Array | None:
    """Successes plus failures, or the weights of a proportion if they are whole numbers."""
    if np.any(glm.n_trials != 1) or not np.any(glm.endog % 1):
        return glm.n_trials
    trials = glm.var_weights * glm.freq_weights
    return None if np.any(trials % 1) or np.all(trials == 1) else trials
