"""The design matrix of a `GLMGam`: its linear part, and then its smoother's basis."""

import numpy as np
import pandas as pd
from statsmodels.gam.smooth_basis import UnivariateBSplines

from quantrecal import checks, frames
from quantrecal.adapters.base import Model
from quantrecal.adapters.statsmodels.design import (
    Design,
    MatrixDesign,
    formula_spec,
    require_finite,
    side_by_side,
)
from quantrecal.adapters.statsmodels.formula import FormulaDesign
from quantrecal.adapters.statsmodels.training import column_holding, has_formula
from quantrecal.checks import Array
from quantrecal.frames import Table


class SmoothDesign:
    """The smoothed variables are found by name, or else are the last columns of X."""

    def __init__(self, model: Model) -> None:
        self.smoother = model.smoother
        self.columns = list(model.exog_names)
        self.linear: Design | None = None
        if has_formula(model):
            self.linear = FormulaDesign(formula_spec(model, "_linear"), model.data.frame)
        elif model.k_exog_linear:
            self.linear = MatrixDesign(model.data_linear)
        variables = zip(self.smoother.x.T, self.smoother.variable_names, strict=True)
        self.names = [column_holding(model, pd.Series(x, name=name)) for x, name in variables]
        #: Whether those are the user's names. Unnamed variables are called x0, x1 and so on.
        self.is_named = has_formula(model) or self.names[0] != "x0"
        if None in self.names and self.is_named:
            raise ValueError(
                "The smoother's variables are not columns of the formula's data, so they cannot "
                "be found in new rows. Build it from those, as in BSplines(data[columns], ...)."
            )
        ranges = [_range(each) for each in self.smoother.smoothers]
        self.lowest, self.highest = np.transpose(ranges)

    def read(self, X: Table) -> tuple[Array, Table]:
        """The design matrix, and the covariates of both parts."""
        rest, smoothed = self._separate(X)
        require_finite(smoothed, self.names)
        basis = np.empty((0, self.smoother.dim_basis))
        if len(smoothed):
            basis = self.smoother.transform(smoothed.clip(self.lowest, self.highest))
        own = pd.DataFrame(smoothed, columns=self.names)
        if self.linear is None:
            return basis, own
        matrix, covariates = self.linear.read(rest)
        return np.hstack([matrix, basis]), side_by_side(covariates, own)

    def _separate(self, X: Table) -> tuple[Table, Array]:
        """What the linear part reads, and the smoothed variables."""
        frame = frames.as_pandas(X)
        if frame is not None and self.is_named:
            is_positional = isinstance(self.linear, MatrixDesign) and self.linear.names is None
            smoothed = checks.numbers("X", frames.select(frame, self.names))
            return frame.drop(columns=self.names) if is_positional else frame, smoothed
        matrix = checks.numbers("X", X if frame is None else frame)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        start = len(self.linear.columns) if self.linear else 0
        if matrix.shape[1:] != (start + len(self.names),):
            raise ValueError(
                f"X must have the {start} columns of exog and then the smoother's "
                f"{len(self.names)} variables, but its shape is {matrix.shape}."
            )
        rest = matrix[:, :start] if frame is None else frame.iloc[:, :start]
        return rest, matrix[:, start:]


def _range(smoother: Model) -> tuple[float, float]:
    """statsmodels has no B-spline beyond the outer knots, so the curve is held level there."""
    if isinstance(smoother, UnivariateBSplines):
        return smoother.knots.min(), smoother.knots.max()
    return -np.inf, np.inf
