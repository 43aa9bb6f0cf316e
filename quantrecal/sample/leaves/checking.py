"""Recompute each leaf's value from the given rows, wherever they could be its training rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.leaves.trees import Tree, Trees

#: Bounds on the relative error of a few operations in single precision, and of many in double.
_ROUNDING: dict[type, float] = {np.float32: 2.4e-7, np.float64: 1e-12}
#: The relative error allowed in a sum of Hessians.
_SIZE_ROUNDING = 1e-5
#: A leaf is not checked if other rows would reproduce it by chance more often than this.
CHANCE_HIT = 0.01
#: Two extra rows are sought only in a leaf with at most this many rows.
_LARGEST_FOR_PAIRS = 32


class LeafChecks(NamedTuple):
    """The result for one tree."""

    #: By leaf: how far the recomputed value is from the stored one, and how far rounding could
    #: take it. The miss is infinite for a leaf that could not be checked.
    miss: Array
    tolerance: Array
    #: The positions of the rows that the recomputed values rest on, and their leaves.
    rows: Array
    leaves: Array
    #: About how many rows the tree was grown on.
    training_rows: float


def check_leaves(
    model: Trees, y: Array, predict: Callable[[], Array] | None
) -> Iterator[LeafChecks]:
    """Check each tree, from the last to the first. Only a boosted model is asked to `predict`."""
    y = y.astype(model.outcome_type).astype(np.float64)
    margin = np.zeros(len(y))
    if model.rate is not None:
        predict = model.predict or predict
        assert predict is not None
        prediction = np.asarray(predict(), dtype=np.float64)
        margin = model.loss.link(prediction) if model.loss.link else prediction
    # A margin is a long sum, so its rounding error follows the typical size as well as its own.
    size = abs(y) if model.rate is None else abs(margin) + bool(model.loss.link)
    drift = _ROUNDING[model.margin_type] * (size + size.mean())
    for undone, tree in enumerate(reversed(model.trees), start=1):
        if model.rate is not None:
            margin = margin - tree.values[tree.leaves]
        yield _check_tree(tree, model, y, margin, np.sqrt(undone) * drift)


def _check_tree(tree: Tree, model: Trees, y: Array, margin: Array, drift: Array) -> LeafChecks:
    """`drift` bounds the rounding error in the `margin` before this tree."""
    steps = tree.values / (model.rate or 1)
    step = steps[tree.leaves]
    gradients, hessians = model.loss.derivatives(y, margin)
    draws = np.ones(len(y)) if tree.draws is None else tree.draws
    # A Newton step makes these sum to the derivative of the penalty.
    residuals = draws * (gradients - hessians * step)
    rounding = hessians * drift + model.loss.nudge
    if model.rate is not None:
        rounding += _ROUNDING[np.float32] * (abs(gradients) + hessians * abs(step))
    weights = hessians if model.sizes_are_hessians else draws

    count = len(steps)
    if model.loss.level is None:
        penalty = model.l2 * steps + model.l1 * np.sign(steps)
        # A whole range of sums gives a step that was clipped, or cut to zero by an L1 penalty.
        is_clipped = abs(steps) >= model.max_step * (1 - _ROUNDING[np.float32])
        penalty[is_clipped | ((steps == 0) & (model.l1 > 0))] = np.nan
        tolerance = np.bincount(tree.leaves, rounding, count)
        miss, tries, rows = _check_sums(tree, residuals, weights, penalty, tolerance)
    else:
        miss, rows = _check_quantiles(tree, residuals, model.loss.level)
        # A level in single precision moves the interpolation by more in a larger leaf.
        rounding += _ROUNDING[np.float32] * abs(residuals) * tree.sizes[tree.leaves]
        tolerance, tries = np.bincount(tree.leaves[rows], rounding[rows], count), np.ones(count)

    leaves = tree.leaves[rows]
    usual_miss = np.std(gradients) * np.sqrt(np.bincount(leaves, minlength=count))
    is_checked = np.isfinite(miss) & (tries * tolerance < CHANCE_HIT * usual_miss)
    miss = np.where(is_checked, miss, np.inf)
    kept = is_checked[leaves]
    return LeafChecks(miss, tolerance, rows[kept], leaves[kept], tree.sizes.sum() / weights.mean())


def _check_sums(
    tree: Tree, residuals: Array, weights: Array, targets: Array, tolerance: Array
) -> tuple[Array, Array, Array]:
    """Check each leaf whose rows have its training size, as they are or less one or two.

    The result is each leaf's least miss and number of tries, and the rows of its best try.
    """
    count = len(tree.sizes)
    surplus = np.bincount(tree.leaves, weights, count) - tree.sizes
    excess = np.bincount(tree.leaves, residuals, count) - targets
    leaves, left_out = _tries(tree.leaves, weights, surplus)
    # The position −1 stands for no row.
    fits = abs(surplus[leaves] - np.append(weights, 0)[left_out].sum(axis=0))
    has_size = fits < _SIZE_ROUNDING * tree.sizes[leaves]
    leaves, left_out = leaves[has_size], left_out[:, has_size]
    misses = abs(excess[leaves] - np.append(residuals, 0)[left_out].sum(axis=0))

    miss = np.full(count, np.inf)
    np.fmin.at(miss, leaves, misses)
    # Where several tries succeed, as with counts, the choice of rows hides a changed outcome.
    miss[np.bincount(leaves, misses <= tolerance[leaves], count) > 1] = np.inf
    best = np.flatnonzero(misses == miss[leaves])
    best = best[np.unique(leaves[best], return_index=True)[1]]
    rows = np.flatnonzero(np.isfinite(miss)[tree.leaves] & (weights > 0))
    return miss, np.bincount(leaves, minlength=count), np.setdiff1d(rows, left_out[:, best])


def _tries(leaves: Array, weights: Array, surplus: Array) -> tuple[Array, Array]:
    """A leaf for each try, and the two rows that it leaves out, with −1 for none."""
    is_near = (surplus > 0) & (surplus < 3 * weights.max())
    rows = np.flatnonzero(is_near[leaves] & (weights > 0))
    rows = rows[np.argsort(leaves[rows], kind="stable")]
    is_small = np.bincount(leaves[rows])[leaves[rows]] <= _LARGEST_FOR_PAIRS
    small = rows[is_small]
    pairs = [np.array([rows, np.full(len(rows), -1)])]
    for lag in range(1, min(len(small), _LARGEST_FOR_PAIRS)):
        pair = np.array([small[:-lag], small[lag:]])
        pairs.append(pair[:, leaves[pair[0]] == leaves[pair[1]]])
    left_out = np.hstack(pairs)
    whole = np.arange(len(surplus))
    return np.r_[whole, leaves[left_out[0]]], np.c_[np.full((2, len(whole)), -1), left_out]


def _check_quantiles(tree: Tree, errors: Array, level: float) -> tuple[Array, Array]:
    """The miss of each leaf's quantile, which rests on the errors next to it on either side.

    Libraries take one of the two, their midpoint, or their linear interpolation.
    """
    leaves, count = tree.leaves, len(tree.sizes)
    below, above = np.full(count, -np.inf), np.full(count, np.inf)
    np.maximum.at(below, leaves[errors <= 0], errors[errors <= 0])
    np.minimum.at(above, leaves[errors > 0], errors[errors > 0])
    share = np.round((tree.sizes - 1) * level, 9) % 1
    candidates = [below, above, (below + above) / 2, (1 - share) * below + share * above]
    is_next = (errors == below[leaves]) | (errors == above[leaves])
    return np.fmin.reduce(np.abs(candidates)), np.flatnonzero(is_next)
