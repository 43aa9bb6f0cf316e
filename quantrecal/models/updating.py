"""New outcomes for a recalibrated model, some of which may lie beyond its bounds or its family."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal import frames
from quantrecal.adapters.base import Forecast
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.stacked import Stacked
from quantrecal.frames import Table
from quantrecal.models.reader import Reader
from quantrecal.models.recalibrators import Recalibrators
from quantrecal.response.bounds import check_within
from quantrecal.sample.row_labels import RowLabels


class Advanced(NamedTuple):
    """A model's parts after some outcomes, and how it forecast each of them."""

    reader: Reader
    recalibrators: Recalibrators
    forecast: Distribution


def advance_model(
    reader: Reader, recalibrators: Recalibrators, forecast: Forecast, y: Array, labels: RowLabels
) -> Advanced:
    """Neither argument is changed.

    One outcome beyond an inferred bound or family is an outlier. The bound or the family holds
    until the time of the second such outcome in the window.
    """
    recalibrators, prediction = recalibrators.copies(), forecast.prediction
    is_outlier = reader.description.rules_out(prediction, y)
    if not is_outlier.any():
        dist = recalibrators.advance(reader.distribution(forecast), y, is_outlier, forecast, labels)
        return Advanced(reader, recalibrators, dist)
    if not reader.description.infers_bounds:
        check_within(y, reader.description.bounds)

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
        is_outlier = reader.description.rules_out(prediction, y)
        recurs = _recurring(reader, recalibrators, forecast, y, labels, is_outlier & waiting)
        breach = time[recurs].min(initial=np.inf)
        if (before := waiting & (time < breach)).any():
            outcomes = {"y": y[before], "is_outlier": is_outlier[before]}
            keep(before, recalibrators.advance(**outcomes, **arguments(before)))
            waiting &= ~before
        if (unaware := waiting & (cutoff < breach)).any():
            keep(unaware, recalibrators.predict_dist(**arguments(unaware)))
            description = reader.description.admitting(prediction, y, recurs & (time == breach))
            reader = replace(reader, description=description)
    return Advanced(reader, recalibrators, Stacked(parts, part, position))


def _recurring(
    reader: Reader,
    recalibrators: Recalibrators,
    forecast: Forecast,
    y: Array,
    labels: RowLabels,
    is_outlier: Array,
) -> Array:
    """A mask of the outliers that follow another of their kind: below, above, or no count."""
    bounds, stream = reader.description.bounds, recalibrators.main.require_stream()
    stream = stream.knowing(labels.groups)
    known = stream.window.rows().table
    old = pd.DataFrame({name: known[name] for name in ("series", "time", "y")}).assign(row=-1)
    new = {"series": stream.series_of(labels), "time": labels.time, "y": y, "row": range(len(y))}
    is_count = reader.distribution(forecast).is_count
    old["is_outlier"] = bounds.rules_out(known["y"]) | (is_count & (known["y"] % 1 > 0))
    outcomes = pd.concat([old, pd.DataFrame(new).assign(is_outlier=is_outlier)])
    if stream.has_unique_keys:
        # An outcome counts once, however many cutoffs forecast it and however often it is sent.
        outcomes = outcomes.drop_duplicates(["series", "time"], keep="last")
    outliers = outcomes[outcomes["is_outlier"]]
    # The window's outliers come first, since even a late outcome follows those.
    outliers = outliers.iloc[np.lexsort([outliers["time"], outliers["row"] >= 0])]
    values = outliers["y"].to_numpy()
    is_below = bounds._replace(high=None).rules_out(values)
    kind = pd.Series(bounds.rules_out(values) + is_below.astype(int))
    return np.isin(np.arange(len(y)), outliers["row"].to_numpy()[kind.duplicated()])
