"""Read a few trees of a scikit-learn model, or of a forest that is built like one."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace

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
from quantrecal.sample.leaves import losses
from quantrecal.sample.leaves.trees import SINGLE, Precision, Tree, Trees

#: A forest's trees can be large, so this many of their leaves count as one tree.
_LEAVES_A_TREE = 250


def read_trees(model: Model, inputs: Callable[[], Table], count: int) -> Trees | None:
    """At most `count` trees and where the rows `inputs()` fall in them, or None without trees."""
    match model:
        case DecisionTreeRegressor():
            return Trees([_read(model, model.apply(inputs()))], _criterion(model))
        case BaggingRegressor(estimators_=[DecisionTreeRegressor() as first, *_]):
            X = _as_array(inputs())
            members = _first(model.estimators_, count)
            pairs = zip(members, model.estimators_features_, strict=False)
            trees = [_read(tree, tree.apply(X[:, features])) for tree, features in pairs]
            return _forest(trees, first, model.estimators_samples_)
        case AdaBoostRegressor(estimators_=[DecisionTreeRegressor() as first, *_]):
            return Trees([_read(first, first.apply(_as_array(inputs())))], _criterion(first))
        case GradientBoostingRegressor():
            X, rate = _as_array(inputs(), np.float32), model.learning_rate
            members = model.estimators_[-count:, 0]
            trees = [_read(tree, tree.tree_.apply(X), rate) for tree in members]
            return Trees(trees, _loss(model.loss, model.alpha), rate)
        case HistGradientBoostingRegressor():
            trees = _read_histogram_trees(model, inputs(), count)
            loss = _loss(model.loss, model.quantile)
            rate, l2 = model.learning_rate, model.l2_regularization
            return Trees(trees, loss, rate, l2=l2, precision=Precision(gradients=SINGLE))
        case BaseEnsemble(estimators_=[DecisionTreeRegressor(), *_], bootstrap=_):
            return _read_forest(model, inputs(), count)
    return None


def _read_forest(forest: BaseEnsemble, X: Table, count: int) -> Trees:
    # A forest's methods go through all its trees, so a copy keeps only a few.
    few = copy(forest)
    few.estimators_ = _first(forest.estimators_, count)
    few.n_jobs, few.verbose = 1, 0
    trees = [_read(*each) for each in zip(few.estimators_, few.apply(X).T, strict=True)]
    return _forest(trees, few.estimators_[0], few.estimators_samples_ if few.bootstrap else None)


def _as_array(X: Table, dtype: type | None = None) -> Table:
    return check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)


def _first(members: list[DecisionTreeRegressor], count: int) -> list[DecisionTreeRegressor]:
    return members[: min(count, 1 + count * _LEAVES_A_TREE // members[0].get_n_leaves())]


def _read(tree: DecisionTreeRegressor, leaves: Array, rate: float = 1) -> Tree:
    nodes = tree.tree_
    is_leaf = nodes.children_left < 0
    return Tree(
        leaves=leaves,
        covers=nodes.weighted_n_node_samples * is_leaf,
        values=rate * nodes.value.ravel(),
        counts=nodes.n_node_samples * is_leaf,
    )


def _forest(
    trees: list[Tree], member: DecisionTreeRegressor, samples: Iterable[Array] | None
) -> Trees:
    """`samples` are the positions of the training rows that each tree drew."""
    if samples is None:
        return Trees(trees, _criterion(member))
    trees = [_with_draws(tree, sample) for tree, sample in zip(trees, samples, strict=False)]
    return Trees(trees, _criterion(member), bootstrap=True)


def _with_draws(tree: Tree, sample: Array) -> Tree:
    """The tree with its bootstrap sample, if the rows at those positions give its covers."""
    if sample.max() >= len(tree.leaves):
        return tree
    covers = np.bincount(tree.leaves[sample], minlength=len(tree.covers))
    if not np.array_equal(covers, tree.covers):
        return tree
    return replace(tree, draws=np.bincount(sample, minlength=len(tree.leaves)))


def _read_histogram_trees(model: HistGradientBoostingRegressor, X: Table, count: int) -> list[Tree]:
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
        counts = nodes["count"].astype(np.intp) * nodes["is_leaf"]
        trees.append(Tree(leaves, covers=counts, values=nodes["value"], counts=counts))
    return trees


def _criterion(tree: DecisionTreeRegressor) -> losses.Loss:
    """A leaf holds its rows' median or their mean."""
    return losses.Pinball(0.5) if tree.criterion == "absolute_error" else losses.SquaredError()


def _loss(name: str, level: float) -> losses.Loss:
    match name:
        case "poisson":
            return losses.Deviance(1)
        case "gamma":
            return losses.Deviance(2)
        case "quantile":
            return losses.Pinball(level)
        case "absolute_error":
            return losses.Pinball(0.5)
    return losses.SquaredError()
