"""The test rows' `Dependence`, from what the user declared or from what the rows show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quantrecal import frames
from quantrecal.checks import Array
from quantrecal.dependence.detection import detect
from quantrecal.dependence.model import Dependence
from quantrecal.dependence.variables import Variable, frame_variables
from quantrecal.diagnostics.columns import Binned
from quantrecal.frames import Table
from quantrecal.models.layout import Layout
from quantrecal.sample.labels import read_labels, read_times, require_two_values
from quantrecal.sample.outcome import Outcome

#: A feature with fewer labels holds categories rather than ids.
_FEWEST_IDS = 50


class Declared(NamedTuple):
    """The user's `clusters` as codes and `time` as numbers, for the rows with weight."""

    clusters: Array | None
    time: Array | None

    @classmethod
    def read(cls, weights: Array, clusters: Any = None, time: Any = None) -> Declared | None:
        if clusters is None and time is None:
            return None
        rows, kept = len(weights), weights > 0
        if clusters is not None:
            clusters = read_labels("clusters", clusters, rows).codes[kept]
        if time is not None:
            time = read_times("time", time, rows)[kept]
        name, labels = ("clusters", clusters) if time is None else ("time", time)
        reason = "Such rows cannot tell a fault from what they share by chance."
        require_two_values(name, labels, reason)
        return cls(clusters, time)

    def dependence(self, scores: Array) -> Dependence:
        labels = {"clusters" if self.time is None else "series": self.clusters, "times": self.time}
        said = [f"{len(np.unique(v)):,} {name}" for name, v in labels.items() if v is not None]
        words = f"The rows come in {' and '.join(said)}"
        return Dependence.estimate(scores, np.ones(len(scores)), self.clusters, self.time, words)


def possible_ids(X: Table, features: Table, y: Outcome) -> list[Variable]:
    """X's columns that are no features, and the features that hold many labels.

    The latter count because a distribution or a function does not say which columns it uses.
    """
    labels = [
        column
        for column in frame_variables(frames.as_pandas(features))
        if np.array_equal(column.values, column.values.round()) and column.count >= _FEWEST_IDS
    ]
    return frame_variables(Layout.of(X, y, None).unused(X, features)) + labels


def find_dependence(
    scores: Array,
    y: Array,
    marks: list[Binned],
    columns: list[Binned],
    ids: Sequence[Variable] = (),
) -> Dependence | None:
    """Among rows with weight, in the user's order. None if they look independent.

    Copies and units are known by the columns `marks` or by `ids`. A fault may follow any of
    `columns`.
    """
    id_names = {str(column.name) for column in ids}
    marks = [column for column in marks if column.name not in id_names]
    others = [column for column in columns if column not in marks]
    found = detect(scores, y, _variables(marks), _variables(others), ids)
    if not found.findings:
        return None
    words = f"The rows show {' and '.join(found.findings)}"
    if found.unit_columns:
        words += (
            " (if new rows will have the same values, their like errors are a fault: give each "
            "row its own `clusters`)"
        )
    groups = found.copies if found.groups is None and found.time is None else found.groups
    return Dependence.estimate(scores, np.ones(len(y)), groups, found.time, words)


def _variables(columns: list[Binned]) -> list[Variable]:
    return [Variable(c.name, c.exact.astype(float), is_category=not c.ordered) for c in columns]
