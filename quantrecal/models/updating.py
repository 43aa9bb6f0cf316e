"""New outcomes for a recalibrated model, some of which may lie beyond its bounds or its family."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal import frames
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.frames import Table
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrators import Recalibrators
from quantrecal.sample.row_labels import RowLabels


class Advanced(NamedTuple):
    """A model's parts after some outcomes, and how it forecast each of them."""

    reader: Reader
    recalibrators: Recalibrators
    forecast: Distribution


def advance_model(
    reader: Reader,
    recalibrators: Recalibrators,
    forecast: Forecast,
    y: Array,
    labels: RowLabels,
) -> Advanced:
    """Neither argument is changed. A bound holds until the time of the first outcome beyond it."""
    recalibrators, prediction = recalibrators.copies(), forecast.prediction
    if not reader.description.rules_out(prediction, y).any():
        dist = recalibrators.advance(reader.distribution(forecast), y, forecast, labels)
        return Advanced(reader, recalibrators, dist)

    time = np.asarray(labels.time)
    cutoff = np.nextafter(time, -np.inf) if labels.cutoff is None else labels.cutoff
    parts: list[Distribution] = []
    part, position = np.full((2, len(y)), -1)
    waiting = np.ones(len(y), dtype=bool)

    def arguments(chosen: Array) -> dict[str, Table]:
        rows = np.flatnonzero(chosen)
        features, is_known = (
            None if each is None else frames.take_rows(each, rows)
            for each in (forecast.features, forecast.is_known)
        )
        dist = reader.distribution(forecast)[rows]
        return {"dist": dist, "base": Forecast(dist, features, is_known), "labels": labels[rows]}

    def keep(chosen: Array, dist: Distribution) -> None:
        """The first forecast of a row is the one that was made at its cutoff."""
        is_first = part[chosen] < 0
        rows = np.flatnonzero(chosen)[is_first]
        part[rows], position[rows] = len(parts), np.flatnonzero(is_first)
        parts.append(dist)

    while waiting.any():
        breach = time[waiting & reader.description.rules_out(prediction, y)].min(initial=np.inf)
        if (before := waiting & (time < breach)).any():
            keep(before, recalibrators.advance(y=y[before], **arguments(before)))
            waiting &= ~before
        if (unaware := waiting & (cutoff < breach)).any():
            keep(unaware, recalibrators.predict_dist(**arguments(unaware)))
            description = reader.description.admitting(prediction, y, time == breach)
            reader = replace(reader, description=description)
    return Advanced(reader, recalibrators, Stacked(parts, part, position))
