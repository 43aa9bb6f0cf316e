"""Dependence that is plain from the rows: copies, units that share features, and their order.

Rows that share a fault are alike too. A fault, though, follows a feature, so each search here
asks for a likeness that is left once the features' own effects are taken out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import erf, ndtri

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned
from quantrecal.diagnostics.dependence import Dependence, crossed, renumbered
from quantrecal.sample.copies import chance_to_share
from quantrecal.sample.precision import normal_ranks
from quantrecal.sample.rounding import is_continuous, is_grid
from quantrecal.sample.serial import is_sorted, serial_dependence

#: A column can mark units only if this share of the rows repeat a value of it.
_LEAST_REPEATS = 0.1
#: With fewer units than these, they are a feature's categories, and what they share is a fault:
#: where several columns coincide on them, where one column of labels marks them, and otherwise.
_FEWEST_COINCIDING, _FEWEST_LABELS, _FEWEST_UNITS = 8, 50, 20
#: Columns coincide if rows share them all this many times as often as by chance.
_COINCIDENCE = 2.0
#: In standard errors. Independent rows that pass it have too slight a correlation to lose power.
_PLAIN = 3.0
#: Squared differences of units are clipped here, so that a few faulty ones show nothing. Their
#: mean, and their sd with the overlap of successive differences, follow for independent rows.
_CLIP, _CLIPPED_MEAN, _CLIPPED_SD = 4.0, 0.92, 1.3
#: The table is arranged by a column whose bin changes at less than this share of the rows.
_MOST_CHANGES = 0.2
#: Bins that hold no more distinct values than this blur the units little.
_VALUES_A_BIN = 5
#: The verdict names this many of the units' traits.
_MOST_NAMES = 3


class _Units(NamedTuple):
    codes: Array
    #: The columns that are constant within each.
    traits: list[Binned]

    def words(self) -> str:
        names = list(dict.fromkeys(column.name for column in self.traits))
        shared = ", ".join(names[:_MOST_NAMES] + ["…"] * (len(names) > _MOST_NAMES))
        count = self.codes.max() + 1
        return f"The rows come in {count:,} units that share {shared} and have like errors"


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
    units = _find_units(z, marks, columns, distinct)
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
    """Codes for identical rows, if y is continuous. Copies of counts are found as units."""
    if any(column.distinct == len(y) for column in marks):
        return None
    if len(np.unique(y)) == len(y) or not is_continuous(y):
        return None
    copies = renumbered(y)
    if all(_is_constant(renumbered(column.exact), copies) for column in marks):
        return copies
    return None


def _find_units(
    z: Array, marks: list[Binned], columns: list[Binned], distinct: Array | slice
) -> _Units | None:
    """Sets of rows that share some columns and have like scores, in centre or in spread.

    Only the `distinct` rows are evidence, since copies are alike in any case.
    """
    most = (1 - _LEAST_REPEATS) * len(z)
    marks = [column for column in marks if 1 < column.distinct <= most]
    if not marks:
        return None
    # A first look goes by bins where they are nearly the values, since those are at hand.
    rough = [
        (c.codes if c.distinct <= _VALUES_A_BIN * c.bins else renumbered(c.exact))[distinct]
        for c in marks
    ]
    sizes = [np.bincount(codes) for codes in rough]
    # The second has the ranks of |z|.
    for values in (z[distinct], ndtri(erf(abs(z[distinct]) / np.sqrt(2)).clip(min=1 / len(z)))):
        values = (values - values.mean()) / max(values.std(), 1e-12)
        if max(_likeness(values, *pair) for pair in zip(rough, sizes, strict=True)) <= _PLAIN:
            continue
        keys = {column: renumbered(column.exact) for column in marks}
        codes = _most_alike(values, list(keys.values()), distinct)
        traits = {column: key for column, key in keys.items() if _is_constant(key, codes)}
        are_many = codes.max() + 1 >= _fewest_units(codes, traits)
        if are_many and _differ_from_neighbours(values, codes, columns, distinct):
            return _Units(codes, list(traits))
    return None


def _fewest_units(codes: Array, traits: dict[Binned, Array]) -> float:
    by_chance = np.prod([chance_to_share(key) for key in traits.values()])
    if chance_to_share(codes) > _COINCIDENCE * by_chance:
        return _FEWEST_COINCIDING
    first, *others = traits
    is_label = not others and not (first.exact % 1 > 0).any()
    if is_label:
        return _FEWEST_LABELS
    # A rounded measurement fills its grid, so new rows share these values, and their faults.
    return np.inf if not others and is_grid(first.exact) else _FEWEST_UNITS


def _most_alike(values: Array, keys: list[Array], distinct: Array | slice) -> Array:
    """The combination of keys within which rows are most plainly alike, by forward selection.

    A unit's trait parts only rows of different units, which sharpens the likeness. Any other
    column parts a unit's own rows, which blunts it.
    """

    def likeness(codes: Array) -> float:
        return _likeness(values, codes[distinct], np.bincount(codes[distinct]))

    best = max(keys, key=likeness)
    while (reached := likeness(best)) > _PLAIN:
        parting = (key for key in keys if not _is_constant(key, best))
        finer = max((crossed(best, key) for key in parting), key=likeness, default=None)
        if finer is None or likeness(finer) <= reached:
            break
        best = finer
    return best


def _likeness(standardised: Array, codes: Array, sizes: Array) -> float:
    """The sum of the products of rows that share a code, in standard errors."""
    totals, pairs = np.bincount(codes, standardised), sizes @ (sizes - 1.0)
    return float((totals @ totals - len(codes)) / np.sqrt(2 * pairs)) if pairs else -np.inf


def _differ_from_neighbours(
    values: Array, codes: Array, columns: list[Binned], distinct: Array | slice
) -> bool:
    """Whether most units differ beyond chance from the next, along whichever column they lie."""
    codes = renumbered(codes[distinct])
    sizes = np.bincount(codes)
    if len(sizes) == len(values):
        return False
    means = np.bincount(codes, values) / sizes
    within = np.square(values - means[codes]).sum() / (len(values) - len(sizes))
    noise = max(within, 1e-12) / sizes
    # A rough `within` moves all the differences together.
    error = np.sqrt(_CLIPPED_SD**2 / len(sizes) + 1 / (len(values) - len(sizes)))
    for column in columns:
        places = np.bincount(codes, column.codes[distinct]) / sizes
        order = places.argsort(kind="stable")
        squares = np.diff(means[order]) ** 2 / (noise[order][1:] + noise[order][:-1])
        if squares.clip(max=_CLIP).mean() < _CLIPPED_MEAN + _PLAIN * error:
            return False
    return True


def _is_serial(z: Array, y: Array, columns: list[Binned], clusters: Array | None) -> bool:
    """Whether neighbours are alike beyond their cluster, and beyond what the table is sorted by."""
    if z[1:] @ z[:-1] <= _PLAIN * np.sqrt(len(z)) or is_sorted(z):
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


def _is_constant(key: Array, codes: Array) -> bool:
    """Whether `key` has one value within each of `codes`."""
    any_value = np.empty(codes.max() + 1, key.dtype)
    any_value[codes] = key
    return np.array_equal(any_value[codes], key)
