"""Recognise the hidden units that calibration had, by the features that their rows share."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.spatial import KDTree

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.by_unit import ByUnit, KnownUnits
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.scoring import ScoredSample

#: This share of a unit's rows lie within the radius of another of its rows.
_RECOGNISED = 0.8
#: In sds of a trait. Equal values may differ this much by rounding.
_LEAST_RADIUS = 1e-6
#: The greatest chance that a new unit may have of being taken for a known one.
_MOST_MISTAKEN = 0.15
#: In radii: how far the next unit lies at least, where traits are not rounded.
_NEXT_UNIT = 4


def learn_known_units(rows: ScoredSample, columns: Array) -> KnownUnits | None:
    """`rows` have their units as groups, and `columns` holds the units' traits.

    None if the traits are so coarse that new units would often have those of a known one.
    """
    traits = np.ma.masked_invalid(rows.features[:, columns])
    middle, scale = traits.mean(axis=0).filled(0), traits.std(axis=0).filled(0)
    units = KnownUnits(columns, middle, np.where(scale > 0, scale, 1), np.empty(0), _LEAST_RADIUS)
    places, groups = units.place(rows.features), np.asarray(rows.groups)
    units = replace(units, points=np.unique(places, axis=0))
    if len(units.points) > groups.max() + 1:
        gaps = KDTree(places).query(places, [2])[0][np.bincount(groups)[groups] > 1]
        units = replace(units, radius=float(np.quantile(gaps, _RECOGNISED)) + _LEAST_RADIUS)

    # Rows that are moved one step along the finest trait stand for new units.
    finest = max(range(len(columns)), key=lambda place: len(np.unique(places[:, place])))
    step = np.diff(np.unique(traits[:, finest].compressed())).min(initial=np.inf)
    moved = rows.features.copy()
    moved[:, columns[finest]] += max(step, _NEXT_UNIT * units.radius * units.scale[finest])
    return units if units.contains(moved).mean() <= _MOST_MISTAKEN else None


def by_unit(units: KnownUnits, known: Correction, new: Correction, rows: ScoredSample) -> ByUnit:
    first = rows[np.zeros(1, np.intp)]
    described = first.dist, NewRows(first.features), 1
    forecasts = [cast(Warped, each.apply(*described)) for each in (known, new)]
    levels = np.unique(np.concatenate([each.levels for each in forecasts]).round(9))
    return ByUnit(units, known, new, levels, max(each.reach for each in forecasts))
