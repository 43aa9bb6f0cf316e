"""Read the rows to forecast, which must bring what the calibration rows did."""

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks, frames
from quantrecal.corrections.base import NewRows
from quantrecal.corrections.fitted import Fitted
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.sample.labels import holds_numbers, read_cutoffs, read_labels, read_times


def read_new_rows(
    fitted: Fitted,
    dist: DistributionLike,
    features: Table,
    allow_missing: bool,
    *,
    groups: ArrayLike | None,
    time: ArrayLike | None,
    cutoff: ArrayLike | None,
    strata: ArrayLike | None = None,
) -> tuple[Distribution, NewRows]:
    """The base forecasts, one a row, and what else is known of those rows."""
    dist = as_distribution(dist)
    for name, values in {"time": time, "cutoff": cutoff, "strata": strata}.items():
        require_as_in_fit(name, values is not None, name in fitted.needs)
    if fitted.stream is not None and groups is not None:
        require_as_in_fit("groups", is_given=True, is_needed=bool(fitted.stream.names))

    if fitted.encoder is None:
        labels = time if strata is None else strata
        if labels is not None and np.ndim(labels):
            dist = dist.broadcast(frames.count_rows(labels))
        table = np.empty((len(dist), 0))
    elif features is None:
        raise ValueError("features is needed, since the recalibrator was fitted with features.")
    else:
        table = fitted.encoder.encode(features, allow_missing)
        dist = dist.broadcast(len(table))
        checks.same_length(dist=len(dist), features=len(table))

    times = None if time is None else read_times("time", time, len(dist))
    for name, values in {"time": time, "cutoff": cutoff}.items():
        if values is not None and len(dist) and holds_numbers(values) != fitted.time_is_number:
            wanted = "numbers" if fitted.time_is_number else "dates or durations"
            raise InputError(f"{name} must hold {wanted}, as in calibration.", argument=name)
    return dist, NewRows(
        features=table,
        strata=None if strata is None else read_labels("strata", strata, len(dist)),
        time=times,
        cutoff=None if cutoff is None else read_cutoffs(cutoff, times),
        groups=None if groups is None else read_labels("groups", groups, len(dist)),
    )


def require_as_in_fit(name: str, is_given: bool, is_needed: bool) -> None:
    if is_needed and not is_given:
        raise InputError(
            f"{name} is needed for these rows, as it was in calibration.", argument=name
        )
    if is_given and not is_needed:
        raise InputError(f"{name} has no use here, since calibration had none.", argument=name)
