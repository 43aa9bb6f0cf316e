"""Several models as one: a set of quantile regressors, or the members of an ensemble."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from quantrecal import checks
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.registry import adapter_for
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.mixture import Mixture
from quantrecal.distributions.combinators.survival import on_curves
from quantrecal.distributions.families.empirical import Empirical
from quantrecal.distributions.families.quantile_grid import QuantileGrid
from quantrecal.frames import Table
from quantrecal.response.prediction import Prediction


@dataclass(frozen=True, kw_only=True)
class _JointForecast(Forecast):
    #: Each member's own forecast, by which it recognises its training rows.
    parts: list[Forecast]


class EnsembleAdapter(Adapter):
    """A list of models, each read by its own adapter with the same options.

    Quantile regressors that know their levels give a `QuantileGrid`, models with distributions
    of their own give a `Mixture`, and any others give their predictions as an `Empirical`.
    """

    def __init__(self, model: Iterable[Model], **options: Any) -> None:
        super().__init__(model)
        self.members = [adapter_for(member, **options) for member in model]
        if len(self.members) < 2:
            raise ValueError(f"model must hold two models or more, but it has {len(self.members)}.")
        shared = set.intersection(*(set(member.row_inputs) for member in self.members))
        self.row_inputs = tuple(shared)
        self.untrained_inputs = tuple({n for each in self.members for n in each.untrained_inputs})
        self.by_position = all(member.by_position for member in self.members)
        self.is_opaque = any(member.is_opaque for member in self.members)
        self.is_survival = any(member.is_survival for member in self.members)
        self.coded_columns = tuple({name for each in self.members for name in each.coded_columns})
        self.labels = {name: own for each in self.members for name, own in each.labels.items()}
        self.optional_labels = tuple(self.labels)
        self.group_columns = tuple({name for each in self.members for name in each.group_columns})
        self.groups = next((each.groups for each in self.members if each.groups), None)
        links = {member.link for member in self.members}
        self.link = links.pop() if len(links) == 1 else None
        #: Each member's probability, or None for one that is not a quantile regressor.
        self.levels: list[Any] = [member.quantile for member in self.members]

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        forecasts = [member.forecast(X, **_taken_by(member, inputs)) for member in self.members]
        features = _union([forecast.features for forecast in forecasts])
        base = self._combine([forecast.prediction for forecast in forecasts])
        masks = [each.is_known for each in forecasts if each.is_known is not None]
        is_known = np.any(masks, axis=0) if masks else None
        return _JointForecast(base, features, is_known, parts=forecasts)

    def for_new_groups(self) -> Self:
        return self._with([member.for_new_groups() for member in self.members])

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        assert isinstance(forecast, _JointForecast)
        pairs = zip(self.members, forecast.parts, strict=True)
        return any(member.was_trained_on(X, y, own) for member, own in pairs)

    def without_base_score(self) -> Self | None:
        members = [member.without_base_score() or member for member in self.members]
        return None if members == self.members else self._with(members)

    def _with(self, members: list[Adapter]) -> Self:
        ensemble = copy(self)
        ensemble.members = members
        return ensemble

    def suggests_margin(self) -> bool:
        return any(member.suggests_margin() for member in self.members)

    def _combine(self, predictions: list[Prediction]) -> Distribution:
        is_ensemble = len(set(self.levels)) == 1
        dists = [dist for each in predictions if (dist := each.own_distribution) is not None]
        if is_ensemble and len(dists) == len(predictions):
            return on_curves(Mixture, dists)
        values = np.column_stack([each.centre() for each in predictions])
        if is_ensemble:
            return Empirical(values)
        if None in self.levels or len(set(self.levels)) < len(self.levels):
            raise ValueError(
                f"The quantile levels of the models in model are {self.levels}, but each needs one "
                "of its own. Name them in a dict, such as {0.05: low, 0.5: median, 0.95: high}."
            )
        order = np.argsort(self.levels)
        return QuantileGrid(np.sort(self.levels), values[:, order])


class QuantileSetAdapter(EnsembleAdapter):
    """A dict from each probability to the model of that quantile."""

    def __init__(self, model: Mapping[float, Model], **options: Any) -> None:
        if len(model) > 1 and all(isinstance(key, str) for key in model):
            raise ValueError(
                "Each key of a dict of quantile models must be a probability. A dict of one model "
                f"for each response needs X, and all of {list(model)} as y."
            )
        levels = [checks.number("Each key of a dict of quantile models", key) for key in model]
        super().__init__(model.values(), **options)
        for level, own in zip(levels, self.levels, strict=True):
            if not 0 < level < 1:
                raise ValueError(f"model must have keys between 0 and 1, but one is {level:g}.")
            if own is not None and not np.isclose(level, own):
                raise ValueError(f"model[{level:g}] was trained for the quantile at {own:g}.")
        self.model, self.levels = model, levels


def _taken_by(member: Adapter, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return {name: inputs[name] for name in (*member.row_inputs, *member.labels) if name in inputs}


def _union(features: list[Table]) -> Table:
    """Every named covariate that some member uses. Without names, the first member's."""
    if not all(isinstance(table, pd.DataFrame) for table in features):
        return features[0]
    return pd.DataFrame({name: c.array for table in features for name, c in table.items()})
