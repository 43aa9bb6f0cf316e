"""Grow extremely randomised trees, and find the means of their leaves."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import Forest

#: A split is the best of as many random ones as half the columns, or of at most this many.
_MOST_TRIALS = 16
#: A tree has this many levels more than even splits would need, up to a limit.
_SPARE_LEVELS, _MOST_LEVELS = 2, 12
#: The whole number that stands for the largest weight, and for the largest weighted target.
_LARGEST_AMOUNT = 2**20


def grow_tree(codes: Array, targets: Array, weights: Array, seed: int, least_leaf: int) -> Forest:
    """One tree that parts `coded` rows by the means of all the `targets`, (targets, rows)."""
    from quantrecal.recalibration.auto.forest_kernel import grow_splits

    rows, width = codes.shape
    depth = min((rows // least_leaf).bit_length() + _SPARE_LEVELS, _MOST_LEVELS)
    trials = min((width + 1) // 2, _MOST_TRIALS)
    amounts = np.vstack([_whole(weights).clip(min=1), _whole(weights * targets)])
    by_column = np.ascontiguousarray(codes.T)
    nodes, columns, thresholds = grow_splits(by_column, amounts, depth, trials, least_leaf, seed).T
    return Forest(
        splits=np.packbits(np.bincount(nodes, minlength=2**_MOST_LEVELS))[None],
        columns=columns.astype(np.min_scalar_type(width)),
        thresholds=thresholds.astype(np.int16),
    )


def _whole(values: Array) -> Array:
    largest = abs(values).max() or 1
    return np.rint(values / largest * _LARGEST_AMOUNT).astype(np.int32, order="C")


def leaf_means(leaves: Array, target: Array, weights: Array) -> Array:
    """The weighted mean of `target` in every leaf, from each row's `leaves`, (trees, rows).

    The rows include those that the trees were grown on, so no leaf is empty.
    """
    weighted = weights * target
    return np.concatenate(
        [np.bincount(own, weighted) / np.bincount(own, weights) for own in leaves]
    )
