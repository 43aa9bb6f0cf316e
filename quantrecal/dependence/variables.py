"""The columns in which dependence is sought."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.checks import Array
from quantrecal.dependence.model import renumbered
from quantrecal.sample.encoding import Encoder, level_text

_SAME_QUANTITY = 0.8


@dataclass(frozen=True, eq=False)
class Variable:
    name: Hashable
    #: Numbers, or the codes of categories.
    values: Array
    is_category: bool = False

    def __getitem__(self, rows: Array) -> Variable:
        return Variable(self.name, self.values[rows], self.is_category)

    @cached_property
    def codes(self) -> Array:
        """Each row's place among the sorted values. Missing values come last."""
        return renumbered(self.values)

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def restates(self, other: Variable) -> bool:
        """Whether the two are so correlated as to be readings of one quantity."""
        if min(self.count, other.count) == 1:
            return False
        return bool(abs(np.corrcoef(self.codes, other.codes)[0, 1]) > _SAME_QUANTITY)


def encoded_variables(table: Array, encoder: Encoder | None) -> list[Variable]:
    """The features in `table`, with each category's indicators joined into one variable."""
    variables, start = [], 0
    for column in () if encoder is None else encoder.columns:
        name = f"feature {column.name}" if isinstance(column.name, int) else column.name
        width = len(column.levels) if column.form == "category" else 1
        block, start = table[:, start : start + width], start + width
        if column.form == "category":
            variables.append(Variable(name, block @ np.arange(1, width + 1), is_category=True))
        else:
            variables.append(Variable(name, block[:, 0]))
    return variables


def frame_variables(frame: pd.DataFrame | None) -> list[Variable]:
    """The columns of a user's table, of any type. Those that hold lists are left out."""
    variables = []
    for name, given in () if frame is None else frame.items():
        column = frames.without_arrow(given)
        if frames.is_number(column.dtype):
            variables.append(Variable(name, column.to_numpy(float, na_value=np.nan)))
        elif column.dtype != object or all(map(pd.api.types.is_hashable, column)):
            codes, levels = pd.factorize(column, use_na_sentinel=False)
            ranks = np.argsort([level_text(level) for level in levels]).argsort()
            variables.append(Variable(name, ranks[codes], is_category=True))
    return variables
