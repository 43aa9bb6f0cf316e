"""New outcomes for a recalibrated model, some of which may lie beyond its bounds or its family."""

from collections.abc import Mapping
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
from quantrecal.sample.labels import read_cutoffs, read_times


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
    labels: Mapping[str, Table],
) -> Advanced:
    """Neither argument is changed. A bound holds until the time of the first outcome beyond it."""
    recalibrators, prediction = recalibrators.copies(), forecast.prediction
    tables = {"is_known": forecast.is_known, "features": forecast.features, **labels}
    if not reader.description.rules_out(prediction, y).any():
        dist = recalibrators.advance(reader.distribution(forecast), y=y, **tables)
        return Advanced(reader, recalibrators, dist)

    time = read_times("time", labels["time"], len(y))
    cutoff = np.nextafter(time, -np.inf)
    if "cutoff" in labels:
        cutoff = read_cutoffs(labels["cutoff"], time)
    parts: list[Distribution] = []
    part, position = np.full((2, len(y)), -1)
    waiting = np.ones(len(y), dtype=bool)

    def arguments(chosen: Array) -> dict[str, Table]:
        rows = np.flatnonzero(chosen)
        return {"dist": reader.distribution(forecast)[rows], **frames.take_rows(tables, rows)}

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
