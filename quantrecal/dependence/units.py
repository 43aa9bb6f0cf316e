"""Hidden units, such as patients, whose rows share an error.

Rows with the same features and like errors may be one unit's, or the model may be wrong at those
values. It is a fault of the model if new rows will have the same values, as with categories,
rounded measurements and an experiment's settings. Units are a sample: new rows bring new ones.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.dependence.model import crossed, renumbered
from quantrecal.dependence.variables import Variable
from quantrecal.sample.precision import effective_size
from quantrecal.sample.rounding import is_grid
from quantrecal.sample.splits import FEWEST_CLUSTERS

#: In standard errors. It is high since many lags and columns are searched.
SIGNIFICANT = 4.0
#: A smaller correlation does no harm, however many rows make it significant.
LEAST_CORRELATION = 0.04
#: Fewer values are rather a feature's categories, unless several measurements coincide on them.
FEWEST_UNITS = 20
#: At most this many features are combined to tell units apart, or are named.
_MOST_TRAITS = 3
#: A second trait of the same units adds few to their number: it multiplies it by less than this.
_MOST_SPLIT = 1.25
#: Features are crossed if they form this share of the combinations that independent ones would.
_CROSSED = 0.95


class Units(NamedTuple):
    codes: Array
    #: What tells them apart: in words that follow "units", and as the names of columns.
    words: str
    columns: tuple[Hashable, ...] = ()
    #: The features that the rows of a unit share, exactly or nearly.
    traits: tuple[Variable, ...] = ()


@dataclass(frozen=True)
class UnitSearch:
    #: The standardised normal ranks of the scores, or of their sizes.
    z: Array
    features: list[Variable]
    #: Further variables that the model's error may follow, such as its prediction.
    others: list[Variable]

    def by_id(self, unused: list[Variable]) -> Units | None:
        """Units whose id is in a column that the model does not use."""
        for column in self._ranked(unused):
            if column.count >= FEWEST_UNITS and self.are_units(column.codes, column):
                return Units(column.codes, f"in the column {column.name!r}", (column.name,))
        return None

    def by_traits(self) -> Units | None:
        """Units whose rows share the values of one feature, or else of a few."""
        ranked = self._ranked(self.features)
        measured = [each for each in ranked if not _is_regular(each)]
        singles = [_with_coinciding(each, measured) for each in measured]
        # Further traits that coincide with a feature's values are the best sign of true units.
        singles.sort(key=lambda codes: -len(self._traits(codes)))
        for codes in (*singles, *self._combinations(ranked)):
            if self.are_units(codes):
                traits = tuple(self._traits(codes))
                names = tuple(each.name for each in traits)
                return Units(codes, f"that share {listed(names)}", names, traits)
        return None

    def are_units(self, codes: Array, *also_along: Variable) -> bool:
        """Whether sets of rows have errors of their own, and are not settings of the features."""
        sizes = np.bincount(codes)
        # One very common value, such as a dose of 0, leaves too few clusters in effect.
        if effective_size(sizes) < FEWEST_CLUSTERS or np.median(sizes[codes]) == 1:
            return False
        along = [*also_along, *self.features, *self.others]
        return _differ_from_neighbours(self.z, codes, along) and not _are_settings(
            codes, self._traits(codes)
        )

    def _likeness(self, codes: Array) -> float:
        """The sum of the products of rows that share a code, in standard errors."""
        totals, sizes = np.bincount(codes, self.z), np.bincount(codes)
        pairs = sizes @ (sizes - 1.0)
        return float((totals @ totals - self.z @ self.z) / np.sqrt(2 * pairs)) if pairs else 0.0

    def _ranked(self, variables: list[Variable]) -> list[Variable]:
        """Those within whose values the rows are significantly alike, from the most."""
        repeated = [each for each in variables if 1 < each.count < len(self.z)]
        likeness = {each: self._likeness(each.codes) for each in repeated}
        alike = [each for each in likeness if likeness[each] > SIGNIFICANT]
        return sorted(alike, key=likeness.__getitem__, reverse=True)

    def _combinations(self, ranked: list[Variable]) -> Iterator[Array]:
        """The combination of features within which rows are most alike, by forward selection.

        A unit's trait parts only rows of different units, which sharpens the likeness. Any other
        feature parts a unit's own rows, which blunts it.
        """
        if not ranked:
            return
        best = ranked[0].codes
        repeated = [each for each in self.features if 1 < each.count < len(best)]
        for _ in range(_MOST_TRAITS - 1):
            best = max(
                [best, *(crossed(best, each.codes) for each in repeated)], key=self._likeness
            )
        if best is not ranked[0].codes:
            yield best

    def _traits(self, codes: Array) -> list[Variable]:
        return [each for each in self.features if each.count > 1 and _is_constant(each, codes)]


def listed(names: Sequence[Hashable]) -> str:
    return ", ".join(map(str, names[:_MOST_TRAITS])) + (", …" if len(names) > _MOST_TRAITS else "")


def _with_coinciding(trait: Variable, others: list[Variable]) -> Array:
    """The trait's codes, with the few units that share a value told apart by other traits."""
    codes = trait.codes
    for other in others:
        if (finer := crossed(codes, other.codes)).max() < _MOST_SPLIT * trait.count:
            codes = finer
    return codes


def _differ_from_neighbours(z: Array, codes: Array, along: list[Variable]) -> bool:
    """Whether most units differ from the next, along whichever variable they are put in order.

    A fault of the model makes near units alike. This is von Neumann's test of successive
    differences, with the differences clipped so that a few faulty categories show nothing.
    """
    sizes = np.bincount(codes)
    means = np.bincount(codes, z) / sizes
    freedom = len(z) - len(sizes)
    within = max(np.square(z - means[codes]).sum() / freedom, LEAST_CORRELATION**2)
    # The clipped squares of independent units have a mean of 0.92 and an sd of 1.3.
    least = 0.92 + 3 * np.sqrt(1.3**2 / len(sizes) + 1 / freedom)
    for variable in along:
        order = (np.bincount(codes, variable.codes) / sizes).argsort(kind="stable")
        noise = within / sizes[order]
        squares, noise = np.diff(means[order]) ** 2, noise[1:] + noise[:-1]
        between = np.average(squares - noise, weights=1 / (noise + within)) / 2
        if between < LEAST_CORRELATION or (squares / noise).clip(max=4).mean() < least:
            return False
    return True


def _are_settings(codes: Array, traits: list[Variable]) -> bool:
    """Whether new rows will have these combinations of the `traits` too."""
    count = codes.max() + 1
    measured = [each for each in traits if not _is_regular(each)]
    coincide = not all(each.restates(measured[0]) for each in measured)
    if traits and count < FEWEST_UNITS and not coincide:
        return True
    # Leave out traits that follow from another, as the season does from the month.
    factors: list[Variable] = []
    for each in sorted(traits, key=lambda each: -each.count):
        is_sampled = each in measured and (coincide or each.count >= FEWEST_UNITS)
        if not is_sampled and not any(_is_constant(each, kept.codes) for kept in factors):
            factors.append(each)
    if not factors or _combined(factors).max() + 1 < count:
        return False
    if len(factors) == 1:
        return True
    first, *rest = factors
    if any(each.restates(first) for each in rest):
        return True
    return _are_crossed(first.codes, _combined(rest))


def _are_crossed(first: Array, second: Array) -> bool:
    """Whether two sets of codes vary freely of each other, as the hour and the weekday do."""
    sizes = np.bincount(crossed(first, second))
    # Each combination that was seen once stands for one that was missed (the jackknife's count
    # of species). Units leave many missing, though each has several rows.
    combinations = len(sizes) + np.count_nonzero(sizes == 1)
    # Sorting first keeps the rows' order out of the result.
    shuffled = np.random.default_rng(0).permutation(np.sort(first))
    return bool(combinations >= _CROSSED * (crossed(shuffled, np.sort(second)).max() + 1))


def _is_regular(variable: Variable) -> bool:
    """Categories, few values and even steps come from a design or from rounding."""
    return variable.is_category or variable.count < FEWEST_CLUSTERS or is_grid(variable.values)


def _is_constant(variable: Variable, codes: Array) -> bool:
    """Whether the variable has one value within each of `codes`."""
    any_value = np.empty(codes.max() + 1, np.intp)
    any_value[codes] = variable.codes
    return np.array_equal(any_value[codes], variable.codes)


def _combined(variables: list[Variable]) -> Array:
    return renumbered(reduce(crossed, (each.codes for each in variables)))
