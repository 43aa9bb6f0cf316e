"""Read some trees of a scikit-learn model, or of a forest that is built like one."""

from collections.abc import Callable
from copy import copy

import numpy as np
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    BaseEnsemble,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
)
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_array

from quantrecal.adapters.base import Model
from quantrecal.checks import Array
from quantrecal.frames import Table
from quantrecal.sample.leaves.trees import LeafLoss, Tree, Trees

#: No more of a forest's trees are read than hold this many leaves together.
_MOST_LEAVES = 50_000


def read_trees(
    model: Model, loss: LeafLoss, inputs: Callable[[], Table], count: int
) -> Trees | None:
    """At most `count` trees and where the rows `inputs()` fall in them, or None without trees.

    `loss` serves a boosted model.
    """
    match model:
        case DecisionTreeRegressor():
            return _forest([model], [model.apply(inputs())])
        case BaggingRegressor(estimators_=[DecisionTreeRegressor(), *_]):
            X, members = _as_array(inputs()), _first(model.estimators_, count)
            pairs = zip(members, model.estimators_features_, strict=False)
            leaves = [tree.apply(X[:, features]) for tree, features in pairs]
            return _forest(members, leaves, model.estimators_samples_)
        case AdaBoostRegressor(estimators_=[DecisionTreeRegressor() as first, *_]):
            return _forest([first], [first.apply(_as_array(inputs()))])
        case GradientBoostingRegressor():
            X, rate = _as_array(inputs(), np.float32), model.learning_rate
            members = [tree.tree_ for tree in model.estimators_[-count:, 0]]
            trees = [
                Tree(each.apply(X), _sizes(each), rate * each.value.ravel()) for each in members
            ]
            return Trees(trees, loss, rate)
        case HistGradientBoostingRegressor():
            trees = _histogram_trees(model, inputs(), count)
            return Trees(trees, loss, model.learning_rate, l2=model.l2_regularization)
        case BaseEnsemble(estimators_=[DecisionTreeRegressor(), *_], bootstrap=bootstrap):
            # A forest's methods go through all its trees, so a copy keeps only some.
            few = copy(model)
            few.estimators_ = _first(model.estimators_, count)
            few.n_jobs, few.verbose = 1, 0
            samples = few.estimators_samples_ if bootstrap else None
            return _forest(few.estimators_, list(few.apply(inputs()).T), samples)
    return None


def _as_array(X: Table, dtype: type | None = None) -> Table:
    return check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)


def _first(members: list[DecisionTreeRegressor], count: int) -> list[DecisionTreeRegressor]:
    return members[: min(count, 1 + _MOST_LEAVES // members[0].get_n_leaves())]


def _sizes(nodes: Model) -> Array:
    return nodes.n_node_samples * (nodes.children_left < 0)


def _forest(
    members: list[DecisionTreeRegressor], leaves: list[Array], samples: list[Array] | None = None
) -> Trees:
    """`samples` are the positions of the training rows that each tree's bootstrap drew."""
    trees = [
        _forest_tree(member.tree_, leaves[j], None if samples is None else samples[j])
        for j, member in enumerate(members)
    ]
    return Trees(trees, LeafLoss(level=0.5 if members[0].criterion == "absolute_error" else None))


def _forest_tree(nodes: Model, leaves: Array, sample: Array | None) -> Tree:
    sizes, values = _sizes(nodes), nodes.value[:, 0, 0]
    weights = nodes.weighted_n_node_samples * (sizes > 0)
    if sample is not None and sample.max() < len(leaves):
        draws = np.bincount(sample, minlength=len(leaves))
        # The draws give the leaves' weights only if the rows are in their training order.
        if np.array_equal(np.bincount(leaves, draws, len(weights)), weights):
            return Tree(leaves, weights, values, draws)
    is_unweighted = (sizes == 1) | (sizes == weights)
    return Tree(leaves, sizes, np.where(is_unweighted, values, np.nan))


def _histogram_trees(model: HistGradientBoostingRegressor, X: Table, count: int) -> list[Tree]:
    X = model._preprocess_X(X, reset=False)
    categories = model._bin_mapper.make_known_categories_bitsets()
    trees = []
    for (predictor,) in model._predictors[-count:]:
        nodes = predictor.nodes
        # These trees have no `apply`, so a copy predicts each leaf's number.
        numbered = copy(predictor)
        numbered.nodes = nodes.copy()
        numbered.nodes["value"] = np.arange(len(nodes))
        leaves = numbered.predict(X, *categories, n_threads=1).astype(np.intp)
        trees.append(
            Tree(leaves, nodes["count"].astype(np.intp) * nodes["is_leaf"], nodes["value"])
        )
    return trees
