"""Search a leaf for rows that give its value to the last digit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np
from scipy import special

from quantrecal.checks import Array
from quantrecal.sample.leaves.losses import Loss, Pinball
from quantrecal.sample.leaves.trees import SINGLE, Equations

#: A quantile is sought between this many of the nearest errors on each side.
_NEAREST = 12
#: A hit is no evidence if the candidates lie so close that one would hit this often by chance.
_CROWDED = 0.2


@dataclass(frozen=True)
class Match:
    """How close the best choice among a leaf's rows comes to its value."""

    rows: Array
    miss: float
    #: Whether the miss is within rounding error.
    solved: bool
    #: Whether a hit would be evidence. It is not where rounding or a lattice makes one likely.
    telling: bool
    #: Whether most rows differ from each other. A noise-free step repeats its rows in any sample.
    varied: bool


def search_leaves(trees: list[Equations], loss: Loss, most_choices: int) -> Iterator[Match]:
    """A match for each leaf whose training rows can be chosen in at most so many ways."""
    if isinstance(loss, Pinball):
        sizes = [np.where(tree.rows > 1, tree.rows, np.inf) for tree in trees]
        for tree, leaf, rows in _cheapest_first(trees, sizes, most_choices):
            errors = np.sort(tree.errors[rows])
            misses = _quantiles(errors, tree.counts[leaf], loss.level)
            # Libraries keep the errors or the level in single precision.
            size = np.abs(errors).sum() + abs(tree.steps[leaf])
            tolerance = tree.rounding[rows].max() + SINGLE * size + loss.nudge
            yield _match(rows, misses, tolerance, errors, tree.steps[leaf])
        return
    choices = [_count_choices(tree) for tree in trees]
    for tree, leaf, rows in _cheapest_first(trees, choices, most_choices):
        sums = _sums(tree, leaf, rows, most_choices)
        if len(sums):
            misses = sums - tree.targets[leaf]
            tolerance = tree.rounding[rows].sum()
            yield _match(rows, misses, tolerance, tree.residuals[rows], tree.steps[leaf])


def has_twin(values: Array, tolerance: float = 0) -> Array:
    """For each value, whether another lies within the tolerance."""
    order = np.argsort(values)
    close = np.diff(values[order]) <= tolerance
    twinned = np.empty(len(values), dtype=bool)
    twinned[order] = np.append(close, False) | np.append(False, close)
    return twinned


def _match(rows: Array, misses: Array, tolerance: float, terms: Array, step: float) -> Match:
    miss = float(np.abs(misses).min())
    chance_miss = np.abs(terms).mean() + abs(step)
    resolved = 2 * tolerance * len(misses) < _CROWDED * chance_miss
    telling = resolved and has_twin(misses, tolerance).mean() <= _CROWDED
    varied = len(np.unique(terms)) > len(terms) / 2
    return Match(rows, miss, bool(miss <= tolerance), bool(telling), varied)


def _cheapest_first(
    trees: list[Equations], costs: list[Array], limit: int
) -> Iterator[tuple[Equations, int, Array]]:
    """The leaves that cost at most `limit`, with their trees and rows. No rows come twice."""
    cost = np.concatenate(costs)
    owners = np.repeat(np.arange(len(trees)), [len(each) for each in costs])
    leaves = np.concatenate([np.arange(len(each)) for each in costs])
    affordable = np.flatnonzero(cost <= limit)
    seen = set()
    for position in affordable[np.argsort(cost[affordable], kind="stable")]:
        tree, leaf = trees[owners[position]], leaves[position]
        rows = tree.rows_in(leaf)
        if rows.tobytes() not in seen:
            seen.add(rows.tobytes())
            yield tree, leaf, rows


def _count_choices(tree: Equations) -> Array:
    """The number of ways to choose each leaf's training rows, or infinity if there is none."""
    choices = special.binom(tree.rows, tree.counts)
    if tree.draws is not None:
        choices *= special.binom(tree.draws - 1, tree.counts - 1)
    solvable = (tree.counts >= 1) & (tree.counts <= tree.rows) & ~np.isnan(tree.targets)
    return np.where(solvable, choices, np.inf)


def _sums(tree: Equations, leaf: int, rows: Array, most_choices: int) -> Array:
    """The sum of residuals for each choice of a leaf's training rows. Empty if too many."""
    residuals = tree.residuals[rows]
    counts = tree.possible_counts(leaf)
    if not 0 < sum(comb(len(rows), count) for count in counts) <= most_choices:
        return np.empty(0)
    if tree.draws is None:
        return np.concatenate([_subset_sums(residuals, count) for count in counts])
    chosen = residuals[_subsets(len(rows), counts[0])]
    return np.ravel(chosen @ _compositions(int(tree.draws[leaf]), counts[0]).T)


def _subset_sums(terms: Array, count: int) -> Array:
    if 2 * count > len(terms):
        return terms.sum() - _subset_sums(terms, len(terms) - count)
    return terms[_subsets(len(terms), count)].sum(axis=1)


@lru_cache
def _subsets(size: int, count: int) -> Array:
    """One line for each way to choose `count` of `size` positions."""
    return np.array(list(combinations(range(size), count)), dtype=np.intp)


def _compositions(total: int, parts: int) -> Array:
    """One line for each way to write `total` as a sum of so many positive whole numbers."""
    return np.diff(_subsets(total - 1, parts - 1) + 1, prepend=0, append=total)


def _quantiles(errors: Array, count: float, level: float) -> Array:
    """Candidates for the quantile of `count` training rows among the sorted errors.

    Libraries take one row's error, the midpoint of two, or their linear interpolation.
    """
    below = errors[errors <= 0][-_NEAREST:]
    above = errors[~(errors <= 0)][:_NEAREST]
    shares = {0.5, round((count - 1) * level, 9) % 1} - {0}
    between = [np.add.outer((1 - share) * below, share * above).ravel() for share in shares]
    return np.concatenate([below, above, *between])
