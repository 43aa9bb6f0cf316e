"""`Layout`: what each column of the calibration frame is for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.models.arguments import pick_columns
from quantrecal.models.keywords import Features
from quantrecal.sample.outcome import Outcome

#: A column counts as y within this share of y's range, which allows for single precision.
_SAME_AS_Y = 1e-6


@dataclass(frozen=True)
class Layout:
    """The columns of the calibration frame. There are none where X was not a frame."""

    #: Those that hold y.
    response: tuple[Hashable, ...] = ()
    #: The others in their order, for models that know no column names of their own.
    columns: tuple[Hashable, ...] = ()
    #: Those that only label the rows, which the model is never handed.
    withheld: tuple[Hashable, ...] = ()
    #: Those that an opaque model was found to read. None leaves the features to the adapter.
    read: tuple[Hashable, ...] | None = None
    #: The levels of those that the model knows only by their codes.
    levels: Mapping[Hashable, list[Hashable]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, X: Table, y: Array | Outcome, features: Features | None, y_name: object = None
    ) -> Layout:
        """X's layout. Features that include y itself, or its event, are refused."""
        frame = frames.as_pandas(X)
        if frame is None:
            return cls()
        outcome = y if isinstance(y, Outcome) else Outcome.exactly(y)
        y = outcome.values
        response = tuple(
            name for name, values in frame.items() if _holds(values, y) or _tells(values, outcome)
        )
        if isinstance(y_name, str) and np.ptp(y) == 0:
            # A right forecast of a constant equals it without being a copy of it.
            response = (y_name,)
        if not (features is None or callable(features)):
            for name in set(response) & set(pick_columns(frame, features)):
                raise ValueError(f"features must be known before y is, but {name!r} is y itself.")
        columns = tuple(name for name in frame.columns.tolist() if name not in response)
        return cls(response, columns)

    def unused(self, X: Table, features: Table) -> pd.DataFrame | None:
        """X's columns that are neither y nor features. None where names cannot tell which."""
        frame, used = frames.as_pandas(X), frames.as_pandas(features)
        if frame is None or (used is None and features is not None):
            return None
        taken = {*self.response, *(() if used is None else used.columns)}
        return frame.loc[:, [name not in taken for name in frame.columns]]


def _tells(column: pd.Series, outcome: Outcome) -> bool:
    """Whether the column says which outcomes are censored, or holds one end of their ranges."""
    if outcome.lower is outcome.upper or not outcome.is_censored.any():
        return False
    for end in (outcome.lower, outcome.upper):
        if np.isfinite(end).any() and _holds(column[np.isfinite(end)], end[np.isfinite(end)]):
            return True
    # The event may be in any coding, such as words.
    is_text = isinstance(column.iloc[0], str)
    if not (is_text or column.dtype.kind in "biuf") or outcome.is_censored.all():
        return False
    return np.array_equal(pd.factorize(column)[0], pd.factorize(outcome.is_censored)[0])


def _holds(column: pd.Series, y: Array) -> bool:
    if column.dtype.kind not in "biuf":
        return False
    values = column.to_numpy(np.float64, na_value=np.nan)
    return np.allclose(values, y, rtol=0, atol=_SAME_AS_Y * np.ptp(y))
