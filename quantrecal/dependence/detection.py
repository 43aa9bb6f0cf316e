"""Find dependence that the user did not declare: copies, hidden units or serial errors."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.dependence.copies import find_copies
from quantrecal.dependence.model import Dependence
from quantrecal.dependence.order import Peak, find_peak, find_peak_between
from quantrecal.dependence.twins import find_twins
from quantrecal.dependence.units import Units, UnitSearch
from quantrecal.dependence.variables import Variable
from quantrecal.sample.precision import normal_ranks


class Detected(NamedTuple):
    """Labels for the rows, as a user might have given them: groups or a time, but never both."""

    #: Codes that only identical rows share. Copies also share their group or their time.
    copies: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    #: What was found, as phrases.
    findings: tuple[str, ...] = ()
    #: The columns whose values tell the groups apart, if any do.
    unit_columns: tuple[Hashable, ...] = ()
    #: The places of the features by which a new row shows that it is from one of the groups.
    traits: tuple[int, ...] = ()


def detect(
    scores: Array,
    y: Array,
    features: Sequence[Variable],
    predicted: Sequence[Variable] = (),
    unused: Sequence[Variable] = (),
) -> Detected:
    """The dependence of rows that come in the user's order.

    `predicted` describes the base forecast, and `unused` holds columns that the model ignores.
    """
    copies = find_copies([each.values for each in (*features, *predicted)], y)
    if copies is None:
        return _among_distinct(scores, y, list(features), list(predicted), list(unused))
    firsts = np.unique(copies, return_index=True)[1]
    kept = np.sort(firsts)
    variables = ([each[kept] for each in part] for part in (features, predicted, unused))
    found = _among_distinct(scores[kept], y[kept], *variables)
    original = kept.searchsorted(firsts)[copies]
    groups, time = (None if each is None else each[original] for each in (found.groups, found.time))
    findings = (f"copies of {len(kept):,} distinct rows", *found.findings)
    return found._replace(copies=copies, groups=groups, time=time, findings=findings)


def _among_distinct(
    scores: Array,
    y: Array,
    features: list[Variable],
    predicted: list[Variable],
    unused: list[Variable],
) -> Detected:
    z, position = normal_ranks(scores), np.arange(len(y))
    if np.ptp(z) == 0:
        return Detected()
    # A column that restates y, such as its untransformed values, has like errors at each value.
    unused = [each for each in unused if not each.restates(Variable("y", y))]
    search = UnitSearch(z, features, predicted)
    units = search.by_id(unused) or search.by_traits()
    if units is None:
        by_size = UnitSearch(normal_ranks(abs(z)), features, predicted)
        units = by_size.by_id(unused) or by_size.by_traits()

    if units is None:
        peak = find_peak(z, y, features, predicted)
    else:
        peak = _peak_between(units, z, y, features, predicted)
    if peak is not None and peak.lag == 1:
        finding = f"serial dependence, lag-1 correlation {peak.correlation:.2f}"
        return Detected(time=position.astype(float), findings=(finding,))
    if units is None and peak is not None and search.are_units(position % peak.lag):
        units = Units(position % peak.lag, "in waves")
    if units is None:
        units = find_twins(features)
        if units is None or not search.are_units(units.codes):
            return Detected()
    finding = f"{units.codes.max() + 1:,} units {units.words}"
    traits = tuple(features.index(each) for each in units.traits)
    return Detected(None, units.codes, None, (finding,), units.columns, traits)


def _peak_between(units: Units, z: Array, y: Array, *variables: list[Variable]) -> Peak | None:
    """Serial dependence that goes beyond the units, as that of an hourly series does its days.

    Blocks of time keep a unit whole only if its rows are together. So scattered units give way
    only to a stronger correlation than their own.
    """
    peak = find_peak_between(units.codes, z, y, *variables)
    if peak is None or np.count_nonzero(np.diff(units.codes)) <= 2 * units.codes.max():
        return peak
    within_units = Dependence.estimate(z, np.ones(len(z)), units.codes).correlation
    return peak if peak.correlation > within_units else None
