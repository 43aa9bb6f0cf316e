"""`exposure=` and `offset=` for a model whose own `predict` knows nothing of them.

An exposure multiplies the prediction. An offset is added on the scale of the model's link.
"""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from quantrecal import checks, frames
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.response.links import Link
from quantrecal.response.prediction import Prediction

OFFSETS = ("exposure", "offset")

#: A feature counts as the exposure within this relative error, which allows for single precision.
_ROUNDING = 1e-5
#: A feature may be proportional to fewer distinct exposures by chance.
_FEWEST_FOR_UNITS = 5


def apply_offsets(prediction: Prediction, inputs: Mapping[str, Array], link: Link) -> Prediction:
    def move(values: Array) -> Array:
        if "offset" in inputs:
            values = link(values, inputs["offset"])
        return values * inputs.get("exposure", 1.0)

    # What overflows, or lies outside the link's domain, is refused as a prediction.
    with np.errstate(all="ignore"):
        return prediction.moved(move)


def with_offsets(features: Table, inputs: Mapping[str, Array]) -> Table:
    """The features, followed by the log of the exposure and by the offset."""
    added = {}
    if "exposure" in inputs:
        added["log(exposure)"] = np.log(inputs["exposure"])
    if "offset" in inputs:
        added["offset term"] = inputs["offset"]
    if (frame := frames.as_pandas(features)) is not None:
        return frame.assign(**added)
    own = [] if features is None else [_dense(features)]
    return np.column_stack([*own, *added.values()])


def columns_holding(offset: Array, table: Table) -> list[Hashable]:
    """The columns that hold an offset or its exposure, in any units. An array's are positions."""
    if table is None or np.ptp(offset) == 0:
        return []
    frame = frames.as_pandas(table)
    if frame is None:
        frame = pd.DataFrame(_dense(table))
    has_other_units = len(np.unique(offset)) >= _FEWEST_FOR_UNITS
    found = []
    for name, column in frame.items():
        if column.dtype.kind in "iuf":
            values = checks.numbers("features", column)
            with np.errstate(all="ignore"):
                log_units = np.log(values) - offset, values - offset
                errors = [each - each[0] if has_other_units else each for each in log_units]
            if any((abs(each) < _ROUNDING).all() for each in errors):
                found.append(name)
    return found


@np.errstate(over="ignore")
def refuse_log_exposure(offset: Array, exposure: Array) -> None:
    if offset.any() and np.allclose(np.exp(offset), exposure, rtol=_ROUNDING, atol=0):
        raise ValueError("exposure would count twice, since offset is its log. Pass only one.")


def counted_twice(name: str, column: object) -> ValueError:
    return ValueError(
        f"{name} would count twice, since the model already reads it as the column {column!r}. "
        f"Leave {name} out. If the model predicts a rate all the same, pass a function of X "
        "that returns its prediction times the exposure."
    )


def _dense(features: Table) -> Array:
    return features.toarray() if sparse.issparse(features) else frames.as_numpy(features)
