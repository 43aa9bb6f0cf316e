"""Read the rows to forecast, which must bring what the calibration rows did."""

import numpy as np

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.fitted import Fitted
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.sample.row_labels import RowLabels


def rows_among(*tables: Table) -> int:
    """How many rows the first of these tables has that is given, or 1 if none is."""
    given = (table for table in tables if table is not None and not np.isscalar(table))
    return next(map(frames.count_rows, given), 1)


def read_new_rows(
    fitted: Fitted, rows: int, features: Table, labels: RowLabels, allow_missing: bool
) -> NewRows:
    """Encode the features of this many rows, and check their labels against calibration's."""
    for name in ("time", "strata"):
        require_as_in_fit(name, name in labels.given, name in fitted.needs)
    if labels.cutoff is not None:
        require_as_in_fit("cutoff", is_given=True, is_needed="cutoff" in fitted.needs)
    if fitted.stream is not None and labels.groups is not None:
        require_as_in_fit("groups", is_given=True, is_needed=bool(fitted.stream.names))
    if labels.time is not None and rows and labels.time_is_number != fitted.time_is_number:
        wanted = "numbers" if fitted.time_is_number else "dates or durations"
        raise InputError(f"time must hold {wanted}, as in calibration.", argument="time")
    return NewRows(read_features(fitted, rows, features, allow_missing), labels)


def read_features(fitted: Fitted, rows: int, features: Table, allow_missing: bool) -> Array:
    if fitted.encoder is None:
        return np.empty((rows, 0))
    if features is None:
        raise ValueError("features is needed, since the recalibrator was fitted with features.")
    table = fitted.encoder.encode(features, allow_missing)
    checks.same_length(dist=rows, features=len(table))
    return table


def require_as_in_fit(name: str, is_given: bool, is_needed: bool) -> None:
    if is_needed and not is_given:
        raise InputError(
            f"{name} is needed for these rows, as it was in calibration.", argument=name
        )
    if is_given and not is_needed:
        raise InputError(f"{name} has no use here, since calibration had none.", argument=name)
