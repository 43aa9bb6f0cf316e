"""How a model takes its exposure and offset: on which link's scale, and whether as its margin.

Where the model does not say, the calibration outcomes do.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from quantrecal.adapters.base import Adapter
from quantrecal.checks import Array
from quantrecal.errors import InputError
from quantrecal.response.choice import CLEAR_GAIN
from quantrecal.response.links import LINKS
from quantrecal.response.prediction import Prediction
from quantrecal.scores.crps import crps


class Reading(NamedTuple):
    """How a model takes its exposure and offset. None leaves a question open."""

    #: The name of the offset's link. None leaves it to the model.
    offset_link: str | None = None
    #: Whether they replaced the model's base score in training, as XGBoost's `base_margin` does.
    trained_with_margin: bool | None = None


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
    is_clear = len(rows) * (losses[0] - losses[best]) / 2 > CLEAR_GAIN * losses[best]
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
