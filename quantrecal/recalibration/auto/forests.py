"""Grow extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) with scikit-learn."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import Forest

#: A split is the best of a random one on each of half the columns, or of at most this many.
_MOST_TRIED = 16


def grow_tree(
    table: Array, target: Array, weights: Array, seed: int, least_leaf: int, most_leaves: int
) -> Forest:
    """One tree. `table` is float32, with no NaN."""
    from sklearn.tree import ExtraTreeRegressor

    learner = ExtraTreeRegressor(
        min_samples_leaf=least_leaf,
        max_leaf_nodes=most_leaves,
        max_features=min((table.shape[1] + 1) // 2, _MOST_TRIED),
        random_state=seed,
    )
    tree = learner.fit(np.asfortranarray(table), target, weights, check_input=False).tree_
    is_split = tree.children_left >= 0
    numbers = np.argsort(~is_split, kind="stable").argsort()
    children = np.column_stack([tree.children_left, tree.children_right])[is_split]
    return Forest(
        sizes=np.array([tree.n_leaves], np.int32),
        columns=tree.feature[is_split].astype(np.min_scalar_type(max(table.shape[1], 256))),
        thresholds=tree.threshold[is_split].astype(np.float32),
        children=numbers[children].astype(np.uint16),
    )


def leaf_means(forest: Forest, table: Array, targets: Array, weights: Array) -> Array:
    """The weighted mean of each of `targets` in every leaf, as (targets, leaves)."""
    leaves = (forest.leaves(table) + forest.first_leaves[:, None]).ravel()

    def total(values: Array) -> Array:
        return np.bincount(leaves, np.tile(values, len(forest.sizes)), forest.sizes.sum())

    return np.array([total(weights * target) for target in targets]) / total(weights).clip(1e-300)
