"""What cross-validation needs of a model: its training rows, and a way to fit it again."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.errors import InputError, Part, Term
from quantrecal.frames import Table
from quantrecal.models.keywords import RowInput

#: Values that went through a function and its inverse agree to this share of their size.
_ROUNDING = 1e-9
#: A fit's own fitted values agree with its predictions to this share of the largest.
_SAME_FIT = 1e-5

REFIT_ADVICE = Term(
    "Pass refit=, a function from (X, y) to a model that is trained as this one was.",
    "Pass refit =, a function from a data frame to a model that is trained as this one was.",
)


class TrainingRows(NamedTuple):
    """The rows that a fit holds, as the arguments of `recalibrate`."""

    X: Table
    y: Array | str
    sample_weight: RowInput
    groups: RowInput
    #: The row inputs, by a column's name wherever there is one.
    keywords: dict[str, Any]


class Refitter(ABC):
    """Fits copies of a model to rows that are given by their positions in X."""

    #: How far the forecasts of a copy on all the rows may lie from the model's own: the mean
    #: squared difference, as a share of the mean squared error.
    tolerance = 0.01
    #: Whether that is tested even where the folds' forecasts give no cause for doubt.
    is_always_tested = False
    #: Whether the model is known to have been fitted just as its copies are.
    is_trusted = False
    #: Whether the model is a function of few coefficients, in which no single row counts for much.
    is_parametric = False
    #: Whether it is also shrunk by a penalty.
    is_penalised = False
    #: Whether several copies may be fitted at once, in threads.
    is_parallel = False
    #: Whether the model's own weights count how many cases each row stands for.
    counts_cases = False
    #: The `span` of the design matrix, for a model with unpenalised coefficients.
    basis: Array | None = None
    #: Why a copy may fail to reproduce the model.
    likely_causes = "X and y may not be its training rows."

    @abstractmethod
    def fit(self, rows: Array) -> Model:
        """A fitted copy. It raises an error if the fit fails or does not converge."""

    def estimable(self, train: Array, test: Array) -> Array:
        """Those of the rows `test` whose forecast the rows `train` determine."""
        if self.basis is None:
            return test
        return test[np.isclose(undetermined(self.basis, train)[test], 0).all(axis=1)]


def cannot_refit(*cause: Part) -> InputError:
    parts = ("The model cannot be refitted faithfully. ", *cause, " ", REFIT_ADVICE)
    return InputError(*parts, argument="refit")


def by_name(X: Table, values: Array) -> Array | str:
    """The name of the column of X that holds `values`, or else those, less any rounding errors."""
    for name, column in X.items() if isinstance(X, pd.DataFrame) else ():
        if isinstance(name, str) and column.dtype.kind in "biuf":
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            if np.allclose(numbers, values, rtol=_ROUNDING, atol=_ROUNDING * np.ptp(values)):
                return name
    return np.where(np.isclose(values, values.round(), _ROUNDING, atol=0), values.round(), values)


def pair_rows(own: Array, given: Array) -> Array:
    """Each `given` row's position among the fit's `own`. A row is its prediction and its y."""

    def agree(first: Array, second: Array) -> bool:
        return bool((abs(first - second) <= _SAME_FIT * abs(own).max(axis=0)).all())

    if len(own) == len(given):
        if agree(own, given):
            return np.arange(len(own))
        # Single precision keeps rounding errors out of the order.
        own_order, order = (np.lexsort(each.T.astype(np.float32)) for each in (own, given))
        if agree(own[own_order], given[order]):
            return own_order[order.argsort()]
    raise InputError(
        f"cv says that the model was trained on these rows, but they are not the {len(own):,} rows "
        "that the fit holds. Leave cv out for held-out rows, or leave the rows out too.",
        argument="cv",
    )


def span(design: Array) -> Array:
    """Orthonormal columns that span those of a design matrix, whatever their units."""
    return linalg.orth(design / np.fmax(abs(design).max(axis=0), np.finfo(float).tiny))


def undetermined(basis: Array, train: Array) -> Array:
    """Each row's loadings on the directions of a design that only rows outside `train` have.

    `basis` is the design's `span`. Such a direction belongs to a rare
    level or cell, and a row with any loading on it has no forecast from `train`.
    """
    left_out = np.delete(basis, train, axis=0)
    shares, directions = np.linalg.eigh(left_out.T @ left_out)
    return basis @ directions[:, np.isclose(shares, 1, rtol=0, atol=np.finfo(float).eps ** 0.5)]
