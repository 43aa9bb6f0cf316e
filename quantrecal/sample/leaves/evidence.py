"""Decide from the reproduced leaves whether a tree model was trained on the given rows.

Only agreement to the last digit counts. Fresh outcomes at the training rows' X agree with the
leaves as closely as their noise allows, so a looser test would refuse replicated experiments.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import bdtrc

from quantrecal.checks import Array
from quantrecal.sample.leaves.checking import CHANCE_HIT, LeafChecks, check_leaves
from quantrecal.sample.leaves.trees import Trees
from quantrecal.sample.overlap import FEWEST_UNCOMMON, LEAST_SHARE, P_VALUE

#: Fewer rows cannot give enough evidence, so the trees are not read for them.
_FEWEST_ROWS = 10
#: At most this many trees are read, and fewer where rows × trees would pass `_MOST_VISITS`.
_MOST_TREES = 100
_MOST_VISITS = 2_000_000
#: Fresh counts often repeat the old ones, but hardly ever in all of this many rows. In a small
#: sample, half of the rows will do, down to the first number.
_CONFIRMED_ROWS = (30, 200)
#: Even then this share of leaves may miss, since other rows' Hessians can sum to a leaf's size.
_MOST_MISSED = 0.005
#: This quantile of the gaps between outcomes stands for the step to which they were rounded.
_SMALL_GAPS = 0.05


# An outcome outside the loss's domain gives NaN, which reproduces no leaf.
@np.errstate(all="ignore")
def grown_on(
    read: Callable[[int], Trees | None], y: Array, predict: Callable[[], Array] | None = None
) -> bool:
    """Whether many of the rows are training rows.

    `read(count)` gives at most that many of the model's trees, or None if it has none to give.
    `predict()` gives the whole model's prediction, which only a boosted model needs.
    """
    if len(y) < _FEWEST_ROWS:
        return False
    model = read(min(_MOST_TREES, 1 + _MOST_VISITS // len(y)))
    if model is None or not model.trees:
        return False
    checks = list(check_leaves(model, y, predict))
    if not any((tree.miss <= tree.tolerance).any() for tree in checks):
        return False
    records = _records(model, y)
    # A quantile stays where it is when most of its leaf's outcomes change.
    if model.loss.level is None and _all_are_reproduced(checks, records, y):
        return True
    return _more_than_duplicates(checks, records, y)


def _records(model: Trees, y: Array) -> Array:
    """A number for each row, which it shares with the rows of the same y and the same leaves."""
    rng = np.random.default_rng(0)
    places = sum(rng.random(len(tree.sizes))[tree.leaves] for tree in model.trees)
    return np.unique(y + 1j * places, return_inverse=True)[1]


def _all_are_reproduced(checks: list[LeafChecks], records: Array, y: Array) -> bool:
    """Whether every checked leaf is reproduced, and by many rows. It needs no continuous y."""
    is_missed = [(tree.miss > tree.tolerance)[np.isfinite(tree.miss)] for tree in checks]
    if np.concatenate(is_missed).mean() > _MOST_MISSED:
        return False
    rows = np.unique(np.concatenate([tree.rows for tree in checks]))
    _, counts = np.unique(y[rows], return_counts=True)
    if len(rows) - counts.max() < FEWEST_UNCOMMON:
        return False
    return bool(len(np.unique(records[rows])) >= np.clip(len(y) / 2, *_CONFIRMED_ROWS))


def _more_than_duplicates(checks: list[LeafChecks], records: Array, y: Array) -> bool:
    """A binomial test that more leaves are reproduced than duplicated records would explain.

    It counts only outcomes that occur once, since a fresh row often hits a common one.
    """
    values, places, counts = np.unique(y, return_inverse=True, return_counts=True)
    miss, tolerance, untied = _distinct_leaves(checks, is_untied=counts[places] == 1)
    if not untied.any():
        return False
    is_reproduced = miss <= tolerance

    # The misses of a replicate with little noise pile up next to zero. Those of other rows are
    # about as often within two steps of y as within two to four.
    step = np.maximum(np.quantile(np.diff(values), _SMALL_GAPS), tolerance)
    (near, further), _ = np.histogram((miss / step)[~is_reproduced], [0, 2, 4])
    if near > 2 * (further + 1):
        return False

    # A fresh row repeats a training row about as often as it repeats another fresh row (Good and
    # Turing), and more often if the training rows are more.
    repeats = float(np.mean(np.bincount(records)[records] > 1))
    repeats = min(1, repeats * max(1, checks[0].training_rows / len(y)))
    duplicates = LEAST_SHARE + (1 - LEAST_SHARE) * repeats
    counted = untied > 0
    chance = np.maximum(duplicates ** untied[counted], CHANCE_HIT).mean()
    return bool(bdtrc(is_reproduced[counted].sum() - 1, counted.sum(), chance) < P_VALUE)


def _distinct_leaves(checks: list[LeafChecks], is_untied: Array) -> Array:
    """The miss, the tolerance and the number of untied rows of each checked leaf.

    Several trees may have a leaf with the same rows, which counts once.
    """
    labels = np.random.default_rng(0).random(len(is_untied))
    tables = []
    for tree in checks:
        keys = np.bincount(tree.leaves, labels[tree.rows], len(tree.miss))
        untied = np.bincount(tree.leaves, is_untied[tree.rows], len(tree.miss))
        tables.append(
            np.array([keys, tree.miss, tree.tolerance, untied])[:, np.isfinite(tree.miss)]
        )
    table = np.hstack(tables)
    _, first = np.unique(table[0], return_index=True)
    return table[1:, first]
