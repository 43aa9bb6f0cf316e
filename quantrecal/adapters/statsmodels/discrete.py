"""The models of `statsmodels.discrete`: binary outcomes and counts."""

import numpy as np

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.regression import Inputs, Regression, linear_predictor
from quantrecal.adapters.statsmodels.second_design import SecondDesign
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.mixture import ZeroInflated
from quantrecal.distributions.families.counts import Binomial, NegativeBinomial, Poisson


class BinaryAdapter(Regression):
    """Logit and Probit."""

    def _training_inputs(self) -> dict[str, Array | None]:
        self._refuse_transform()
        return {"offset": self._offsets()["offset"], "trials": None}

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        prob = self.model.model.predict(self.params, matrix, offset=inputs["offset"])
        return Binomial(trials=inputs["trials"], prob=prob)


class CountAdapter(Regression):
    """The discrete Poisson and negative binomial models, whose link is the log."""

    def _training_inputs(self) -> dict[str, Array | None]:
        self._refuse_transform()
        return self._offsets()

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        return _counts(self.model.model, self.params, matrix, inputs)


class ZeroInflatedAdapter(CountAdapter):
    """Its second matrix is that of the zeros, whose parameters come first."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.second = SecondDesign(model.model, "exog_infl", model.model.model_infl.data.orig_exog)

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        model = self.model.model
        of_counts, of_zeros = self._split(matrix)
        zero_params, count_params = np.split(self.params, [of_zeros.shape[1]])
        counts = _counts(model.model_main, count_params, of_counts, inputs)
        return ZeroInflated(counts, model.model_infl.predict(zero_params, of_zeros))


@np.errstate(over="ignore")
def _counts(model: Model, params: Array, matrix: Array, inputs: Inputs) -> Distribution:
    """Variance is mean + α × meanᵖ, with α last among the parameters."""
    mean = np.exp(linear_predictor(matrix, params[: matrix.shape[1]], inputs))
    if type(model).__name__ == "Poisson":
        return Poisson(mean=mean)
    method = getattr(model, "loglike_method", None)
    power = getattr(model, "parameterization", 1 if method == "nb1" else 2)
    alpha = 1 if method == "geometric" else checks.positive("The fitted alpha", params[-1])
    return NegativeBinomial(mean=mean, size=mean ** (2 - power) / alpha)
