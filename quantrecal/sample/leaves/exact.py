"""The exact test: do some of the rows in a small leaf give its value to the last digit?

It finds training rows among fresh ones, and sees through subsampling and the bootstrap. Fresh
outcomes cannot pass it, however little noise they have, unless they repeat the old values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, islice

import numpy as np
from scipy import special

from quantrecal.checks import Array
from quantrecal.sample.leaves.losses import Loss, Pinball
from quantrecal.sample.leaves.trees import Equations

#: A leaf is searched if its training rows can be chosen in at most this many ways. That allows
#: three extra rows in LightGBM's smallest leaf, of 20.
_MOST_SUBSETS = 2048
#: A leaf's rows and draws are also at most this many, which bounds the table of its subsets.
_MOST_ROWS = 128
#: A quantile is sought between this many of the nearest errors on each side.
_NEAREST = 4
#: The search ends after this many leaves, or after `_FIRST_LEAVES` if hardly any was solved.
_MOST_LEAVES = 96
_FIRST_LEAVES = 12
#: Honest rows may solve this share of the leaves, as records that occur twice do.
_DUPLICATES = 0.25
#: A leaf is skipped if its candidates lie so close that one would hit this often by chance.
_CROWDED = 0.2
#: Even with discrete outcomes, a sum of `_LONG_SUM` of them recurs less often than this.
_DISCRETE_CHANCE = 0.6
_LONG_SUM = 10


@dataclass(frozen=True)
class Search:
    """How many leaves were searched, how many were solved, and the chance of that for each."""

    leaves: int
    solved: int
    chance: float

    @property
    def p_value(self) -> float:
        return float(special.bdtrc(self.solved - 1, self.leaves, self.chance))

    @property
    def failed(self) -> bool:
        """Whether training rows would have shown by now."""
        return self.leaves >= _FIRST_LEAVES and self.solved <= _DUPLICATES * self.leaves


def search_leaves(trees: list[Equations], y: Array, loss: Loss) -> Search:
    tied = _has_twin(y, tolerance=0)
    # A fresh outcome repeats an old one about as often as an outcome has a twin (Good and Turing).
    chance = min(_DUPLICATES + (1 - _DUPLICATES) * tied.mean(), _DISCRETE_CHANCE)
    if isinstance(loss, Pinball):
        outcomes = _search_quantiles(trees, tied, loss)
    elif loss.identifies_rows:
        outcomes = _search_sums(trees, y, tied, discrete=chance == _DISCRETE_CHANCE)
    else:
        outcomes = iter(())
    solved = list(islice(outcomes, _FIRST_LEAVES))
    if not Search(len(solved), sum(solved), chance).failed:
        solved += outcomes
    return Search(len(solved), sum(solved), chance)


def _search_sums(trees: list[Equations], y: Array, tied: Array, discrete: bool) -> Iterator[bool]:
    """For each leaf that can tell, whether a subset of its rows sums to its target."""
    ways = [_count_subsets(tree, _LONG_SUM if discrete else 1) for tree in trees]
    for tree, leaf, rows in _cheapest_leaves(trees, ways):
        count = round(tree.covers[leaf] if tree.repeats else tree.counts[leaf])
        if discrete:
            # A constant y recurs in any sample.
            can_tell = np.ptp(y[rows]) > 0
        else:
            # Nor may tied outcomes, such as exact zeros, make up a whole subset.
            can_tell = tied[rows].sum() < (1 if tree.repeats else count)
        residuals = tree.residuals[rows]
        misses = _subsets(len(rows), count, tree.repeats) @ residuals - tree.targets[leaf]
        tolerance = tree.rounding[rows].sum()
        if can_tell and _stand_apart(misses, tolerance, residuals):
            yield bool(np.abs(misses).min() <= tolerance)


def _search_quantiles(trees: list[Equations], tied: Array, loss: Pinball) -> Iterator[bool]:
    """For each leaf that can tell, whether its step is a row's error, or is between two rows'.

    Libraries take one of the two, their midpoint, or the linear interpolation.
    """
    sizes = [np.where(tree.rows > 1, tree.rows, np.inf) for tree in trees]
    for tree, leaf, rows in _cheapest_leaves(trees, sizes):
        rows = rows[~tied[rows]]
        errors = np.sort(tree.errors[rows])
        below, above = errors[errors <= 0][-_NEAREST:], errors[errors > 0][:_NEAREST]
        shares = {0.5, round((tree.counts[leaf] - 1) * loss.level, 9) % 1} - {0}
        between = [np.add.outer((1 - share) * below, share * above).ravel() for share in shares]
        misses = np.concatenate([below, above, *between])
        tolerance = tree.rounding[rows].max(initial=0) + loss.nudge
        if len(rows) > 1 and _stand_apart(misses, tolerance, errors):
            yield bool(np.abs(misses).min() <= tolerance)


def _cheapest_leaves(
    trees: list[Equations], costs: list[Array]
) -> Iterator[tuple[Equations, int, Array]]:
    """The leaves of finite cost, each with its tree and its rows. No set of rows comes twice."""
    cost = np.concatenate(costs)
    owners = np.repeat(np.arange(len(trees)), [len(each) for each in costs])
    leaves = np.concatenate([np.arange(len(each)) for each in costs])
    cheapest = np.argsort(cost, kind="stable")[:_MOST_LEAVES]
    seen = set()
    for position in cheapest[np.isfinite(cost[cheapest])]:
        tree, leaf = trees[owners[position]], leaves[position]
        rows = np.flatnonzero(tree.leaves == leaf)
        rows = rows[tree.weights[rows] > 0]
        if len(rows) == tree.rows[leaf] and rows.tobytes() not in seen:
            seen.add(rows.tobytes())
            yield tree, leaf, rows


def _count_subsets(tree: Equations, least_count: int) -> Array:
    """The number of subsets in each leaf, or infinity where it cannot be searched."""
    if tree.repeats:
        # With row weights, a cover may be no number of draws.
        draws = np.where((tree.covers % 1 == 0) & (tree.covers <= _MOST_ROWS), tree.covers, np.nan)
        ways = special.binom(tree.rows + draws - 1, draws)
    else:
        ways = special.binom(tree.rows, tree.counts)
    in_range = (least_count <= tree.counts) & (tree.counts <= tree.rows) & (tree.rows <= _MOST_ROWS)
    return np.where(in_range & (ways <= _MOST_SUBSETS), ways, np.inf)


@lru_cache(maxsize=_MOST_LEAVES)
def _subsets(rows: int, count: int, repeats: bool) -> Array:
    """One line for each way to draw `count` of the rows, with how often it takes each."""
    choose = combinations_with_replacement if repeats else combinations
    picks = np.array(list(choose(range(rows), count)))
    taken = np.zeros((len(picks), rows), dtype=np.uint8)
    np.add.at(taken, (np.arange(len(picks))[:, None], picks), 1)
    return taken


def _stand_apart(candidates: Array, tolerance: float, terms: Array) -> bool:
    """Whether a hit means something: it does not if rounding or a lattice makes one likely."""
    if 2 * tolerance * len(candidates) >= _CROWDED * np.abs(terms).mean():
        return False
    return bool(_has_twin(candidates, tolerance).mean() <= _CROWDED)


def _has_twin(values: Array, tolerance: float) -> Array:
    order = np.argsort(values)
    close = np.diff(values[order]) <= tolerance
    twinned = np.empty(len(values), dtype=bool)
    twinned[order] = np.append(close, False) | np.append(False, close)
    return twinned
