"""Gauss–Legendre quadrature."""

from functools import cache

import numpy as np

from quantrecal.checks import Array

#: The nodes and weights on [−1, 1] for a number of nodes.
legendre_rule = cache(np.polynomial.legendre.leggauss)


def gauss_rule(edges: Array, order: int = 3) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights, (points, rows), between sorted `edges`, (edges, rows)."""
    nodes, weights = legendre_rule(order)
    half = np.diff(edges, axis=0)[:, None] / 2
    nodes = edges[:-1, None] + half * (1 + nodes[:, None])
    weights = half * weights[:, None]
    return nodes.reshape(-1, edges.shape[1]), weights.reshape(-1, edges.shape[1])
