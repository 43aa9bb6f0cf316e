"""Give a frame's columns the types on which a model was trained, whatever types they came in."""

from collections.abc import Collection, Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.encoding import level_text

#: pandas' code for a missing category.
_MISSING = -1


class Levels:
    """The labels of one categorical column, in the order of the model's codes.

    A label is known by its text, so a code never depends on the other rows in a batch.
    `allows_new` reads any other label as missing, where it would be an error.
    """

    def __init__(self, labels: Iterable[Hashable], allows_new: bool = False) -> None:
        self._dtype = pd.CategoricalDtype(list(labels))
        self._codes = {level_text(label): j for j, label in enumerate(self._dtype.categories)}
        self._allows_new = allows_new

    def categorical(self, column: pd.Series) -> pd.Categorical:
        positions, found = pd.factorize(frames.without_arrow(column))
        codes = [self._codes.get(level_text(label), _MISSING) for label in found]
        if _MISSING in codes and not self._allows_new:
            raise ValueError(
                f"The column {column.name!r} of X has the level {found[codes.index(_MISSING)]!r}, "
                "which the model does not know."
            )
        return pd.Categorical.from_codes(np.array([*codes, _MISSING])[positions], dtype=self._dtype)


def with_levels(
    X: Table, names: Collection[Hashable], levels: Mapping[Hashable, list[Hashable]]
) -> Table:
    """X with the named columns as categories with these levels, or else with X's own.

    A column of numbers without levels holds the codes themselves.
    """
    frame = frames.as_pandas(X)
    if frame is None:
        return X
    if not set(names) <= set(levels):
        levels = frames.declared_levels(X) | dict(levels)
    columns = {}
    for position, (name, column) in enumerate(frame.items()):
        if name in names and name in levels:
            columns[position] = Levels(levels[name]).categorical(column)
        elif name in names and column.dtype.kind not in "biuf":
            raise ValueError(
                f"The model kept no labels for the column {name!r} of X, only their codes. Give "
                "it the training levels in their order, as a pandas category or a polars Enum."
            )
    return with_columns(frame, columns)


def holds_labels(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(frames.without_arrow(column)) in ("string", "categorical")


def as_floats(frame: pd.DataFrame, but: Collection[int] = ()) -> dict[int, Array]:
    """By position, the floats in each column that is not yet of a NumPy type for numbers."""
    return {
        position: checks.numbers(f"The column {name!r} of X", frame.iloc[:, position])
        for position, (name, dtype) in enumerate(frame.dtypes.items())
        if position not in but and not frames.is_number(dtype)
    }


def with_columns(
    frame: pd.DataFrame, columns: Mapping[int, Array | pd.Categorical]
) -> pd.DataFrame:
    """The frame with these columns in place of those at their positions. It is not changed."""
    if not columns:
        return frame
    frame = frame.copy(deep=False)
    for position, values in columns.items():
        frame.isetitem(position, values)
    return frame
