"""Dependence that is plain from the rows: copies, units that share features, and their order.

Rows that share a fault are alike too. A fault, though, follows a feature, so each search here
asks for a likeness that is left once the features' own effects are taken out.
"""

from __future__ import annotations

import numpy as np

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned
from quantrecal.diagnostics.dependence import Dependence, renumbered
from quantrecal.diagnostics.units import PLAIN, find_units
from quantrecal.sample.copies import chance_to_share, copy_labels
from quantrecal.sample.order import canonical_order
from quantrecal.sample.precision import normal_ranks
from quantrecal.sample.serial import is_sorted, serial_dependence

#: Copies count if a row has this many on average. Fewer widen no standard error by over 1%.
_LEAST_COPIES = 0.02
#: The table is arranged by a column whose bin changes at less than this share of the rows.
_MOST_CHANGES = 0.2


def find_dependence(
    scores: Array, y: Array, marks: list[Binned], columns: list[Binned]
) -> Dependence | None:
    """Among rows with weight, in the user's order. None if they look independent.

    Copies and units are known by the columns `marks`. A fault may follow any of `columns`.
    """
    z, said = normal_ranks(scores), []
    copies = _find_copies(y, marks)
    distinct = slice(None) if copies is None else np.unique(copies, return_index=True)[1]
    if copies is not None:
        said.append(f"The rows are copies of {copies.max() + 1:,} distinct ones")
    units = find_units(z, marks, columns, distinct)
    if units is not None:
        said.append(units.words())
    clusters = None if units is None else units.codes
    in_order = _is_serial(z, y, columns, copies if clusters is None else clusters)
    if in_order:
        said.append("Successive rows have like errors")
    if not said:
        return None
    time = np.arange(len(y), dtype=float) if in_order else None
    return Dependence.of(scores, ". ".join(said), clusters, copies, time)


def _find_copies(y: Array, marks: list[Binned]) -> Array | None:
    """A code that only a row's copies share, and that is the same in any order of the rows."""
    if any(column.distinct == len(y) for column in marks):
        return None
    features = np.column_stack([column.exact for column in marks]).astype(float)
    copies = copy_labels(features, np.zeros(len(y)), y)
    if copies is None or chance_to_share(copies) * (len(y) - 1) < _LEAST_COPIES:
        return None
    places = canonical_order(y, *np.nan_to_num(features).T).argsort()
    firsts = np.unique(copies, return_index=True)[1]
    return renumbered(places[firsts][copies])


def _is_serial(z: Array, y: Array, columns: list[Binned], clusters: Array | None) -> bool:
    """Whether neighbours are alike beyond their cluster, and beyond what the table is sorted by."""
    if z[1:] @ z[:-1] <= PLAIN * np.sqrt(len(z)) or is_sorted(z):
        return False
    left = z
    for column in columns:
        if np.mean(column.codes[1:] != column.codes[:-1]) < _MOST_CHANGES:
            sizes = np.bincount(column.codes).clip(min=1)
            left = left - (np.bincount(column.codes, left) / sizes)[column.codes]
    if clusters is not None:
        spells = np.append(0, np.cumsum(clusters[1:] != clusters[:-1]))
        z, left, y = (np.bincount(spells, v) / np.bincount(spells) for v in (z, left, y))
    return serial_dependence(z, y) is not None and serial_dependence(left, y) is not None
