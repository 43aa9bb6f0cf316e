"""What the adapters of statsmodels' regressions share.

statsmodels' own `predict` drops rows with NaN and forgets offsets and exposures, and its
`get_distribution` is wrong on new rows. So forecasts come from the coefficients and the family.
"""

from abc import abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Self, TypeAlias

import numpy as np

from quantrecal import checks
from quantrecal.adapters.base import Adapter, Forecast, Model
from quantrecal.adapters.statsmodels.design import Design, read_design, require_finite
from quantrecal.adapters.statsmodels.response import response_transform
from quantrecal.adapters.statsmodels.second_design import SecondDesign
from quantrecal.adapters.statsmodels.training import column_holding
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.frames import Table
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import Prediction, as_prediction
from quantrecal.response.transforms import IDENTITY, Transform
from quantrecal.sample.overlap import reused, row_keys

#: Every row input, as one value a row or as its neutral value.
Inputs: TypeAlias = Mapping[str, Array | float]

#: The value at which each row input has no effect.
NEUTRAL = {"offset": 0.0, "exposure": 1.0, "var_weights": 1.0, "trials": 1.0}


class Regression(Adapter):
    """A linear predictor, and a subclass's way from there to a forecast."""

    binomial = False
    #: The model's second matrix, if it has one. `_base` gets it joined to the first.
    second: SecondDesign | None = None

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._read_estimates(model)
        self.groups = self._read_groups()
        self.design = self._read_design()
        self.transform = self._read_transform()
        trained = self._training_inputs()
        self.row_inputs = tuple(trained)
        #: The row inputs that had an effect in training, which new rows need too.
        self.trained = {
            name: np.asarray(values, dtype=np.float64)
            for name, values in trained.items()
            if values is not None and np.any(values != NEUTRAL[name])
        }
        self.untrained_inputs = tuple(name for name in trained if name not in self.trained)

    def _read_estimates(self, fit: Model) -> None:
        self.params = np.asarray(fit.params)

    def with_fit(self, fit: Model) -> Self:
        """A copy that reads rows as this adapter does, for a fit to a part of the same matrix."""
        adapter = copy(self)
        adapter.model = fit
        adapter._read_estimates(fit)
        return adapter

    def _training_inputs(self) -> dict[str, Array | None]:
        """Every row input that the model takes, with its training values or None."""
        return {}

    @abstractmethod
    def _base(self, matrix: Array, inputs: Inputs) -> Distribution | PointPrediction: ...

    def forecast(self, X: Table, **inputs: Array) -> Forecast:
        if missing := [name for name in self.trained if name not in inputs]:
            raise ValueError(
                f"{missing[0]} is needed for these rows, since the model was fitted with it. Pass "
                f"{missing[0]}= as an array or the name of a column."
            )
        for name in inputs.keys() & {"exposure", "var_weights"}:
            checks.positive(name, inputs[name])
        matrix, covariates = self._read(X)
        return Forecast(self._base(matrix, NEUTRAL | inputs), covariates)

    def was_trained_on(self, X: Table, y: Array, forecast: Forecast) -> bool:
        trials = self.training_inputs().get("trials", 1)
        outcomes = self.model.model.endog[self.rows_in_use()] * trials
        seen = row_keys(outcomes, self.fitted().centre())
        return reused(row_keys(self.transform.of_response(y), forecast.prediction.centre()), seen)

    def rows_in_use(self) -> Array:
        """The positions of the fit's rows. One of zero weight or no trials had no part in it."""
        is_used = np.ones(len(self.model.model.endog), dtype=bool)
        for name in self.trained.keys() & {"var_weights", "trials"}:
            is_used &= self.trained[name] > 0
        return np.flatnonzero(is_used)

    def training_inputs(self) -> dict[str, Array]:
        """The row inputs of the rows in use."""
        rows = self.rows_in_use()
        return {name: values[rows] for name, values in self.trained.items()}

    def fitted(self) -> Prediction:
        """The prediction for the rows in use, without any effects of their groups."""
        matrix = self._training_matrix()[self.rows_in_use()]
        return as_prediction(self._base(matrix, NEUTRAL | self.training_inputs()))

    def _read_groups(self) -> str | None:
        groups = getattr(self.model.model, "groups", None)
        return None if groups is None else column_holding(self.model.model, groups)

    def _read_transform(self) -> Transform:
        return response_transform(self.model.model, is_ratio=self.binomial)

    def _read_design(self) -> Design:
        return read_design(self.model.model)

    def _read(self, X: Table) -> tuple[Array, Table]:
        matrix, covariates = self.design.read(X)
        require_finite(matrix, self.design.columns)
        if self.second is None:
            return matrix, covariates
        second, covariates = self.second.read(X, matrix, covariates)
        return np.hstack([matrix, second]), covariates

    def _split(self, matrix: Array) -> list[Array]:
        """The first matrix and the second."""
        return np.hsplit(matrix, [len(self.design.columns)])

    def _training_matrix(self) -> Array:
        first = self.model.model.exog
        return first if self.second is None else np.hstack([first, self.second.training])

    def _offsets(self) -> dict[str, Array | None]:
        """statsmodels keeps the log of the exposure."""
        offset, logged = (getattr(self.model.model, name, None) for name in ("offset", "exposure"))
        return {"offset": offset, "exposure": None if logged is None else np.exp(logged)}

    def _refuse_transform(self) -> None:
        if self.transform != IDENTITY:
            raise ValueError(
                f"The response {self.model.model.endog_names!r} can be undone only for a Gaussian "
                "model. Fit y itself, with a log link."
            )


def linear_predictor(matrix: Array, coefficients: Array, inputs: Inputs) -> Array:
    return matrix @ coefficients + inputs["offset"] + np.log(inputs["exposure"])
