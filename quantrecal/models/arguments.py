"""What comes beside X with one value a row, given as values or as the name of a column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.keywords import RowInput
from quantrecal.sample.labels import holds_numbers, read_labels, read_times
from quantrecal.sample.outcome import Outcome, states_events
from quantrecal.sample.row_labels import RowLabels


def read_response(X: Table, y: ArrayLike | str) -> Array:
    """One finite outcome for each row of X, from values or a column's name."""
    y = checks.moderate("y", read_column("y", X, y))
    if checks.same_length(X=frames.count_rows(X), y=len(y)) == 0:
        raise ValueError("X and y are empty: at least one row is needed.")
    return y


def read_outcome(X: Table, y: Any, event: RowInput, entry: RowInput) -> Outcome:
    """`read_response`, for outcomes that may be censored or have entered late."""
    event = None if event is None else read_column("event", X, event)
    entry = None if entry is None else read_column("entry", X, entry)
    outcome = Outcome.read(y if states_events(y) else read_response(X, y), event, entry)
    read_response(X, outcome.values)
    return outcome


def read_column(name: str, X: Table, values: ArrayLike | str) -> Array:
    require_aligned(name, X, values)
    return checks.finite(name, pick_columns(X, values) if isinstance(values, str) else values)


def read_label(name: str, X: Table, values: RowInput) -> Table:
    """One label for each row of X, of any type. A single value that is not text serves them all."""
    rows = frames.count_rows(X)
    if isinstance(values, str):
        return pick_columns(X, values)
    if pd.api.types.is_scalar(values):
        return pd.Series([values]).repeat(rows)
    require_aligned(name, X, values)
    checks.same_length(**{"X": rows, name: frames.count_rows(values)})
    return values


def read_row_labels(X: Table, given: Mapping[str, RowInput]) -> RowLabels:
    """The labels of the rows X, each of which is `given` as values or as a column's name."""
    values = {name: read_label(name, X, required(name, value)) for name, value in given.items()}
    return RowLabels.read(frames.count_rows(X), **values)


def read_plain_label(name: str, X: Table, values: RowInput) -> Array:
    """`read_label` as numbers, durations or text, which a file can hold."""
    labels, rows = read_label(name, X, values), frames.count_rows(X)
    if name in ("time", "cutoff"):
        times = read_times(name, labels, rows)
        return times if holds_numbers(labels) else (1e6 * times).round().astype("timedelta64[us]")
    codes, names = read_labels(name, labels, rows)
    return np.array(names)[codes]


def is_at_hand(X: Table, values: RowInput) -> bool:
    """Whether there are values, or X has the column that is named."""
    return values in frames.column_names(X) if isinstance(values, str) else values is not None


def with_values(given: Mapping[str, RowInput]) -> dict[str, RowInput]:
    return {name: value for name, value in given.items() if value is not None}


def remembered(given: Mapping[str, RowInput]) -> dict[str, str | None]:
    """What later calls can reuse of each argument: its column's name, or None for values."""
    return {name: value if isinstance(value, str) else None for name, value in given.items()}


def required(name: str, value: RowInput) -> ArrayLike | str:
    if value is None:
        raise ValueError(f"{name} is needed for these rows, as it was in calibration.")
    return value


def require_aligned(name: str, X: Table, values: Table) -> None:
    """Refuse X's labels in another order, which pair the rows in two different ways."""
    if not all(isinstance(table, pd.DataFrame | pd.Series) for table in (X, values)):
        return
    if (
        len(values) == len(X)
        and not values.index.equals(X.index)
        and set(values.index) == set(X.index)
    ):
        raise ValueError(
            f"{name} has the index of X in another order. Pass {name}.loc[X.index] to pair "
            f"the rows by label, or {name}.to_numpy() to pair them by position."
        )


def pick_columns(X: Table, names: Any) -> Table:
    names = [names] if isinstance(names, str | int) else names
    if np.ndim(names) != 1 or np.asarray(names).dtype.kind == "f":
        raise TypeError("features must be column names or a function of X, so new rows have them.")
    frame = frames.as_pandas(X)
    if frame is not None:
        return frames.select(frame, names)
    if any(isinstance(name, str) for name in names):
        raise TypeError(f"X must be a data frame to have the column {names[0]!r}.")
    return (X.tocsr() if hasattr(X, "tocsr") else np.asarray(X))[:, names]
