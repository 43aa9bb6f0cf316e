"""Any other statsmodels regression, through its own `predict`."""

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.regression import Inputs, Regression
from quantrecal.checks import Array
from quantrecal.response.point import PointPrediction

FUNCTION_ADVICE = "Pass a function of X that returns one predicted mean a row as the model."
#: The powers of the families' deviances. Tweedie's family has its own.
_LOSS_POWERS = {"Poisson": 1, "NegativeBinomial": 1, "Gamma": 2, "InverseGaussian": 3}


class PointAdapter(Regression):
    """A mean a row, whose family and dispersion come from calibration."""

    def __init__(self, model: Model) -> None:
        family = getattr(model.model, "family", None)
        self.binomial = type(family).__name__ == "Binomial"
        self.loss_power = getattr(family, "var_power", _LOSS_POWERS.get(type(family).__name__))
        self._require_means(model)
        super().__init__(model)

    @staticmethod
    def _require_means(fit: Model) -> None:
        name = type(fit.model).__name__
        try:
            means = fit.model.predict(np.asarray(fit.params), exog=fit.model.exog)
        except Exception as error:  # A foreign model can fail in any way.
            raise TypeError(f"A {name} cannot predict from X alone. {FUNCTION_ADVICE}") from error
        # Ordinal and nominal GEEs have a row for each level.
        if np.shape(means) != (len(fit.model.endog),) or hasattr(fit.model, "endog_orig"):
            raise TypeError(f"A {name} does not predict one mean a row. {FUNCTION_ADVICE}")
        # Left without it, `predict` would use the training rows' matrix.
        if np.ptp(getattr(fit.model, "exog_infl", 0)) > 0:
            raise TypeError(f"A {name} cannot predict from X alone. {FUNCTION_ADVICE}")

    def _training_inputs(self) -> dict[str, Array | None]:
        return {name: values for name, values in self._offsets().items() if values is not None}

    def _base(self, matrix: Array, inputs: Inputs) -> PointPrediction:
        given: dict[str, Array | float] = {}
        if self.row_inputs:
            given["offset"] = inputs["offset"] + np.log(inputs["exposure"])
        if "exposure" in self.row_inputs:
            # GeneralizedPoisson fails on an array of them, and without any uses those of training.
            given["exposure"] = 1.0
        mean = self.model.model.predict(self.params, exog=matrix, **given)
        return PointPrediction(mean, loss_power=self.loss_power).transformed(self.transform)
