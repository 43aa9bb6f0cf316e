"""The trees in XGBoost's saved form, and the settings with which they were grown."""

from typing import Any

import numpy as np

from quantrecal.adapters.losses import Loss
from quantrecal.checks import Array
from quantrecal.sample.leaves.trees import LeafLoss, Tree

#: XGBoost's defaults for the learning rate and the L1 and L2 penalties.
DEFAULT_SETTINGS = [0.3, 0.0, 1.0]
#: Inferred settings are right to about this many decimals, which users rarely exceed.
_SETTING_DECIMALS = 3
#: They are trusted if they fit the nodes' gradients to this relative error.
_MOST_MISFIT = 1e-5
#: XGBoost's constants for its smoothed quantile loss: the width, and the least curvature.
_SMOOTHING = 0.04
_LEAST_CURVATURE = 3e-4


def read_tree(tree: dict[str, Any], leaves: Array) -> Tree:
    is_leaf = np.array(tree["left_children"]) < 0
    # A leaf has its value in the place of a threshold.
    return Tree(leaves, tree["sum_hessian"] * is_leaf, tree["split_conditions"] * is_leaf)


def smoothed(loss: Loss) -> LeafLoss:
    """An absolute or quantile loss with its kink rounded off, as XGBoost does from version 3.4."""

    def derivatives(y: Array, margin: Array) -> tuple[Array, Array]:
        error = y - margin
        scale = np.mean(np.sqrt(np.abs(error))) ** 2
        if loss.is_absolute:
            hessian = scale / np.hypot(scale, error)
            return error * hessian, hessian
        scaled = error / (_SMOOTHING * scale)
        sign = np.tanh(scaled)
        curvature = np.divide(sign, scaled, out=np.ones(len(y)), where=scaled != 0)
        hessian = np.maximum(curvature, _LEAST_CURVATURE) / (2 * _SMOOTHING)
        return scale / 2 * (sign + 2 * loss.levels[0] - 1), hessian

    return LeafLoss(derivatives)


def infer_settings(trees: list[dict[str, Any]]) -> list[float]:
    """The learning rate and penalties with which each node's gradient is its children's sum.

    A node's gradient is weight × (cover + l2) + l1 × sign(weight), and a leaf's weight is its
    value over the rate. That is linear in l2, l1, 1 / rate and l2 / rate.
    """
    splits = []
    for tree in trees:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        inner = left >= 0
        weights = tree["base_weights"] * inner
        values = tree["split_conditions"] * ~inner
        covers = np.array(tree["sum_hessian"])
        signs = np.sign(weights + values)
        terms = np.column_stack([weights * covers, weights, signs, values * covers, values])
        excess = terms[inner] - terms[left[inner]] - terms[right[inner]]
        splits.append(excess / covers[inner, None])
    known, unknown = np.hsplit(np.vstack(splits), [1])
    solution, _, rank, _ = np.linalg.lstsq(unknown, -known.ravel(), rcond=None)
    l2, l1, inverse_rate, _ = solution
    # Clipped steps break the equations, and too few splits leave them open.
    misfit = np.abs(unknown @ solution + known.ravel()).sum()
    if rank < len(solution) or misfit >= _MOST_MISFIT * np.abs(known).sum():
        return DEFAULT_SETTINGS
    return np.round([1 / inverse_rate, l1, l2], _SETTING_DECIMALS).tolist()
