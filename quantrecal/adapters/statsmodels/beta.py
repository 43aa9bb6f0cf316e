"""Beta regression, for proportions."""

from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.regression import Inputs, Regression
from quantrecal.adapters.statsmodels.second_design import SecondDesign
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.beta import Beta


class BetaAdapter(Regression):
    """Its second matrix is that of the precision."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.second = SecondDesign(model.model, "exog_precision", model.model.exog_precision)

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        model = self.model.model
        of_mean, of_precision = self._split(matrix)
        mean = model.predict(self.params, of_mean)
        precision = model.predict(self.params, exog_precision=of_precision, which="precision")
        return self.transform.restore(Beta(mean=mean, precision=precision))
