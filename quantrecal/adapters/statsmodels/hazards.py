"""statsmodels' Cox model."""

import numpy as np

from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.losses import survival_error
from quantrecal.adapters.statsmodels.design import read_design, require_finite
from quantrecal.checks import Array
from quantrecal.distributions.combinators.survival import Tailless
from quantrecal.distributions.families.hazard_curve import HazardCurve
from quantrecal.frames import Table
from quantrecal.sample.overlap import reused, row_keys


class HazardsAdapter(Adapter):
    is_survival = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if model.model.strata is not None or model.model.offset is not None:
            raise survival_error("PHReg with strata or an offset")
        self.design = read_design(model.model)

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        matrix, covariates = self.design.read(X)
        require_finite(matrix, self.design.columns)
        if matrix.shape[1] > len(self.model.params):
            # The baseline hazard takes the place of a formula's intercept.
            matrix = np.delete(matrix, self.design.columns.index("Intercept"), axis=1)
        ((times, hazards, _),) = self.model.baseline_cumulative_hazard
        risk = np.exp(matrix @ np.asarray(self.model.params))
        curves = HazardCurve(times, hazards[None], np.zeros(len(risk), np.intp), risk)
        return Forecast(Tailless(curves, times[-1]), covariates)

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        times = np.asarray(self.model.model.endog, float)
        return reused(row_keys(y, 0 * y), row_keys(times, 0 * times))
