"""The design matrix of a statsmodels fit for new rows."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.formula import FormulaDesign
from quantrecal.adapters.statsmodels.training import has_formula
from quantrecal.checks import Array
from quantrecal.frames import Table


class Design(Protocol):
    #: The names of the matrix's columns.
    columns: list[Any]

    def read(self, X: Table) -> tuple[Array, Table]:
        """The design matrix of the rows X, and their covariates."""


class MatrixDesign:
    """Reads new rows for a model that was given its matrix: by name if both have names."""

    def __init__(self, data: Any) -> None:
        """`data` is statsmodels' `ModelData`."""
        self.width = data.exog.shape[1]
        given = frames.as_pandas(data.orig_exog)
        self.names = None if given is None else given.columns.tolist()
        self.columns = self.names or list(range(self.width))
        #: The intercept's place and value, if there is one.
        place = data.const_idx
        self.constant = None if place is None else (place, data.exog[0, place])

    def read(self, X: Table) -> tuple[Array, Table]:
        """The design matrix, and its columns other than the constant."""
        frame = frames.as_pandas(X)
        if frame is not None and self.names is not None:
            X = self._by_name(frame, self.names)
        matrix = checks.numbers("X", X if frame is None or self.names else frame)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        advice = " Add the constant, as in training: sm.add_constant(X, has_constant='add')."
        if matrix.shape[1:] != (self.width,):
            lacks_constant = self.constant and matrix.shape[1:] == (self.width - 1,)
            raise ValueError(
                f"X must have the model's {self.width} columns, but its shape is {matrix.shape}."
                + (advice if lacks_constant else "")
            )
        varying = list(range(self.width))
        if self.constant:
            place, value = self.constant
            name = f"Column {place} of X"
            order = "Are the columns in their training order?"
            rule = f"the model's constant, {value:g}"
            checks.require(name, matrix[:, place], matrix[:, place] == value, rule, order)
            varying.remove(place)
        if not varying:
            return matrix, None
        if self.names is None:
            return matrix, matrix[:, varying]
        return matrix, pd.DataFrame(matrix[:, varying], columns=[self.names[j] for j in varying])

    def _by_name(self, frame: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
        if self.constant and names[self.constant[0]] not in frame.columns:
            frame = frame.copy(deep=False)
            frame[names[self.constant[0]]] = self.constant[1]
        return frames.select(frame, names)


def read_design(model: Model) -> Design:
    if has_formula(model):
        return FormulaDesign(formula_spec(model.data), model.data.frame)
    return MatrixDesign(model.data)


def formula_spec(owner: Any, suffix: str = "") -> Any:
    """A parsed formula, which statsmodels calls `design_info` before 0.15."""
    names = vars(owner)
    return names.get(f"model_spec{suffix}") or names[f"design_info{suffix}"]


def require_finite(matrix: Array, names: Sequence[Hashable]) -> Array:
    """`matrix`, unless a column has NaN or an infinity."""
    valid = np.isfinite(matrix)
    if not valid.all():
        j = int(valid.all(axis=0).argmin())
        checks.require(f"The model's column {names[j]!r}", matrix[:, j], valid[:, j], "finite in X")
    return matrix


def side_by_side(covariates: Table, others: pd.DataFrame) -> pd.DataFrame:
    """Two parts' covariates, each once."""
    joined = pd.concat([pd.DataFrame(covariates), others], axis=1)
    return joined.loc[:, ~joined.columns.duplicated()]
