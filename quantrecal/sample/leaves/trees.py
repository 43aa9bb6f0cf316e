"""What a library supplies of its trees, and the equation that each leaf was fitted to solve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.leaves.losses import Loss

#: Boosters keep outcomes, gradients or margins in single precision.
_ROUNDING = 2 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Tree:
    """One tree, and where some rows fall in it."""

    #: Each row's leaf, as a position in `covers` and `values`.
    leaves: Array
    #: The total weight of each leaf's training rows.
    covers: Array
    #: What each leaf adds to the margin, or predicts in a forest.
    values: Array
    #: The number of training rows in each leaf, where the library keeps it.
    counts: Array | None = None
    #: How often the bootstrap drew each row, if they are the training rows in their order.
    draws: Array | None = None


@dataclass(frozen=True)
class Trees:
    """A few trees of a forest, or the last ones of a boosted model, with how they were fitted."""

    trees: list[Tree]
    loss: Loss
    #: The learning rate. It is None for a forest, whose trees each predict y on their own.
    rate: float | None = None
    #: The penalties on a leaf's value.
    l1: float = 0
    l2: float = 0
    #: Whether a cover is a sum of Hessians, and not of row weights.
    hessian_covers: bool = False
    #: Whether a tree may have counted a row several times.
    bootstrap: bool = False


@dataclass(frozen=True)
class Equations:
    """One tree's estimating equations: in each leaf, the training rows' residuals sum to a target.

    Only the leaves that hold rows are kept, and they are numbered from zero.
    """

    #: One value for each row.
    leaves: Array
    errors: Array
    #: The negative gradient after the step. With squared error it is the error.
    residuals: Array
    hessians: Array
    #: What the row adds to its leaf's cover.
    weights: Array
    #: The size of the rounding error in its residual.
    rounding: Array

    #: One value for each leaf. `rows` counts those at hand, and `counts` the training rows.
    rows: Array
    counts: Array
    covers: Array
    steps: Array
    targets: Array

    #: Whether the bootstrap repeated rows, and it is not known which. A cover then counts draws.
    repeats: bool

    def total(self, values: Array) -> Array:
        """Each leaf's sum of one value a row."""
        return np.bincount(self.leaves, values, len(self.rows))


def equations(model: Trees, y: Array, prediction: Array | None) -> Iterator[Equations]:
    """Each tree's equations for these rows. A boosted model needs its `prediction` for them."""
    margin = np.zeros(len(y)) if prediction is None else model.loss.margin(prediction)
    for tree in reversed(model.trees):
        if prediction is not None:
            margin = margin - tree.values[tree.leaves]
        yield _equations_of(tree, model, y, margin)


def _equations_of(tree: Tree, model: Trees, y: Array, margin: Array) -> Equations:
    held = np.flatnonzero(np.bincount(tree.leaves))
    numbers = np.zeros(len(tree.values), dtype=np.intp)
    numbers[held] = np.arange(len(held))
    leaves = numbers[tree.leaves]

    steps = tree.values[held] / (model.rate or 1)
    step = steps[leaves]
    residuals, hessians = model.loss.residuals(y, margin, step)
    weights = hessians if model.hessian_covers else np.ones(len(y))
    if tree.draws is not None:
        residuals, hessians, weights = (
            tree.draws * each for each in (residuals, hessians, weights)
        )

    rows = np.bincount(leaves, weights > 0)
    covers = tree.covers[held]
    if tree.counts is None:
        counts = np.round(covers * rows / np.bincount(leaves, weights))
    else:
        counts = tree.counts[held]
    return Equations(
        leaves=leaves,
        errors=y - margin - step,
        residuals=residuals,
        hessians=hessians,
        weights=weights,
        rounding=_ROUNDING * (np.abs(residuals) + hessians * (np.abs(margin) + np.abs(step))),
        rows=rows,
        counts=counts,
        covers=covers,
        steps=steps,
        targets=model.l2 * steps + model.l1 * np.sign(steps),
        repeats=model.bootstrap and tree.draws is None,
    )
