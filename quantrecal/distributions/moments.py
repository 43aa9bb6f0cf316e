"""The mean and variance of any distribution, from its quantile function."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.distributions.numerics import log_phi

if TYPE_CHECKING:
    from quantrecal.distributions.base import Distribution

_WIDEST_PIECE = 0.7
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


@lru_cache(maxsize=64)
def normal_rule(breaks: tuple[float, ...]) -> tuple[Array, Array]:
    """Nodes and weights for E f(Z), with Z standard normal and f smooth between `breaks`.

    Z is winsorised at the first and last break.
    """
    pieces = np.ceil(np.diff(breaks) / _WIDEST_PIECE)
    edges = np.interp(np.arange(pieces.sum() + 1), np.append(0, pieces.cumsum()), breaks)
    half = np.diff(edges)[:, None] / 2
    nodes = edges[:-1, None] + half * (1 + _NODES)
    weights = half * _WEIGHTS * np.exp(log_phi(nodes))
    weights = np.concatenate([[ndtr(breaks[0])], weights.ravel(), [ndtr(-breaks[-1])]])
    return np.concatenate([breaks[:1], nodes.ravel(), breaks[-1:]]), weights / weights.sum()


def numerical_moments(
    dist: Distribution, breaks: tuple[float, ...] = (-7.0, 7.0)
) -> tuple[Array, Array]:
    """Moments over the normal scores in `breaks`: the two ends, and any kinks between them."""
    nodes, weights = normal_rule(breaks)
    mean, variance = np.empty((2, len(dist)))

    def integrate(rows: slice) -> None:
        values = dist.block(rows).from_scores(nodes[:, None])
        mean[rows] = weights @ values
        variance[rows] = weights @ np.square(values - mean[rows])

    run_blocks(integrate, row_blocks(len(dist), len(nodes)))
    return mean, variance
