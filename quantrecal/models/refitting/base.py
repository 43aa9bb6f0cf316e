"""What cross-validation needs of a model: its training rows, and a way to fit it again."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.errors import InputError, Part, Term
from quantrecal.frames import Table
from quantrecal.models.keywords import RowInput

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
    #: Whether several copies may be fitted at once, in threads.
    is_parallel = False
    #: Whether the model's own weights count how many cases each row stands for.
    counts_cases = False
    #: Why a copy may fail to reproduce the model.
    likely_causes = "X and y may not be its training rows."

    @abstractmethod
    def fit(self, rows: Array) -> Model:
        """A fitted copy. It raises an error if the fit fails or does not converge."""

    def estimable(self, train: Array, test: Array) -> Array:
        """Those of the rows `test` whose forecast the rows `train` determine."""
        return test


def cannot_refit(*cause: Part) -> InputError:
    parts = ("The model cannot be refitted faithfully. ", *cause, " ", REFIT_ADVICE)
    return InputError(*parts, argument="refit")


def undetermined(basis: Array, train: Array) -> Array:
    """Each row's loadings on the directions of a design that only rows outside `train` have.

    `basis` has orthonormal columns that span the design's. Such a direction belongs to a rare
    level or cell, and a row with any loading on it has no forecast from `train`.
    """
    left_out = np.delete(basis, train, axis=0)
    shares, directions = np.linalg.eigh(left_out.T @ left_out)
    return basis @ directions[:, np.isclose(shares, 1, rtol=0, atol=np.finfo(float).eps ** 0.5)]
