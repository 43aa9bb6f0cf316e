"""Weigh the evidence that a tree model was trained on some rows."""

from collections.abc import Callable

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.leaves.dispersion import chance_of_agreeing
from quantrecal.sample.leaves.exact import search_leaves
from quantrecal.sample.leaves.single_rows import chance_of_filling, repeats_outcomes
from quantrecal.sample.leaves.trees import Trees, equations

#: Any test refuses below this p-value. Each is conservative.
_SIGNIFICANCE = 1e-5
#: The dispersion that single precision leaves in the training rows' sums.
_ROUNDING_SLACK = 1e-7


def grown_on(model: Trees, y: Array, predict: Callable[[], Array]) -> bool:
    """Whether most of the rows are training rows. `predict` gives the whole model's prediction."""
    if not model.trees or len(y) == 0:
        return False
    is_forest = model.rate is None
    prediction = None if is_forest else np.asarray(predict(), dtype=np.float64)
    # An outcome outside the loss's domain gives NaN, which no test takes for evidence.
    with np.errstate(all="ignore"):
        first = model.trees[0]
        if is_forest and (
            repeats_outcomes(first, y) or chance_of_filling(first, y) < _SIGNIFICANCE
        ):
            return True
        trees = list(equations(model, y, prediction))
        search = search_leaves(trees, y, model.loss)
        if search.p_value < _SIGNIFICANCE:
            return True
        # Training rows fail the exact test only if they had weights, or if the model forgot its
        # learning rate in a file. Neither changes the number of rows in a leaf.
        if search.failed and not all(np.array_equal(tree.rows, tree.counts) for tree in trees):
            return False
        slack = _ROUNDING_SLACK if search.failed else model.loss.slack
        return chance_of_agreeing(trees, model.loss, slack) < _SIGNIFICANCE
