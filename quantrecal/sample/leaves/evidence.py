"""Weigh the evidence that a tree model was trained on some rows."""

from collections.abc import Callable

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.leaves.dispersion import chance_of_agreeing
from quantrecal.sample.leaves.exact import search_leaves
from quantrecal.sample.leaves.single_rows import chance_of_filling, repeats_outcomes
from quantrecal.sample.leaves.trees import Trees, equations

#: Rows are refused below this p-value. Each test is conservative.
_SIGNIFICANCE = 1e-5
#: A first look at a few trees clears most honest rows, and only a p-value below this reads more.
_SUSPICION = 0.5
_FIRST_TREES = 4
_MOST_TREES = 16
#: A large table gets fewer trees, to keep rows × trees below this.
_MOST_VISITS = 2_000_000
#: The dispersion that single precision leaves in the training rows' sums.
_ROUNDING_SLACK = 1e-7


def grown_on(read: Callable[[int], Trees | None], y: Array, predict: Callable[[], Array]) -> bool:
    """Whether most of the rows are training rows.

    `read(count)` gives at most that many of the model's trees, or None if it has none to give.
    `predict()` gives the whole model's prediction, and is called only for a boosted model.
    """
    if len(y) == 0:
        return False
    p_value = _p_value(read(_FIRST_TREES), y, predict)
    count = min(_MOST_TREES, _MOST_VISITS // len(y))
    if _SIGNIFICANCE <= p_value < _SUSPICION and count > _FIRST_TREES:
        p_value = _p_value(read(count), y, predict)
    return p_value < _SIGNIFICANCE


def _p_value(model: Trees | None, y: Array, predict: Callable[[], Array]) -> float:
    """The least of the tests' p-values."""
    if model is None or not model.trees:
        return 1.0
    if model.rate is not None:
        return _test_equations(model, y, np.asarray(predict(), dtype=np.float64))
    first = model.trees[0]
    if repeats_outcomes(first, y):
        return 0.0
    return min(chance_of_filling(first, y), _test_equations(model, y, prediction=None))


# An outcome outside the loss's domain gives NaN, which no test takes for evidence.
@np.errstate(all="ignore")
def _test_equations(model: Trees, y: Array, prediction: Array | None) -> float:
    trees = list(equations(model, y, prediction))
    search = search_leaves(trees, y, model.loss)
    # Training rows fail the exact test only if they had weights, or if the model forgot its
    # learning rate in a file. Neither changes the number of rows in a leaf.
    if search.failed and not all(np.array_equal(tree.rows, tree.counts) for tree in trees):
        return 1.0
    slack = _ROUNDING_SLACK if search.failed else model.loss.slack
    return min(search.p_value, chance_of_agreeing(trees, model.loss, slack))
