"""A model's second matrix: that of its zeros, its precision or its random effects."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.design import require_finite, side_by_side
from quantrecal.adapters.statsmodels.formula import level_codes
from quantrecal.adapters.statsmodels.training import column_holding, training_frame
from quantrecal.checks import Array
from quantrecal.frames import Table


class UntracedColumnError(ValueError):
    """A column of a training matrix that cannot be made for new rows."""


class SecondDesign:
    """statsmodels keeps no formula for this matrix, so its columns are known by their values.

    Each is a constant, a column of the first matrix, a column of X, or marks a level of one.
    """

    def __init__(self, model: Model, argument: str, given: Table) -> None:
        self.argument = argument
        self.training = np.asarray(given, dtype=np.float64).reshape(len(model.endog), -1)
        self.constants: dict[int, float] = {}
        self.shared: dict[int, int] = {}
        self.named: dict[int, Hashable] = {}
        #: The column of X, all of its levels, and the place of the level that is marked.
        self.indicators: dict[int, tuple[Hashable, list[Hashable], int]] = {}
        frame = frames.as_pandas(given)
        for j, column in enumerate(self.training.T):
            own = None if frame is None else frame.columns[j]
            if (column == column[0]).all():
                self.constants[j] = column[0]
            elif (same := (column == model.exog.T).all(axis=1)).any():
                self.shared[j] = same.argmax()
            elif name := column_holding(model, pd.Series(column, name=own)):
                self.named[j] = name
            elif indicator := _indicator(training_frame(model), column):
                self.indicators[j] = indicator
            else:
                raise UntracedColumnError(
                    f"Column {j} of {argument} has no name and is not in exog, so it cannot be "
                    f"found in new rows. Fit with {argument} as a data frame."
                )

    def read(self, X: Table, first: Array, covariates: Table) -> tuple[Array, Table]:
        """The matrix, and the first matrix's covariates with this one's added."""
        matrix = np.empty((len(first), self.training.shape[1]))
        matrix[:, list(self.constants)] = list(self.constants.values())
        matrix[:, list(self.shared)] = first[:, list(self.shared.values())]
        numeric = list(self.named.values())
        categorical = {name: "category" for name, _, _ in self.indicators.values()}
        names = list(dict.fromkeys([*numeric, *categorical]))
        if not names:
            return matrix, covariates
        frame = frames.as_pandas(X)
        if frame is None:
            raise TypeError(f"X must be a data frame to have {self.argument}'s columns {names}.")
        own = frames.select(frame, names).reset_index(drop=True)
        matrix[:, list(self.named)] = require_finite(checks.numbers("X", own[numeric]), numeric)
        for j, (name, levels, place) in self.indicators.items():
            matrix[:, j] = level_codes(name, own[name], levels) == place
        return matrix, side_by_side(covariates, own.astype(categorical))


def _indicator(frame: pd.DataFrame, column: Array) -> tuple[Hashable, list[Hashable], int] | None:
    for name, values in frame.items():
        codes, levels = pd.factorize(values)
        marked = codes[column.argmax()]
        if marked >= 0 and np.array_equal(codes == marked, column):
            return name, levels.tolist(), marked
    return None
