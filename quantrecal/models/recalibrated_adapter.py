"""A recalibrated model as a model like any other, to be judged or recalibrated again."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from quantrecal.adapters.base import Adapter, Forecast
from quantrecal.adapters.sklearn.predictors import read_predictor
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.models.regressor import RecalibratedRegressor
from quantrecal.sample.overlap import reused, row_keys


def read_own(model: Any) -> Adapter:
    """The adapter for an object from this package."""
    if isinstance(model, RecalibratedModel | RecalibratedRegressor):
        return RecalibratedAdapter(model)
    if isinstance(model, Distribution):
        raise TypeError(
            "model is a Distribution, which cannot forecast new rows. Fit a recalibrator on it "
            "directly: qr.AutoRecalibrator().fit(dist, y, features=X)."
        )
    return read_predictor(model)


class RecalibratedAdapter(Adapter):
    """Keeps the inner model's features and row inputs. Its calibration rows count as training."""

    def __init__(self, model: RecalibratedModel | RecalibratedRegressor) -> None:
        super().__init__(model)
        if isinstance(model, RecalibratedRegressor):
            check_is_fitted(model, "recalibrator_")
            self.base, self.recalibrator = model.base_, model.recalibrator_
        else:
            self.base, self.recalibrator = model.base, model.recalibrator
        self.row_inputs = self.base.adapter.row_inputs

    def forecast(self, X: Any, **inputs: Array) -> Forecast:
        inner = self.base.forecast(X, **inputs)
        dist = self.recalibrator.predict_dist(self.base.distribution(inner), inner.features)
        return Forecast(dist, inner.features)

    def was_trained_on(self, X: Any, y: Array, forecast: Forecast) -> bool:
        origin = forecast.base.origin  # type: ignore[union-attr]
        return origin is not None and reused(row_keys(y, origin.base.to_scores(y)), origin.seen)
