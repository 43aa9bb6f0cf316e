"""From the model's forecast to a `Distribution`, before any recalibration."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from quantrecal.adapters.base import Forecast, Model
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.models.forecaster import Forecaster
from quantrecal.models.keywords import Keywords, RowInput, Settings
from quantrecal.models.layout import Layout
from quantrecal.models.probing import check_offsets, without_outcomes
from quantrecal.response.censored import learn_censored_description
from quantrecal.response.description import Description
from quantrecal.response.learning import learn_description, learn_dispersion
from quantrecal.response.point import PointPrediction, family_of_loss
from quantrecal.sample.outcome import Outcome


@dataclass(frozen=True, eq=False)
class Reader:
    """A user's model, with all that it takes to read a distribution from it for any rows."""

    forecaster: Forecaster
    description: Description

    @classmethod
    def learn(
        cls,
        forecaster: Forecaster,
        settings: Settings,
        forecast: Forecast,
        outcome: Outcome,
        weights: Array,
        only_dispersion: bool = False,
    ) -> Reader:
        """Estimate what the model and the settings leave open, from rows with positive weight."""
        given, finds_bounds = settings.description, settings.bounds is None
        prediction, y = forecast.prediction, outcome.values
        if not outcome.is_exact:
            learned = learn_censored_description(given, finds_bounds, prediction, outcome, weights)
            return cls(forecaster, replace(learned, infers_bounds=finds_bounds))
        if only_dispersion:
            return cls(forecaster, learn_dispersion(given, prediction, y, weights))
        learned = learn_description(given, finds_bounds, prediction, y, weights)
        return cls(forecaster, replace(learned, infers_bounds=finds_bounds))

    def distribution(self, forecast: Forecast) -> Distribution:
        return self.description.distribution(forecast.prediction)


def predict_dist(model: Model, X: Table, **keywords: Any) -> Distribution:
    """A model's own predictive distribution for the rows X.

    It takes the keywords of `recalibrate`. A point prediction needs `dispersion=`, unless it is
    Poisson or binomial.
    """
    given = Keywords.sort(keywords)
    forecaster = Forecaster.of(model, given, Layout(), call=predict_dist)
    forecaster = without_outcomes(forecaster, given.settings.family)
    check_offsets(forecaster, X, given.inputs)
    inputs: dict[str, RowInput] = given.inputs
    # A mixed model may have to find the column of its groups.
    if forecaster.adapter.labels.get("groups", "") is None and "groups" not in inputs:
        inputs = inputs | {"groups": forecaster.adapter.default_groups(X)}
    prediction = forecaster.forecast(X, inputs).prediction
    description = given.settings.description
    is_open = description.family is None and description.dispersion is None
    if is_open and isinstance(prediction, PointPrediction):
        family, power = family_of_loss(prediction.loss_power)
        description = replace(description, family=family, power=power)
    return description.distribution(prediction)
