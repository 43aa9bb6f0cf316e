"""`recalibrate`, and the model that it returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.errors import DATA_HOLD, InputError
from quantrecal.models.arguments import read_column, read_response, row_inputs
from quantrecal.models.dask import predict_lazily
from quantrecal.models.reader import BaseModel
from quantrecal.recalibration.auto.recalibrator import AutoRecalibrator
from quantrecal.recalibration.base import Recalibrator
from quantrecal.response.point import PointPrediction

_EXAMPLE_ROWS = 16


@dataclass(frozen=True)
class Example:
    """A few calibration rows, on which `load` can tell the model from a different one."""

    X: Any
    inputs: dict[str, Array]


@dataclass(frozen=True, repr=False, eq=False)
class RecalibratedModel:
    """A fitted model and its recalibration.

    A data frame in gives a frame or series of the same library out, and arrays give arrays.
    `predict` and `predict_interval` turn a Dask collection into a lazy one.
    Every method takes the model's row inputs (`exposure`, `offset`, `var_weights`, `trials`)
    as arrays or column names.
    """

    base: BaseModel
    recalibrator: Recalibrator
    example: Example

    @property
    def model(self) -> Any:
        """The user's model, untouched."""
        return self.base.model

    def base_dist(self, X: Any, **inputs: Any) -> Distribution:
        """The forecast before recalibration."""
        return self.base.distribution(self.base.forecast(X, **inputs))

    def predict_dist(self, X: Any, **inputs: Any) -> Distribution:
        """The recalibrated forecast."""
        forecast = self.base.forecast(X, **inputs)
        return self.recalibrator.predict_dist(self.base.distribution(forecast), forecast.features)

    def predict(self, X: Any, **inputs: Any) -> Any:
        """The recalibrated mean."""
        if frames.is_dask(X):
            return predict_lazily(self, "predict", ["mean"], X, **inputs)
        return frames.like(X, mean=self.predict_dist(X, **inputs).mean())

    def predict_interval(self, X: Any, level: float = 0.95, **inputs: Any) -> Any:
        """Equal-tailed prediction intervals, in the columns `lower` and `upper`."""
        checks.miss_rate(level)
        if frames.is_dask(X):
            columns = ["lower", "upper"]
            return predict_lazily(self, "predict_interval", columns, X, level=level, **inputs)
        lower, upper = self.predict_dist(X, **inputs).interval(level)
        return frames.like(X, lower=lower, upper=upper)

    def __repr__(self) -> str:
        return f"RecalibratedModel({type(self.model).__name__}, {self.recalibrator!r})"


def recalibrate(
    model: Any,
    X: Any,
    y: ArrayLike | str,
    recalibrator: Recalibrator | None = None,
    *,
    sample_weight: ArrayLike | str | None = None,
    bounds: Any = "auto",
    **keywords: Any,
) -> RecalibratedModel:
    """Recalibrate a fitted model on rows that it was **not** trained on.

    Neither `model` nor `recalibrator` is changed.

    Parameters
    ----------
    model
        A fitted model, or a function of X.
    X, y
        The calibration rows. y is on the response's own scale, or names a column of X.
    recalibrator
        The method; `AutoRecalibrator()` by default.
    sample_weight
        Importance weights, for surveys and covariate shift, as an array or a column's name.
    bounds
        `(low, high)` censors the forecast, and None leaves it open. By default a bound is set
        where y piles up on its smallest or largest value.
    family, dispersion, power
        What a point prediction is the mean of (`"normal"` by default), its dispersion
        (estimated from y by default), and Tweedie's power (1.5 by default).
    target_transform
        What was done to y before training: `"log"`, `"log1p"`, a fitted scikit-learn
        transformer, or a pair of functions `(forward, inverse)`.
    features
        Columns of X, or a function of X, to use in place of the model's own covariates.
    exposure, offset, var_weights, trials
        The model's row inputs, as arrays or column names.
    **keywords
        Any other goes to the model's adapter, such as `layer` for a network.
    """
    if not isinstance(recalibrator, Recalibrator | None):
        raise TypeError(
            f"recalibrator must be an object such as LocalRecalibrator(), not {recalibrator!r}."
        )
    recalibrator = AutoRecalibrator() if recalibrator is None else clone(recalibrator)
    y = read_response(X, y)
    if sample_weight is not None:
        sample_weight = read_column("sample_weight", X, sample_weight)
    weights = checks.sample_weights(sample_weight, len(y))
    base = BaseModel(model, bounds=bounds, **keywords)
    inputs = base.read_inputs(X, row_inputs(keywords))
    forecast, trained_on = base.first_forecast(X, y, **inputs)
    if trained_on:
        raise InputError(
            DATA_HOLD,
            " rows that the model was trained on. Its errors there are too small, so "
            "the intervals would be too narrow. Calibrate on held-out rows.",
        )
    mean = forecast.base.mean if isinstance(forecast.base, PointPrediction) else None
    base.learn(forecast, y, weights * recalibrator.estimation_rows(y, forecast.features, mean))
    recalibrator.fit(base.distribution(forecast), y, forecast.features, sample_weight)
    rows = np.linspace(0, len(y) - 1, min(len(y), _EXAMPLE_ROWS)).astype(np.intp)
    example = Example(frames.take_rows(X, rows), {name: v[rows] for name, v in inputs.items()})
    return RecalibratedModel(base, recalibrator, example)
