"""A recalibrated model as a model like any other, to be diagnosed or recalibrated again."""

from dataclasses import replace

import numpy as np
from sklearn.utils.validation import check_is_fitted

from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.fallback import read_predictor
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.models.recalibrated import RecalibratedModel
from quantrecal.models.regressor import RecalibratedRegressor


def read_own(model: Model) -> Adapter:
    """The adapter for an object from this package."""
    if isinstance(model, RecalibratedRegressor):
        check_is_fitted(model, "recalibrated_")
        return RecalibratedAdapter(model.recalibrated_)
    if isinstance(model, RecalibratedModel):
        return RecalibratedAdapter(model)
    if isinstance(model, Distribution):
        raise TypeError(
            "model is a Distribution, which cannot forecast new rows. Fit a recalibrator on it "
            "directly: qr.AutoRecalibrator().fit(dist, y, features=X)."
        )
    return read_predictor(model)


class RecalibratedAdapter(Adapter):
    """Keeps the inner model's features and row inputs. Its calibration rows count as training."""

    def __init__(self, model: RecalibratedModel) -> None:
        super().__init__(model)
        self.row_inputs = model.reader.forecaster.row_inputs
        self.labels = model.takes
        is_censored = model.recalibrator.fitted_.is_censored
        self.is_survival = is_censored or model.reader.forecaster.adapter.is_survival
        self.group_columns = model.reader.forecaster.adapter.group_columns
        self.optional_labels = model.reader.forecaster.adapter.optional_labels
        if model.recalibrator.fitted_.stream and "groups" in model.labels:
            self.labels = {"groups": model.labels["groups"], **self.labels}
            self.optional_labels = ("groups",)
        if "cutoff" in model.labels:
            self.optional_labels = (*self.optional_labels, "cutoff")

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        dist, base = self.model.read(X, inputs)
        return Forecast(dist, base.features, base.is_known)

    def default_groups(self, X: Table) -> Array | str | None:
        groups: Array | str | None = self.model.reader.forecaster.adapter.default_groups(X)
        return groups

    def for_new_groups(self) -> Adapter:
        forecaster = self.model.reader.forecaster.for_new_groups()
        reader = replace(self.model.reader, forecaster=forecaster)
        return RecalibratedAdapter(replace(self.model, reader=reader))

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        origin = forecast.prediction.distribution(family=None, dispersion=None).origin
        return origin is not None and origin.was_calibrated_on(y, np.ones(len(y), bool))
