"""Split a model's training rows into folds, on each of which it is fitted again."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, check_cv

from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.sample.serial import time_blocks

#: A number of folds, a splitter, or pairs of training and test rows.
CV: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]

#: The earliest of this many parts of a history is only trained on. A copy that had less would be
#: too unlike the model.
_PARTS_OF_HISTORY = 3

_LEAKS = (
    "cv must follow {}, but a fold trains on {}, so the intervals would be too narrow. "
    "Give cv a number of folds instead."
)


class Fold(NamedTuple):
    """Positions of rows. No row is tested in two folds."""

    train: Array
    test: Array


def dealt_folds(units: Array, count: int, rng: np.random.Generator) -> list[Fold]:
    """Folds of whole units, of about equal size. `units` numbers them from 0."""
    sizes = np.bincount(units)
    places = np.lexsort([rng.random(len(sizes)), -sizes]).argsort()
    return _leaving_out(places[units] % count)


def folds_within(groups: Array, rows: Array, count: int, rng: np.random.Generator) -> list[Fold]:
    """Folds that each take a share of every group. `rows` numbers the rows from 0, in any order."""
    places = np.lexsort([rng.random(len(rows))[rows], groups]).argsort()
    return _leaving_out(places % count)


def block_folds(time: Array, count: int) -> list[Fold]:
    """Stretches of time, each forecast from both its past and its future."""
    return _leaving_out(time_blocks(time, count))


def forward_folds(time: Array, cutoff: Array | None, count: int) -> list[Fold]:
    """Stretches of time, each forecast from the outcomes that were known when it began."""
    blocks = time_blocks(time, _PARTS_OF_HISTORY * count)
    later = np.arange(max(1, (blocks.max() + 1) // _PARTS_OF_HISTORY), blocks.max() + 1)
    folds = []
    for stretch in filter(len, np.array_split(later, count)):
        is_tested, is_known = np.isin(blocks, stretch), blocks < stretch[0]
        if cutoff is not None:
            is_known &= time <= cutoff[is_tested].min()
        folds.append(Fold(np.flatnonzero(is_known), np.flatnonzero(is_tested)))
    return folds


def given_folds(cv: CV, X: Table, y: Array, groups: Array | None) -> list[Fold]:
    """A splitter's folds. A row that it tests several times counts in the first."""
    positions = np.arange(len(y))
    is_untested = np.ones(len(y), dtype=bool)
    folds = []
    for train, test in check_cv(cv).split(X, y, groups):
        train, test = positions[train], positions[test]
        if np.isin(test, train).any():
            raise ValueError("cv must keep each split's test rows out of its training rows.")
        test = test[is_untested[test]]
        is_untested[test] = False
        folds.append(Fold(train, test))
    return folds


def check_independent(folds: list[Fold], groups: Array | None, time: Array | None) -> None:
    """Refuse folds that train on the future, or without a time on the groups that they test."""
    for train, test in folds:
        if time is not None:
            if time[train].max(initial=-np.inf) > time[test].min(initial=np.inf):
                raise InputError(_LEAKS.format("time", "later rows than it tests"), argument="cv")
        elif groups is not None and np.isin(groups[test], groups[train]).any():
            raise InputError(_LEAKS.format("groups", "groups that it tests"), argument="cv")


def testing_only(is_wanted: Array, folds: list[Fold]) -> list[Fold]:
    """The folds with only the test rows in a mask, and without those that are left with none."""
    folds = [Fold(train, test[is_wanted[test]]) for train, test in folds if is_wanted[test].any()]
    if not folds:
        raise ValueError("cv must test at least one row with a positive weight.")
    return folds


def are_forward(folds: list[Fold]) -> bool:
    """Whether every fold trains only on rows above those that it tests, as for a time series."""
    return all(train.max(initial=-1) < test.min() for train, test in folds)


def _leaving_out(labels: Array) -> list[Fold]:
    masks = (labels == label for label in np.unique(labels))
    return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]
