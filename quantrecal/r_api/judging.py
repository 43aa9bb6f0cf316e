"""Intervals, tests and diagnoses, as plain values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import quantrecal as qr
from quantrecal.adapters.r import Computed
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.survival import given_survival
from quantrecal.r_api.folds import fold_keywords
from quantrecal.r_api.tables import Covariates, to_columns, to_frame, to_table
from quantrecal.sample.outcome import Outcome


def mean_and_interval(dist: Distribution, **keywords: Any) -> Array:
    """Three columns: the mean, and the ends of `dist.interval(**keywords)`."""
    lower, upper = dist.interval(**keywords)
    return np.column_stack([dist.mean(), lower, upper])


def survival(dist: Distribution, times: Array, entry: Array | None = None) -> Array:
    return (dist if entry is None else given_survival(dist, entry)).survival(times)


def outcome(lower: Array, upper: Array, entry: Array | None = None) -> Outcome:
    """The outcomes that a `Surv` object states."""
    return Outcome.read(Outcome(lower, upper), entry=entry)


def frosini_test(pits: Array, calibration_size: float | None) -> dict[str, float]:
    result = qr.frosini_test(pits, calibration_size)
    return {"statistic": result.statistic, "p_value": result.pvalue}


def compare(
    y: Array, dists: Mapping[str, Distribution], labels: Covariates | None, level: float
) -> dict[str, Any]:
    """`quantrecal.compare`'s `table`, and the `names` of its rows."""
    keywords: dict[str, Any] = to_columns(labels)
    frame = qr.compare(y, dists, level=level, **keywords)
    return {"table": to_table(frame), "names": frame.index.tolist()}


def diagnose(
    y: Array | Outcome,
    forecast: Distribution | Computed,
    covariates: Covariates,
    labels: Covariates | None,
    has_dates: bool,
    level: float,
    page: Mapping[str, Any],
    folds: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The verdict and its tables. `coverage` has a table for each thing to plot along.

    With a time, `bias` and `spells` run along it, and `time_name` is its name in the tables.
    `has_dates` says that the time among `labels` is dates, in seconds. `page` holds the
    arguments of `to_html`, with a `path` only if a report is wanted.
    """
    keywords: dict[str, Any] = to_columns(labels) | fold_keywords(folds)
    if has_dates:
        keywords["time"] = pd.to_datetime(keywords["time"], unit="s")
    named = y if isinstance(y, Outcome) else pd.Series(y, name=page.get("response"))
    diagnosis = qr.diagnose(forecast, to_frame(covariates), named, level=level, **keywords)
    if "path" in page:
        diagnosis.to_html(**page)
    tables = diagnosis.tables
    timeline = tables.rows.timeline
    time_name = None if timeline is None else timeline.column.name
    return {
        "handle": diagnosis,
        "calibrated": diagnosis.calibrated,
        "verdict": diagnosis.verdict,
        "gap": diagnosis.gap,
        "p_value": diagnosis.frosini.pvalue,
        "findings": to_table(diagnosis.findings),
        "pit_histogram": to_table(tables.pit_histogram()),
        "calibration_curve": to_table(tables.calibration_curve()),
        "time_name": time_name,
        "spells": None if time_name is None else to_table(tables.spells(time_name)),
        "drift": _as_number(diagnosis.drift),
        "drift_end": _as_number(diagnosis.drift_end),
        "bias": None if time_name is None else to_table(tables.bias(time_name)),
        "coverage": [to_table(tables.coverage(name)) for name in tables.names],
    }


def _as_number(time: Any) -> float | None:
    """Dates become seconds, as R holds them."""
    if time is None:
        return None
    return time.timestamp() if isinstance(time, pd.Timestamp) else float(time)
