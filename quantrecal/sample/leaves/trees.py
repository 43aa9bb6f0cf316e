"""The trees of any library in one form, with the equation that each leaf was fitted to solve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy.special import expit, logit

from quantrecal.checks import Array

#: From y and the margin, which is the sum of a boosted model's trees, to each row's negative
#: gradient and Hessian.
Derivatives: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def _squared_error(y: Array, margin: Array) -> tuple[Array, Array]:
    return y - margin, np.ones(len(y))


@dataclass(frozen=True)
class LeafLoss:
    """What a leaf's value minimises. The default is squared error."""

    derivatives: Derivatives = _squared_error
    #: From a prediction to its margin, if the two differ.
    link: Callable[[Array], Array] | None = None
    #: If given, a leaf's step is this quantile of its rows' errors, and not a Newton step.
    level: float | None = None
    #: How far a library moves the step away from that quantile.
    nudge: float = 0

    @classmethod
    def deviance(cls, power: float, damping: float = 1) -> Self:
        """Tweedie's deviance with a log link. A library may multiply the Hessian by `damping`."""

        def derivatives(y: Array, margin: Array) -> tuple[Array, Array]:
            observed = y * np.exp((1 - power) * margin)
            expected = np.exp((2 - power) * margin)
            hessian = (power - 1) * observed + (2 - power) * expected
            return observed - expected, damping * hessian

        return cls(derivatives, np.log)

    @classmethod
    def cross_entropy(cls) -> Self:
        def derivatives(y: Array, margin: Array) -> tuple[Array, Array]:
            probability = expit(margin)
            return y - probability, probability * (1 - probability)

        return cls(derivatives, logit)


@dataclass(frozen=True)
class Tree:
    """One tree, and where the given rows fall in it."""

    #: Each row's leaf, as a position in `sizes` and `values`.
    leaves: Array
    #: The number of training rows in each leaf. It is zero for a node that is no leaf.
    sizes: Array
    #: What each leaf adds to the margin, or predicts in a forest. NaN if it cannot be checked.
    values: Array
    #: How often the bootstrap drew each row, where that is known. `sizes` then counts draws.
    draws: Array | None = None


@dataclass(frozen=True)
class Trees:
    """Some trees of a forest, or the last ones of a boosted model, with how they were fitted."""

    trees: list[Tree]
    loss: LeafLoss = LeafLoss()
    #: The learning rate. It is None for a forest, whose trees each predict y on their own.
    rate: float | None = None
    #: The penalties on a leaf's step.
    l1: float = 0
    l2: float = 0
    #: The size to which a step is clipped.
    max_step: float = np.inf
    #: Whether a leaf's size is the sum of its rows' Hessians, and not their number.
    sizes_are_hessians: bool = False
    #: The types in which the library keeps y and the margin.
    outcome_type: type = np.float64
    margin_type: type = np.float64
    #: Gives the prediction after these trees, if they are not the model's last.
    predict: Callable[[], Array] | None = None

    @classmethod
    def from_predictions(cls, predictions: Array) -> Self:
        """A forest known only by its trees' predictions, as (rows, trees).

        Each leaf is taken to hold one training row, as many do in a deep tree.
        """
        found = (np.unique(column, return_inverse=True) for column in predictions.T)
        return cls([Tree(leaves, np.ones(len(values)), values) for values, leaves in found])
