"""From the model's forecast to a `Distribution`, before any recalibration."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quantrecal.adapters.base import Forecast, Model
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.models.forecaster import Forecaster, Layout
from quantrecal.models.keywords import Keywords, RowInput, Settings
from quantrecal.response.bounds import OPEN, Bounds, censor, learn_bounds


@dataclass(frozen=True, eq=False)
class Reader:
    """A user's model, with all that it takes to read a distribution from it for any rows."""

    forecaster: Forecaster
    #: These three make a distribution of a point prediction.
    family: str | None
    dispersion: float | None
    power: float | None
    bounds: Bounds

    @classmethod
    def learn(
        cls,
        forecaster: Forecaster,
        settings: Settings,
        forecast: Forecast,
        y: Array,
        weights: Array,
    ) -> Reader:
        """Estimate what the model and the settings leave open, from rows with positive weight."""
        prediction = forecast.prediction
        family, dispersion, power = settings.family, settings.dispersion, settings.power
        if dispersion is None:
            dispersion = prediction.estimate_dispersion(family, y, weights, power)
        unbounded = prediction.distribution(family, dispersion, power)
        bounds = learn_bounds(settings.bounds, y, weights > 0, unbounded)
        return cls(forecaster, family, dispersion, power, bounds)

    def distribution(self, forecast: Forecast) -> Distribution:
        unbounded = forecast.prediction.distribution(self.family, self.dispersion, self.power)
        return censor(unbounded, self.bounds)

    def read(self, X: Table, inputs: Mapping[str, RowInput]) -> tuple[Distribution, Table]:
        """The distribution and the features of the rows X."""
        forecast = self.forecaster.forecast(X, inputs)
        return self.distribution(forecast), forecast.features


def predict_dist(model: Model, X: Table, **keywords: Any) -> Distribution:
    """A model's own predictive distribution for the rows X.

    It takes the keywords of `recalibrate`. A point prediction needs `dispersion=`.
    """
    given = Keywords.sort(keywords)
    forecaster = Forecaster.of(model, given, Layout(), call=predict_dist)
    settings = given.settings
    # With no y, there is nothing from which to find bounds.
    bounds = settings.bounds or OPEN
    reader = Reader(forecaster, settings.family, settings.dispersion, settings.power, bounds)
    dist, _ = reader.read(X, given.inputs)
    return dist
