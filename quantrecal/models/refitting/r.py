"""Refit a model that was fitted in R, which fits the copies itself."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Literal, Self, TypeAlias

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.adapters.r import LeftSide, RAdapter, as_frame, side_transform
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.refitting.base import Refitter, TrainingRows, by_name, pair_rows, span
from quantrecal.models.refitting.estimators import FunctionRefitter
from quantrecal.models.refitting.statsmodels import StatsmodelsRefitter

#: A regression with a family, any other model that R can fit again, or the user's `refit`.
Kind: TypeAlias = Literal["parametric", "other", "function"]

_TOLERANCES = {
    "parametric": StatsmodelsRefitter.tolerance,
    "other": Refitter.tolerance,
    "function": FunctionRefitter.tolerance,
}


class RRefitter(Refitter):
    """`fit_copy` takes positions from 1. `design` is that of any unpenalised coefficients."""

    likely_causes = "Its data, or a variable that its call names, may have changed since."

    def __init__(
        self,
        fit_copy: Callable[[Array], Model],
        design: Array | None,
        kind: Kind,
        counts_cases: bool,
    ) -> None:
        self.fit_copy = fit_copy
        self.basis = None if design is None else span(design)
        self.tolerance = _TOLERANCES[kind]
        self.is_parametric = kind == "parametric"
        self.is_always_tested = self.is_parametric
        self.counts_cases = counts_cases

    @classmethod
    def of(cls, adapter: RAdapter, X: Table, y: Array, inputs: Mapping[str, Array]) -> Self:
        """For a fit that was handed to Python."""
        rows, fit, places = as_frame(X), adapter.fit, None
        fitted = fit.forecast(rows, inputs).fitted
        if fitted is not None and (training := fit.training_in_use()):
            places = places_in_training(y, fit.transform, training | {"new_fitted": fitted})
        refitting = fit.refitting(rows, places)

        def fit_copy(train: Array) -> RAdapter:
            refitted = copy(adapter)
            refitted.fit = refitting.copy(train)
            return refitted

        kind: Kind = "parametric" if refitting.is_parametric else "other"
        return cls(fit_copy, refitting.design, kind, refitting.counts_cases)

    def fit(self, rows: Array) -> Model:
        return self.fit_copy(rows + 1)


def places_in_training(y: Array, side: LeftSide, training: Mapping[str, Array]) -> Array:
    """Each row's position among those that the fit holds, from 1."""
    with np.errstate(all="ignore"):
        given = np.c_[training["new_fitted"], side_transform(side).forward(y)]
    return pair_rows(np.c_[training["fitted"], training["y"]], given) + 1


def r_training_rows(adapter: RAdapter) -> TrainingRows | None:
    """R computes the row inputs, the weights and the groups from the rows themselves."""
    if (found := adapter.fit.own_rows()) is None:
        return None
    X, target = found
    y = side_transform(adapter.fit.transform).inverse(target)
    return TrainingRows(X, by_name(X, y), None, None, {})
