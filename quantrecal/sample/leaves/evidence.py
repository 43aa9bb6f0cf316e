"""Weigh the evidence that a tree model was trained on some rows.

Only agreement to the last digit counts. Fresh outcomes at the training rows' X agree as closely as
their noise allows, so any looser test would refuse some honest replicate.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np
from scipy import special

from quantrecal.checks import Array
from quantrecal.sample.leaves.losses import Loss, Pinball
from quantrecal.sample.leaves.search import Match, has_twin, search_leaves
from quantrecal.sample.leaves.trees import Equations, Tree, Trees, equations
from quantrecal.sample.overlap import reused, row_keys

#: A first look at a few trees clears most honest rows. Only the others are shown more trees.
_FIRST_TREES = 4
_MOST_TREES = 48
#: A large table gets fewer trees, to keep rows × trees below this.
_MOST_VISITS = 2_000_000

#: When all training rows may be present, a leaf is searched if it offers at most this many
#: choices. That allows four extra rows in LightGBM's smallest leaf, of 20.
_MOST_CHOICES = 16_384
#: With so many rows for each training row, more trees will hardly have such a leaf either.
_MOST_SURPLUS = 1.6
#: Each telling leaf is solved by chance less than once in 20 times, so this many are enough.
_FEWEST_LEAVES = 4
#: Outcomes that recur solve leaves more easily. They need this many leaves, which must hold half
#: of the rows or `_ENOUGH_ROWS`, so that a replicate would have changed one of them.
_FEWEST_DISCRETE_LEAVES = 8
_ENOUGH_ROWS = 500

#: When only some may be present, so many of the smallest leaves are searched, a few at first.
_SMALL_LEAVES = 128
_FIRST_LEAVES = 12
_FEW_CHOICES = 512
#: Honest rows may solve this share of them, as records that occur twice do.
_DUPLICATES = 0.25
_SIGNIFICANCE = 1e-5
#: This quantile of the gaps between outcomes stands for the step to which they were rounded.
_SMALL_GAPS = 0.05

#: True refuses the rows, False clears them, and None asks for more trees.
Verdict = bool | None


def grown_on(read: Callable[[int], Trees | None], y: Array, predict: Callable[[], Array]) -> bool:
    """Whether most of the rows are training rows.

    `read(count)` gives at most that many of the model's trees, or None if it has none to give.
    `predict()` gives the whole model's prediction, and is called only for a boosted model.
    """
    if len(y) == 0:
        return False
    verdict = _judge(read(_FIRST_TREES), y, predict)
    count = min(_MOST_TREES, _MOST_VISITS // len(y))
    # More trees may also overturn a refusal, by a leaf that shows a changed outcome.
    if verdict is not False and count > _FIRST_TREES:
        verdict = _judge(read(count), y, predict)
    return bool(verdict)


# An outcome outside the loss's domain gives NaN, which solves no leaf.
@np.errstate(all="ignore")
def _judge(model: Trees | None, y: Array, predict: Callable[[], Array]) -> Verdict:
    if model is None or not model.trees:
        return False
    trees = list(equations(model, y, model.predict or predict))
    if not all(tree.is_filled for tree in trees):
        return _holds_some(trees, model, y)
    verdict = _holds_all(trees, model.loss, y)
    # A quantile confirms only one or two outcomes in its leaf, so it takes more evidence.
    if verdict is not False and isinstance(model.loss, Pinball):
        return _holds_some(trees, model, y)
    return verdict


def _holds_all(trees: list[Equations], loss: Loss, y: Array) -> Verdict:
    """Whether the rows include all the training rows. One unsolved leaf shows they do not."""
    leaves = 0
    confirmed = np.zeros(len(y), dtype=bool)
    for match in search_leaves(trees, loss, _MOST_CHOICES):
        if not match.solved:
            return False
        if match.telling:
            leaves += match.varied
            confirmed[match.rows] = True
    if leaves == 0 and len(y) > _MOST_SURPLUS * trees[0].training_rows:
        return False
    if has_twin(y).any():
        enough_rows = confirmed.sum() >= min(len(y) / 2, _ENOUGH_ROWS)
        return True if leaves >= _FEWEST_DISCRETE_LEAVES and enough_rows else None
    return True if leaves >= _FEWEST_LEAVES else None


def _holds_some(trees: list[Equations], model: Trees, y: Array) -> Verdict:
    """Whether more of the smallest leaves are solved than duplicates would explain."""
    search = islice(search_leaves(trees, model.loss, _FEW_CHOICES), _SMALL_LEAVES)
    if model.rate is None and _repeats_outcomes(model.trees[0], y):
        return not _miss_narrowly(list(search), y)
    matches = list(islice(search, _FIRST_LEAVES))
    if sum(match.solved for match in matches) <= _DUPLICATES * len(matches):
        return False
    matches += search
    if _miss_narrowly(matches, y):
        return False

    # A fresh outcome repeats an old one about as often as an outcome has a twin (Good and Turing),
    # and more often if the old ones are more.
    recurrence = has_twin(y).mean() * max(1, trees[0].training_rows / len(y))
    chance = _DUPLICATES + (1 - _DUPLICATES) * recurrence
    if chance >= 1:
        return False
    solved = [match.solved for match in matches if match.telling]
    p_value = special.bdtrc(sum(solved) - 1, len(solved), chance)
    return True if p_value < _SIGNIFICANCE else None


def _miss_narrowly(matches: list[Match], y: Array) -> bool:
    """Whether misses pile up next to zero, as those of a replicate with a rounded y do.

    Rows with another X miss by two steps of y about as often as by two to four.
    """
    gaps = np.diff(np.unique(y))
    if len(gaps) == 0:
        return True
    step = np.quantile(gaps, _SMALL_GAPS)
    misses = [match.miss / step for match in matches if not match.solved]
    (narrow, wider), _ = np.histogram(misses, [0, 2, 4])
    return bool(narrow > 2 * (wider + 1))


def _repeats_outcomes(tree: Tree, y: Array) -> bool:
    """Whether many rows equal their leaf's value, as in a fully grown forest.

    Leaves with several rows count as twins, so a shallow tree or a discrete y accuses no one.
    """
    assert tree.counts is not None
    seen = np.repeat(row_keys(tree.values, np.arange(len(tree.values))), tree.counts)
    return reused(row_keys(y, tree.leaves), seen)
