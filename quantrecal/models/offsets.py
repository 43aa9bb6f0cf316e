"""`exposure=` and `offset=` for a model whose own `predict` knows nothing of them.

An exposure multiplies the prediction. An offset is added on the scale of the model's link. Where
the model does not say which link that is, or whether they were its margin in training, the
calibration outcomes do.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import kl_div

from quantrecal import checks, frames
from quantrecal.adapters.base import Adapter
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.frames import Table
from quantrecal.response.links import LINKS, Link
from quantrecal.response.prediction import Prediction
from quantrecal.scores.crps import crps

OFFSETS = ("exposure", "offset")

#: A later reading must gain this much log quasi-likelihood: odds of about 12 to 1.
_CLEAR_GAIN = 2.5
#: A feature counts as the exposure within this relative error, which allows for single precision.
_ROUNDING = 1e-5
#: A feature may be proportional to fewer distinct exposures by chance.
_FEWEST_FOR_UNITS = 5


class Reading(NamedTuple):
    """How a model takes its exposure and offset. None leaves a question open."""

    #: The name of the offset's link. None leaves it to the model.
    offset_link: str | None = None
    #: Whether they replaced the model's base score in training, as XGBoost's `base_margin` does.
    trained_with_margin: bool | None = None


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


def possible_readings(
    given: Reading, adapter: Adapter, names: Collection[str], is_transformed: bool
) -> list[Reading]:
    """The ways in which a model may take the inputs `names`, with the likeliest first."""
    links, margins = [given.offset_link], [given.trained_with_margin]
    has_offset = "offset" in names
    if has_offset and given.offset_link is None and (adapter.link is None or is_transformed):
        links = ["log", "identity"] if is_transformed else ["identity", "log", "logit"]
    # The log of an exposure is a margin only on a log scale.
    may_be_margin = has_offset or is_transformed or adapter.link is LINKS["log"]
    if given.trained_with_margin is None and may_be_margin and adapter.without_base_score():
        margins = [True, False] if adapter.suggests_margin() else [False, True]
    return [Reading(link, margin) for link in links for margin in margins]


def reading_without_outcomes(readings: list[Reading], family: str | None) -> Reading:
    """With no y to go by, an unknown link is the family's usual one."""
    if len({reading.trained_with_margin for reading in readings}) > 1:
        raise ValueError(
            "trained_with_margin is needed, since there is no y to tell. It is True if the "
            "offset, or the log of the exposure, was the model's base_margin in training."
        )
    if len(readings) == 1 or family in (None, "normal"):
        return readings[0]
    return readings[0]._replace(offset_link="logit" if family in ("binomial", "beta") else "log")


def best_reading(
    readings: list[Reading],
    predict: Callable[[Reading], Prediction],
    y: Array,
    rows: Array,
    quantile: float | None,
) -> Reading:
    """The reading that suits y best at the positions `rows`, or the first if none clearly does."""
    first, *others = readings
    if not others or len(rows) == 0:
        return first
    predictions = {first: predict(first)}
    for reading in others:
        # A link may have no place for the model's predictions.
        with suppress(InputError):
            predictions[reading] = predict(reading)
    losses = _losses(list(predictions.values()), y[rows], rows, quantile).mean(axis=1)
    best = int(losses.argmin())
    # The least mean loss stands for the dispersion.
    is_clear = len(rows) * (losses[0] - losses[best]) / 2 > _CLEAR_GAIN * losses[best]
    return list(predictions)[best] if is_clear else first


def _losses(predictions: list[Prediction], y: Array, rows: Array, quantile: float | None) -> Array:
    """Each prediction's loss on the `rows`, whose outcomes are y, by a loss that suits its kind."""
    dists = [dist for each in predictions if (dist := each.own_distribution) is not None]
    if dists:
        return np.array([crps(y, dist[rows]) for dist in dists])
    centres = np.array([each.centre()[rows] for each in predictions])
    if quantile is not None:
        return (y - centres) * (quantile - (y < centres))
    # Poisson's deviance tells a wrong factor even where a few large amounts swamp squared errors.
    return kl_div(y, centres) if y.min() >= 0 and centres.min() > 0 else (y - centres) ** 2


def _dense(features: Table) -> Array:
    return features.toarray() if sparse.issparse(features) else frames.as_numpy(features)
