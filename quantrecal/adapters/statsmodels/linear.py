"""Linear models: least squares, robust and quantile regression."""

import numpy as np

from quantrecal import checks
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.regression import Inputs, Regression
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.student import StudentT
from quantrecal.response.point import PointPrediction
from quantrecal.response.transforms import Affine


class LeastSquaresAdapter(Regression):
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


class RobustAdapter(Regression):
    """A normal at the robust centre and scale. Its tails are left to recalibration."""

    def _base(self, matrix: Array, inputs: Inputs) -> Distribution:
        return self.transform.restore(Normal(mean=matrix @ self.params, sd=self.model.scale))


class QuantileAdapter(Regression):
    """One quantile a row. It has no spread until other quantiles or calibration give it one."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.quantile = float(model.q if self.transform.is_increasing else 1 - model.q)

    def _base(self, matrix: Array, inputs: Inputs) -> PointPrediction:
        return PointPrediction(self.transform.inverse(matrix @ self.params))
