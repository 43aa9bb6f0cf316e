"""The design matrix of a statsmodels fit for new rows."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.formula import FormulaDesign
from quantrecal.checks import Array
from quantrecal.frames import Table


class MatrixDesign:
    """Reads new rows for a model that was given its matrix: by name if both have names."""

    def __init__(self, model: Model) -> None:
        self.width = model.exog.shape[1]
        given = frames.as_pandas(model.data.orig_exog)
        self.names = None if given is None else given.columns.tolist()
        self.columns = self.names or list(range(self.width))
        #: The intercept's place and value, if there is one.
        place = model.data.const_idx
        self.constant = None if place is None else (place, model.exog[0, place])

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


def read_design(model: Model) -> FormulaDesign | MatrixDesign:
    return FormulaDesign(model) if hasattr(model, "formula") else MatrixDesign(model)


def require_finite(matrix: Array, names: list[Hashable]) -> Array:
    """`matrix`, unless a column has NaN or an infinity."""
    valid = np.isfinite(matrix)
    if not valid.all():
        j = int(valid.all(axis=0).argmin())
        checks.require(f"The model's column {names[j]!r}", matrix[:, j], valid[:, j], "finite in X")
    return matrix


class InflationDesign:
    """The second matrix of a zero-inflated model, which statsmodels takes apart from the first.

    Each of its columns is a constant, a column of the first matrix, or a named column of X.
    """

    def __init__(self, model: Model) -> None:
        given = frames.as_pandas(model.model_infl.data.orig_exog)
        self.constants, self.shared, self.named = {}, {}, {}
        for j, column in enumerate(model.exog_infl.T):
            if (column == column[0]).all():
                self.constants[j] = column[0]
            elif (same := (column == model.exog.T).all(axis=1)).any():
                self.shared[j] = same.argmax()
            elif given is not None:
                self.named[j] = given.columns[j]
            else:
                raise ValueError(
                    f"Column {j} of exog_infl has no name and is not in exog, so it cannot be "
                    "found in new rows. Fit with exog_infl as a data frame."
                )
        self.width = model.exog_infl.shape[1]

    def read(self, X: Table, first: Array, covariates: Table) -> tuple[Array, Table]:
        """The matrix, and the first matrix's covariates with this one's added."""
        matrix = np.empty((len(first), self.width))
        matrix[:, list(self.constants)] = list(self.constants.values())
        matrix[:, list(self.shared)] = first[:, list(self.shared.values())]
        if not self.named:
            return matrix, covariates
        names, frame = list(self.named.values()), frames.as_pandas(X)
        if frame is None:
            raise TypeError(f"X must be a data frame to have exog_infl's columns {names}.")
        own = require_finite(checks.numbers("X", frames.select(frame, names)), names)
        matrix[:, list(self.named)] = own
        joined = pd.concat([pd.DataFrame(covariates), pd.DataFrame(own, columns=names)], axis=1)
        return matrix, joined.loc[:, ~joined.columns.duplicated()]
