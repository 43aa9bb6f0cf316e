"""The forecasts that R's models have made, before any recalibration."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from quantrecal.adapters.r import (
    Computed,
    Training,
    are_training_rows,
    read_distribution,
    read_forecast,
)
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.distributions.combinators.survival import on_curves
from quantrecal.models.columns_read import columns_read
from quantrecal.response.prediction import Prediction, as_prediction
from quantrecal.sample.outcome import Outcome

#: A model's forecast from R. It has a `family`, its `params`, any `transform` of y, and the number
#: of rows, `size`. Or it has the `parts`, `part` and `position` of rows picked from others.
#: A mixed model's adds the mask `is_known`.
Base: TypeAlias = Mapping[str, Any]


def read_base(base: Base) -> Distribution | Prediction:
    if "parts" in base:
        return _picked(base["parts"], base["part"], base["position"])
    made = read_forecast(base["family"], base["params"], base["transform"])
    return made.broadcast(base["size"]) if isinstance(made, Distribution) else made


def own_forecast(base: Base) -> Distribution:
    return as_prediction(read_base(base)).distribution(None, None, None)


def distribution(family: str, params: Mapping[str, Array]) -> dict[str, Any]:
    """The `dist` that a family's parameters describe, and its number of rows, `size`."""
    dist = read_distribution(family, params)
    return {"dist": dist, "size": len(dist)}


def as_model(base: Base, training: Training = None, as_new: Base | None = None) -> Computed:
    """A model whose forecast is `base`, or `as_new` in new groups. Its X is the covariates."""
    in_new_groups = None if as_new is None else as_model(as_new)
    side, is_known = base.get("transform"), base.get("is_known")
    return Computed(read_base(base), side, training, is_known, in_new_groups)


def holds_training_rows(y: Array | Outcome, base: Base, training: Training) -> bool:
    values = y.values if isinstance(y, Outcome) else y
    return are_training_rows(values, base.get("transform"), training)


def find_columns_read(
    predict: Callable[[Array, Array, Array], Base], rows: int, columns: int
) -> list[int] | None:
    """`columns_read` for an R function, with every position counted from 1."""

    def from_r(rows: Array, columns: list[int], order: Array) -> Prediction:
        base = predict(rows + 1, np.array(columns, np.intp) + 1, order + 1)
        return as_prediction(read_base(base))

    found = columns_read(from_r, rows, columns)
    return None if found is None else [column + 1 for column in found]


def _picked(parts: Sequence[Distribution], part: Array, position: Array) -> Distribution:
    """Rows from a single part are indexed directly, so that they keep its `origin`."""
    if len(parts) == 1:
        return parts[0][position]
    return on_curves(lambda each: Stacked(each, part, position), parts)
