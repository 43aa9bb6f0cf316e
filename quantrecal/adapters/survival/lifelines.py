"""lifelines' regressions."""

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.fitters import ParametricRegressionFitter
from sklearn.exceptions import NotFittedError

from quantrecal import frames
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.losses import survival_error
from quantrecal.adapters.survival.failure_time import failure_times
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.survival import Tailless
from quantrecal.distributions.families.hazard_curve import HazardCurve
from quantrecal.distributions.families.weibull import Weibull
from quantrecal.frames import Table
from quantrecal.sample.overlap import reused, row_keys

_ERRORS = {
    "LogNormalAFTFitter": "normal",
    "LogLogisticAFTFitter": "logistic",
    "WeibullAFTFitter": "extreme",
}
#: Any other parametric curve is read at these quantiles of the training times, and at these
#: multiples of their median.
_PROBS, _MULTIPLES = np.linspace(0, 1, 200), np.geomspace(1e-4, 1e4, 300)


class LifelinesAdapter(Adapter):
    is_opaque = True
    is_survival = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        name = type(model).__name__
        if not isinstance(model, CoxPHFitter | ParametricRegressionFitter):
            raise survival_error(name)
        if not hasattr(model, "params_"):
            raise NotFittedError(f"This {name} is not fitted yet: call fit first.")

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        frame = frames.as_pandas(X)
        if frame is None:
            raise TypeError("X must be a data frame, with the columns that lifelines was given.")
        # lifelines aligns its results on the index, so each row needs a label of its own.
        frame = frame.reset_index(drop=True)
        if len(frame) == 0:
            return Forecast(Weibull(shape=[], scale=[]), frame)
        if errors := _ERRORS.get(type(self.model).__name__):
            return Forecast(self._accelerated(frame, errors), frame)
        is_cox = getattr(self.model, "baseline_estimation_method", None) == "breslow"
        return Forecast(self._cox(frame) if is_cox else self._parametric(frame), frame)

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        times = self._training_times()
        return reused(row_keys(y, 0 * y), row_keys(times, 0 * times))

    def _training_times(self) -> Array:
        times = self.model.durations if hasattr(self.model, "durations") else self.model.lower_bound
        return np.asarray(times, float)

    def _accelerated(self, frame: pd.DataFrame, errors: str) -> Distribution:
        """Two quantiles give each row's location and scale, whatever terms those have."""
        probs = [0.25, 0.75]
        low, high = (self._log_quantile(frame, prob) for prob in probs)
        first, second = np.log(failure_times(errors, np.ones(1), 1.0).ppf(probs))
        scale = (high - low) / (second - first)
        return failure_times(errors, np.exp(low - scale * first), scale)

    def _log_quantile(self, frame: pd.DataFrame, prob: float) -> Array:
        return np.log(np.asarray(self.model.predict_percentile(frame, p=1 - prob), float))

    def _cox(self, frame: pd.DataFrame) -> Distribution:
        baseline, curve = self.model.baseline_cumulative_hazard_, np.zeros(len(frame), np.intp)
        if strata := self.model.strata:
            columns = frames.select(frame, [strata] if isinstance(strata, str) else strata)
            labels = columns.set_index(list(columns)).index.to_flat_index()
            curve = baseline.columns.to_flat_index().get_indexer(labels)
            if (curve < 0).any():
                raise ValueError(f"X has the stratum {labels[curve < 0][0]!r}, which is new.")
        risk = self.model.predict_partial_hazard(frame).to_numpy()
        times = baseline.index.to_numpy(float)
        return Tailless(HazardCurve(times, baseline.to_numpy().T, curve, risk), times[-1])

    def _parametric(self, frame: pd.DataFrame) -> Distribution:
        seen = self._training_times()
        seen = seen[seen > 0]
        times = np.union1d(np.quantile(seen, _PROBS), np.median(seen) * _MULTIPLES)
        with np.errstate(all="ignore"):
            survival = self.model.predict_survival_function(frame, times=times)
            return HazardCurve.by_row(times, -np.log(survival[frame.index].to_numpy().T))
