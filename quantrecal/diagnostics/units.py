"""Units, such as patients, that are known only by the features which their rows share.

Rows with the same features and like errors may be a unit's, or the model may be wrong at those
values. It is a fault if new rows will have the same values, as with categories, rounded
measurements and an experiment's settings. Units are a sample: new rows bring new ones.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import erf, ndtri

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned
from quantrecal.diagnostics.dependence import crossed, renumbered
from quantrecal.sample.copies import chance_to_share
from quantrecal.sample.precision import within_clusters
from quantrecal.sample.rounding import is_grid

#: In standard errors. Independent rows that pass it have too slight a correlation to lose power.
PLAIN = 3.0

#: A column can mark units only if this share of the rows repeat a value of it.
_LEAST_REPEATS = 0.1
#: With fewer units than these, they are a feature's categories, and what they share is a fault:
#: where several columns coincide on them, where one column of labels marks them, and otherwise.
_FEWEST_COINCIDING, _FEWEST_LABELS, _FEWEST_UNITS = 8, 50, 20
#: Columns coincide if rows share them all this many times as often as by chance.
_COINCIDENCE = 2.0
#: Columns are crossed if they form this share of the combinations that independent ones would.
_CROSSED = 0.95
#: Squared differences of units are clipped here, so that a few faulty ones show nothing. Their
#: mean, and their sd with the overlap of successive differences, follow for independent rows.
_CLIP, _CLIPPED_MEAN, _CLIPPED_SD = 4.0, 0.92, 1.3
#: Bins that hold no more distinct values than this blur the units little.
_VALUES_A_BIN = 5
#: The verdict names this many of the units' traits.
_MOST_NAMES = 3


class Units(NamedTuple):
    codes: Array
    #: The columns that are constant within each.
    traits: list[Binned]

    def words(self) -> str:
        names = list(dict.fromkeys(column.name for column in self.traits))
        shared = ", ".join(names[:_MOST_NAMES] + ["…"] * (len(names) > _MOST_NAMES))
        count = self.codes.max() + 1
        return (
            f"The rows come in {count:,} units that share {shared} and have like errors (if new "
            "rows will have the same values, that is a fault: give each row its own `clusters`)"
        )


def find_units(
    z: Array, marks: list[Binned], columns: list[Binned], distinct: Array | slice
) -> Units | None:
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
    ranks_of_size = ndtri(erf(abs(z[distinct]) / np.sqrt(2)).clip(min=1 / len(z)))
    for values in (z[distinct], ranks_of_size):
        values = (values - values.mean()) / max(values.std(), 1e-12)
        if max(_likeness(values, *pair) for pair in zip(rough, sizes, strict=True)) <= PLAIN:
            continue
        keys = {column: renumbered(column.exact) for column in marks}
        codes = _most_alike(values, list(keys.values()), distinct)
        traits = {column: key for column, key in keys.items() if _is_constant(key, codes)}
        are_a_sample = _are_a_sample(_factors(traits), traits)
        if are_a_sample and _differ_from_neighbours(values, codes, columns, distinct):
            return Units(codes, list(traits))
    return None


def _are_a_sample(factors: list[Array], traits: dict[Binned, Array]) -> bool:
    """Whether the factors' combinations are units, and not values that new rows will have too."""
    codes = reduce(crossed, factors)
    implied = _implied(codes, traits)
    count = int(codes.max()) + 1
    if len(factors) == 1:
        return count >= _fewest_units(codes, implied)
    for factor in factors:
        others = [key for key in factors if key is not factor]
        if _is_setting(factor, traits) or _are_crossed(factor, reduce(crossed, others)):
            # Neither makes units, so one side has to mark them by itself.
            return _are_a_sample([factor], traits) or _are_a_sample(others, traits)
    by_chance = np.prod([chance_to_share(key) for key in implied.values()])
    coincide = chance_to_share(codes) > _COINCIDENCE * by_chance
    return count >= (_FEWEST_COINCIDING if coincide else _FEWEST_UNITS)


def _factors(traits: dict[Binned, Array]) -> list[Array]:
    """The traits without those that follow from another, as the season does from the month."""
    factors: list[Array] = []
    for key in sorted(traits.values(), key=np.max, reverse=True):
        if not any(_is_constant(key, factor) for factor in factors):
            factors.append(key)
    return factors


def _implied(codes: Array, traits: dict[Binned, Array]) -> dict[Binned, Array]:
    return {column: key for column, key in traits.items() if _is_constant(key, codes)}


def _is_setting(factor: Array, traits: dict[Binned, Array]) -> bool:
    """Whether a factor is a few evenly spaced measurements, which other readings then follow."""
    is_few = factor.max() + 1 < _FEWEST_UNITS
    return bool(is_few and _fewest_units(factor, _implied(factor, traits)) == np.inf)


def _are_crossed(first: Array, second: Array) -> bool:
    """Whether two keys vary freely of each other, as the hour and the weekday do."""
    sizes = np.bincount(crossed(first, second))
    # Each combination that was seen once stands for one that was missed (the jackknife's count
    # of species). Units leave many missing, though each has several rows.
    combinations = len(sizes) + np.count_nonzero(sizes == 1)
    # Sorting first keeps the rows' order out of the result.
    shuffled = np.random.default_rng(0).permutation(np.sort(first))
    return bool(combinations >= _CROSSED * (crossed(shuffled, np.sort(second)).max() + 1))


def _fewest_units(factor: Array, implied: dict[Binned, Array]) -> float:
    """How many values a factor needs for them to be units, given the traits that follow from it."""
    names = [column for column, key in implied.items() if key.max() == factor.max()]
    measured = [column for column in names if (column.exact % 1 > 0).any()]
    if any(is_grid(column.exact) for column in measured):
        # Even steps come from rounding or from a design. No sample of units has them.
        return np.inf
    # A column in other units, or on another scale, keeps the order and is no second trait.
    orders = (factor, factor.max() - factor)
    if all(any(np.array_equal(key, order) for order in orders) for key in implied.values()):
        return _FEWEST_UNITS if measured else _FEWEST_LABELS
    # Categories have attributes too, so those say less for units than coinciding traits do.
    is_numbered = any(is_grid(column.exact) for column in names)
    return _FEWEST_UNITS if is_numbered else _FEWEST_COINCIDING


def _most_alike(values: Array, keys: list[Array], distinct: Array | slice) -> Array:
    """The combination of keys within which rows are most plainly alike, by forward selection.

    A unit's trait parts only rows of different units, which sharpens the likeness. Any other
    column parts a unit's own rows, which blunts it.
    """

    def likeness(codes: Array) -> float:
        return _likeness(values, codes[distinct], np.bincount(codes[distinct]))

    best = max(keys, key=likeness)
    while (reached := likeness(best)) > PLAIN:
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
    means, within = within_clusters(values, codes, sizes)
    noise = max(within, 1e-12) / sizes
    # A rough `within` moves all the differences together.
    error = np.sqrt(_CLIPPED_SD**2 / len(sizes) + 1 / (len(values) - len(sizes)))
    for column in columns:
        places = np.bincount(codes, column.codes[distinct]) / sizes
        order = places.argsort(kind="stable")
        squares = np.diff(means[order]) ** 2 / (noise[order][1:] + noise[order][:-1])
        if squares.clip(max=_CLIP).mean() < _CLIPPED_MEAN + PLAIN * error:
            return False
    return True


def _is_constant(key: Array, codes: Array) -> bool:
    """Whether `key` has one value within each of `codes`."""
    any_value = np.empty(codes.max() + 1, key.dtype)
    any_value[codes] = key
    return np.array_equal(any_value[codes], key)
