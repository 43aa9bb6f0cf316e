"""scikit-survival's models that give survival curves, and any that follow their conventions."""

from collections.abc import Callable

import numpy as np

from quantrecal.adapters.sklearn.regressor import Regressor
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.survival import Tailless
from quantrecal.distributions.families.hazard_curve import HazardCurve
from quantrecal.frames import Table
from quantrecal.sample.overlap import FEWEST_DISTINCT


class SurvivalCurves(Regressor):
    is_survival = True

    def own_distribution(self) -> Callable[[Table], Distribution]:
        return self._curves

    def _curves(self, table: Table) -> Distribution:
        survival = self.model.predict_survival_function(table, return_array=True)
        times = np.asarray(self.model.unique_times_, float)
        with np.errstate(divide="ignore"):
            return Tailless(HazardCurve.by_row(times, -np.log(survival)), times[-1])

    def was_trained_on(
        self, inputs: Callable[[], Table], y: Array, predict: Callable[[], Array]
    ) -> bool:
        """Fresh rows have just the training times only if those are few and much repeated."""
        times, counts = np.unique(y, return_counts=True)
        has_rare_times = (counts == 1).sum() >= FEWEST_DISTINCT
        return bool(has_rare_times and np.array_equal(times, self.model.unique_times_))
