"""Split rows as a scikit-learn `cv` argument says, for a model that is refitted on each fold."""

from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold, check_cv

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.frames import Table

#: A number of folds, a splitter, or pairs of training and test rows.
CV: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]
Seed: TypeAlias = int | np.random.RandomState | None


class Fold(NamedTuple):
    """Positions of rows."""

    train: Array
    test: Array


class CrossValidation(NamedTuple):
    #: Each split's training rows, and the wanted test rows that no earlier split had.
    folds: list[Fold]
    #: Whether every split trains only on rows above those it tests, as for a time series.
    is_forward: bool


def cross_validation(
    cv: CV, X: Table, y: Array, groups: ArrayLike | None, wanted: Array, random_state: Seed
) -> CrossValidation:
    """The splits that `cv` makes. Only the rows in the mask `wanted` are tested."""
    if isinstance(cv, Real):
        kind = KFold if groups is None else GroupKFold
        cv = kind(checks.whole_number("cv", cv, minimum=2), shuffle=True, random_state=random_state)
    positions = np.arange(len(y))
    untested = wanted.copy()
    folds = []
    is_forward = True
    for train, test in check_cv(cv).split(X, y, groups):
        train, test = positions[train], positions[test]
        if np.isin(test, train).any():
            raise ValueError("cv must keep each split's test rows out of its training rows.")
        is_forward &= bool(train.max(initial=-1) < test.min(initial=len(y)))
        test = test[untested[test]]
        untested[test] = False
        if len(test):
            folds.append(Fold(train, test))
    if not folds:
        raise ValueError("cv must test at least one row with a positive weight.")
    return CrossValidation(folds, is_forward)
