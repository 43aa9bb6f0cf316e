"""The only module that the R package imports. R runs each function here through `call`.

Arguments and results are numbers, text, arrays, and lists or dicts of them. A distribution or a
recalibrator is a handle, which R keeps and passes back but never looks into. reticulate sends an
empty named list as a list, which is why mappings from R go through `dict()`.
"""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

import quantrecal as qr
from quantrecal import (
    Distribution,
    coverage,
    crps,
    interval_score,
    kl_divergence,
    log_score,
    pit,
    smis,
)
from quantrecal.adapters.r import Computed, are_training_rows, read_distribution
from quantrecal.checks import Array
from quantrecal.errors import Part, Row, StructuredError, Term
from quantrecal.models.columns_read import columns_read
from quantrecal.recalibration.base import Recalibrator
from quantrecal.response.bounds import Bounds
from quantrecal.response.prediction import FullPrediction

#: A data frame from R: `rows`, their number, and `columns` by name. A column is an array, or for
#: a factor its `codes` from 0, its `levels` and whether it is `ordered`.
Covariates: TypeAlias = Mapping[str, Any]
#: A data frame for R, column by column.
Table: TypeAlias = dict[str, list[Any]]

_METHODS: dict[str, type[Recalibrator]] = {
    "auto": qr.AutoRecalibrator,
    "local": qr.LocalRecalibrator,
    "global": qr.GlobalRecalibrator,
}


def call(task: str, /, *args: Any, **keywords: Any) -> dict[str, Any]:
    """The named task's `value`, and its `warnings`, which reticulate would only print."""
    with warnings.catch_warnings(record=True) as caught:
        value = TASKS[task](*args, **keywords)
    return {"value": value, "warnings": [explain(record.message) for record in caught]}


def explain(error: BaseException | str) -> dict[str, Any]:
    """An error's or a warning's fields, and the `parts` of its message in R's spelling.

    A part is text, or a row's number from 1, in whose place R puts the row's name.

    >>> try:
    ...     qr.Normal(mean=0, sd=[1, -1])
    ... except ValueError as error:
    ...     explain(error)["parts"]
    ['sd must be positive, but ', 'row ', 2, ' has -1.']
    """
    if not isinstance(error, StructuredError):
        error = StructuredError(str(error))
    return {
        "parts": [_in_r_terms(part) for part in error.parts],
        "argument": error.argument,
        "row": None if error.row is None else error.row + 1,
        "count": error.count,
    }


def option_names(method: str) -> list[str]:
    return list(_METHODS[method]().get_params())


def recalibrate(
    base: Distribution,
    covariates: Covariates,
    y: Array,
    *,
    method: str,
    options: Mapping[str, Any],
    transform: str | None,
    training: Mapping[str, Array] | None,
    labels: Covariates | None = None,
    **keywords: Any,
) -> dict[str, Any]:
    """The fitted `recalibrator`, its `bytes` for `saveRDS`, its `findings` and y's `bounds`.

    `transform` and `training` are as in `are_training_rows`. The columns of `labels`, and
    `keywords`, go to `quantrecal.recalibrate`.
    """
    model = Computed(base, transform, training)
    recalibrator = _METHODS[method](**dict(options))
    keywords |= _to_keywords(labels)
    result = qr.recalibrate(model, _to_frame(covariates), y, recalibrator, **keywords)
    stream = io.BytesIO()
    qr.save(result.recalibrator, stream)
    return {
        "recalibrator": result.recalibrator,
        "bytes": bytearray(stream.getbuffer()),
        "bounds": tuple(result.reader.description.bounds),
        "findings": list(result.recalibrator.fitted_.findings),
    }


def find_columns_read(
    predict: Callable[[Array, Array, Array], Distribution], rows: int, columns: int
) -> list[int] | None:
    """`columns_read` for an R function, with every position counted from 1."""

    def from_r(rows: Array, columns: list[int], order: Array) -> FullPrediction:
        return FullPrediction(predict(rows + 1, np.array(columns, np.intp) + 1, order + 1))

    found = columns_read(from_r, rows, columns)
    return None if found is None else [column + 1 for column in found]


def load(saved: bytearray) -> Recalibrator:
    """The recalibrator whose `bytes` came from `recalibrate`, in this version or an older one."""
    return qr.load(io.BytesIO(saved))


def distribution(family: str, params: Mapping[str, Array]) -> dict[str, Any]:
    """The `dist` that a family's parameters describe, and its number of rows, `size`."""
    dist = read_distribution(family, params, None)
    return {"dist": dist, "size": len(dist)}


def forecast(
    family: str,
    params: Mapping[str, Array],
    transform: str | None,
    size: int,
    bounds: Sequence[Any] | None = None,
    recalibrator: Recalibrator | None = None,
    covariates: Covariates | None = None,
    labels: Covariates | None = None,
) -> Distribution:
    """A model's forecast for `size` rows, with any `bounds` and `recalibrator` applied."""
    dist = read_distribution(family, params, transform).broadcast(size)
    if bounds is not None:
        dist = Bounds(*bounds).confine(dist)
    if recalibrator is None:
        return dist
    return recalibrator.predict_dist(dist, _to_frame(covariates), **_to_keywords(labels))


def mean_and_interval(dist: Distribution, **keywords: Any) -> Array:
    """Three columns: the mean, and the ends of `dist.interval(**keywords)`."""
    lower, upper = dist.interval(**keywords)
    return np.column_stack([dist.mean(), lower, upper])


def frosini_test(pits: Array, calibration_size: float | None) -> dict[str, float]:
    result = qr.frosini_test(pits, calibration_size)
    return {"statistic": result.statistic, "p_value": result.pvalue}


def compare(
    y: Array, dists: Mapping[str, Distribution], labels: Covariates | None = None, **keywords: Any
) -> dict[str, Any]:
    """`quantrecal.compare`'s `table`, and the `names` of its rows."""
    frame = qr.compare(y, dists, **_to_keywords(labels), **keywords)
    return {"table": _to_table(frame), "names": frame.index.tolist()}


def diagnose(
    y: Array,
    dist: Distribution,
    covariates: Covariates,
    labels: Covariates | None = None,
    **keywords: Any,
) -> dict[str, Any]:
    """The verdict and its tables. `coverage` has a table for each thing to plot along."""
    diagnosis = qr.diagnose(dist, _to_frame(covariates), y, **_to_keywords(labels), **keywords)
    tables = diagnosis.tables
    return {
        "calibrated": diagnosis.calibrated,
        "verdict": diagnosis.verdict,
        "findings": _to_table(diagnosis.findings),
        "pit_histogram": _to_table(tables.pit_histogram()),
        "calibration_curve": _to_table(tables.calibration_curve()),
        "coverage": [_to_table(tables.coverage(name)) for name in tables.names],
    }


#: All that R can ask for.
TASKS: dict[str, Callable[..., Any]] = {
    # Fitting.
    "option_names": option_names,
    "recalibrate": recalibrate,
    "find_columns_read": find_columns_read,
    "load": load,
    "are_training_rows": are_training_rows,
    # Making a distribution.
    "distribution": distribution,
    "forecast": forecast,
    "broadcast": lambda dist, size: dist.broadcast(size),
    "select": lambda dist, mask: dist[mask],
    # Reading it.
    "mean": lambda dist: dist.mean(),
    "mean_and_interval": mean_and_interval,
    "quantiles": lambda dist, probs: dist.quantiles(probs),
    "sample": lambda dist, draws, seed: dist.sample(draws, rng=seed),
    "cdf": lambda y, dist: dist.cdf(y),
    "logpdf": lambda y, dist: dist.logpdf(y),
    # Judging it.
    "pit": pit,
    "crps": crps,
    "log_score": log_score,
    "interval_score": interval_score,
    "coverage": coverage,
    "smis": smis,
    "kl_divergence": kl_divergence,
    "frosini_test": frosini_test,
    "compare": compare,
    "diagnose": diagnose,
}


def _in_r_terms(part: Part) -> str | int:
    if isinstance(part, Row):
        return part.position + 1
    return part.r if isinstance(part, Term) else part


def _to_frame(covariates: Covariates | None) -> pd.DataFrame | None:
    if covariates is None:
        return None
    columns = {name: _to_column(values) for name, values in dict(covariates["columns"]).items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(covariates["rows"]))


def _to_keywords(labels: Covariates | None) -> dict[str, Any]:
    frame = _to_frame(labels)
    return {} if frame is None else dict(frame)


def _to_column(values: Array | Mapping[str, Any]) -> Array | pd.Categorical:
    if not isinstance(values, Mapping):
        return values
    return pd.Categorical.from_codes(values["codes"], values["levels"], ordered=values["ordered"])


def _to_table(frame: pd.DataFrame) -> Table:
    return frame.to_dict("list")
