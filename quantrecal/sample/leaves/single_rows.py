"""The tests for fully grown forests, where a leaf with one training row holds that row's y."""

import numpy as np
from scipy import special

from quantrecal.checks import Array
from quantrecal.sample.leaves.trees import Tree
from quantrecal.sample.overlap import reused, row_keys

#: With discrete outcomes, only a match in nearly every such leaf is evidence.
_NEARLY_ALL = 0.98
#: Outcomes this close are the same one, after a round trip through a transform.
_SAME = 1e-12


def repeats_outcomes(tree: Tree, y: Array) -> bool:
    """Whether many rows equal their leaf's value, as a fresh row rarely does.

    Leaves with several rows count as twins, so a shallow tree or a discrete y accuses no one.
    """
    assert tree.counts is not None
    seen = np.repeat(row_keys(tree.values, np.arange(len(tree.values))), tree.counts)
    return reused(row_keys(y, tree.leaves), seen)


def chance_of_filling(tree: Tree, y: Array) -> float:
    """The p-value of finding its own outcome again in nearly every leaf of one row.

    It holds for a discrete y too, since fresh rows leave many such leaves empty.
    """
    assert tree.counts is not None
    single = tree.counts == 1
    matches = np.isclose(y, tree.values[tree.leaves], rtol=_SAME, atol=0)
    filled = np.count_nonzero(np.bincount(tree.leaves, matches, len(single))[single])
    if filled <= _NEARLY_ALL * single.sum():
        return 1.0
    chance_of_a_visit = -np.expm1(-len(y) / tree.counts.sum())
    return float(special.bdtrc(filled - 1, single.sum(), chance_of_a_visit))
