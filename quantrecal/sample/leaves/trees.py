"""What a library supplies of its trees, and the equation that each leaf was fitted to solve."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.leaves.losses import Loss

#: Bounds on the relative error of a few operations in single precision, and of many in double.
SINGLE = 2 * float(np.finfo(np.float32).eps)
DOUBLE = 1e-11
#: The relative error allowed in a cover, which may be a long sum in single precision.
_COVER_ROUNDING = 1e-4


@dataclass(frozen=True)
class Precision:
    """How a library stores outcomes, and the relative errors of its gradients and margins."""

    outcomes: type = np.float64
    gradients: float = DOUBLE
    margins: float = DOUBLE


@dataclass(frozen=True)
class Tree:
    """One tree, and where some rows fall in it."""

    #: Each row's leaf, as a position in `covers` and `values`.
    leaves: Array
    #: The total weight of each leaf's training rows. It is zero for a node that is no leaf.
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
    #: The size to which a step is clipped.
    max_step: float = np.inf
    #: Whether a cover is a sum of Hessians, and not of row weights.
    hessian_covers: bool = False
    #: Whether a tree may have counted a row several times.
    bootstrap: bool = False
    precision: Precision = Precision()
    #: Gives the prediction after these trees, if they are not the model's last.
    predict: Callable[[], Array] | None = None


@dataclass(frozen=True)
class Equations:
    """One tree's estimating equations: each leaf's training residuals sum to a target."""

    tree: Tree

    #: One value for each row.
    errors: Array
    #: The negative gradient after the step. With squared error it is the error.
    residuals: Array
    #: What the row adds to its leaf's cover.
    weights: Array
    #: A bound on the rounding error in its residual.
    rounding: Array

    #: One value for each leaf. A target is NaN where the step was cut short.
    steps: Array
    targets: Array
    #: The number of the bootstrap's draws, if it is not known which rows it repeated.
    draws: Array | None

    @cached_property
    def rows(self) -> Array:
        """The number of rows at hand in each leaf."""
        return self._total(self.weights > 0)

    @cached_property
    def counts(self) -> Array:
        """The number of training rows in each leaf, or an estimate from its cover."""
        if self.tree.counts is not None:
            return self.tree.counts
        return np.round(self.tree.covers * self.rows / self._total(self.weights))

    @property
    def training_rows(self) -> float:
        """About how many rows the tree was grown on."""
        if self.tree.counts is not None:
            return float(self.tree.counts.sum())
        return float(self.tree.covers.sum() / self.weights.mean())

    @property
    def is_filled(self) -> bool:
        """Whether every leaf has enough rows at hand to include its training rows."""
        if self.tree.counts is not None:
            return bool(np.all(self.rows >= self.tree.counts))
        return bool(np.all(self._total(self.weights) >= self.tree.covers * (1 - _COVER_ROUNDING)))

    def rows_in(self, leaf: int) -> Array:
        order, ends = self._by_leaf
        return order[ends[leaf] - int(self.rows[leaf]) : ends[leaf]]

    def possible_counts(self, leaf: int) -> range:
        """The numbers of a leaf's rows that could make up its cover."""
        if self.tree.counts is not None:
            count = int(self.tree.counts[leaf])
            return range(count, count + 1)
        weights = np.sort(self.weights[self.rows_in(leaf)])
        cover = self.tree.covers[leaf]
        fewest = 1 + np.cumsum(weights[::-1]).searchsorted(cover * (1 - _COVER_ROUNDING))
        most = np.cumsum(weights).searchsorted(cover * (1 + _COVER_ROUNDING))
        return range(fewest, most + 1)

    @cached_property
    def _by_leaf(self) -> tuple[Array, Array]:
        """The rows in the order of their leaves, and where each leaf's rows end."""
        used = np.flatnonzero(self.weights > 0)
        order = used[np.argsort(self.tree.leaves[used], kind="stable")]
        return order, np.cumsum(self.rows).astype(np.intp)

    def _total(self, values: Array) -> Array:
        return np.bincount(self.tree.leaves, values, len(self.tree.covers))


def equations(model: Trees, y: Array, predict: Callable[[], Array]) -> Iterator[Equations]:
    """Each tree's equations for these rows. Only a boosted model is asked to `predict` them."""
    y = y.astype(model.precision.outcomes).astype(np.float64)
    if model.rate is None:
        zeros = np.zeros(len(y))
        yield from (_equations_of(tree, model, y, zeros, zeros) for tree in model.trees)
        return
    margin = model.loss.margin(np.asarray(predict(), dtype=np.float64))
    # A margin is a long sum, so its error follows the typical size as well as its own.
    size = np.abs(margin) + np.abs(margin).mean() + model.loss.link_rounding
    for undone, tree in enumerate(reversed(model.trees), start=1):
        margin = margin - tree.values[tree.leaves]
        yield _equations_of(tree, model, y, margin, np.sqrt(undone) * size)


def _equations_of(tree: Tree, model: Trees, y: Array, margin: Array, size: Array) -> Equations:
    """`size` is what the margin's rounding error is relative to."""
    steps = tree.values / (model.rate or 1)
    step = steps[tree.leaves]
    residuals, hessians = model.loss.residuals(y, margin, step)
    rounding = model.precision.gradients * (np.abs(residuals) + hessians * np.abs(step))
    rounding += model.precision.margins * hessians * size
    weights = hessians if model.hessian_covers else np.ones(len(y))
    draws = None
    if tree.draws is not None:
        residuals, weights = tree.draws * residuals, tree.draws * weights
    elif model.bootstrap:
        assert tree.counts is not None
        # With row weights, a cover may be no number of draws.
        draws = np.maximum(np.round(tree.covers), tree.counts)
    targets = model.l2 * steps + model.l1 * np.sign(steps)
    targets[np.abs(steps) >= model.max_step * (1 - SINGLE)] = np.nan
    if model.l1 > 0:
        targets[steps == 0] = np.nan
    return Equations(
        tree=tree,
        errors=y - margin - step,
        residuals=residuals,
        weights=weights,
        rounding=rounding,
        steps=steps,
        targets=targets,
        draws=draws,
    )
