"""`exposure=` and `offset=` for a model whose own `predict` knows nothing of them.

An exposure multiplies the prediction. An offset is added on the scale of the model's link. Where
the model does not say which link that is, or whether they were its margin in training, the
calibration outcomes do.
"""

from collections.abc import Callable, Collection, Mapping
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
_ROUNDING = 1e-6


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


def refuse_exposure_among(features: Table, exposure: Array) -> None:
    """Refuse an exposure that the model reads, as it is or as its log."""
    if features is None or np.ptp(exposure) == 0:
        return
    frame = frames.as_pandas(features)
    for name, column in (pd.DataFrame(_dense(features)) if frame is None else frame).items():
        if column.dtype.kind in "iuf":
            values = checks.numbers("features", column)
            forms = (exposure, np.log(exposure))
            if any(np.allclose(values, form, rtol=_ROUNDING, atol=0) for form in forms):
                raise counted_twice(name)


def counted_twice(column: object) -> ValueError:
    return ValueError(
        f"exposure would count twice, since the model already reads it as the column {column!r}. "
        "Leave exposure out. If the model predicts a rate all the same, pass a function of X "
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
    quantile: float | None,
) -> Reading:
    """The reading whose prediction suits y best, or the first where none is clearly better."""
    first, *others = readings
    if not others:
        return first
    predictions = {first: predict(first)}
    for reading in others:
        # A link may have no place for the model's predictions.
        with suppress(InputError):
            predictions[reading] = predict(reading)
    losses = _losses(list(predictions.values()), y, quantile).mean(axis=1)
    best = int(losses.argmin())
    # The least mean loss stands for the dispersion.
    is_clear = len(y) * (losses[0] - losses[best]) / 2 > _CLEAR_GAIN * losses[best]
    return list(predictions)[best] if is_clear else first


def _losses(predictions: list[Prediction], y: Array, quantile: float | None) -> Array:
    """Each prediction's loss on each row, by a loss that its kind of model minimises."""
    if predictions[0].own_distribution is not None:
        return np.array([crps(y, each.own_distribution) for each in predictions])
    centres = np.array([each.centre() for each in predictions])
    if quantile is not None:
        return (y - centres) * (quantile - (y < centres))
    # Poisson's deviance tells a wrong factor even where a few large amounts swamp squared errors.
    return kl_div(y, centres) if y.min() >= 0 and centres.min() > 0 else (y - centres) ** 2


def _dense(features: Table) -> Array:
    return features.toarray() if sparse.issparse(features) else frames.as_numpy(features)
