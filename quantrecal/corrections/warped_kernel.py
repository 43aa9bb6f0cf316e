"""Each row's own quadrature rule for a warped distribution whose least value is an atom.

Quantiles rise from the atom like a power of the score's distance from it, which Gauss–Legendre
nodes fit badly. So panels near the atom space theirs by the square root of that distance.
"""

import math

import numpy as np

from quantrecal.checks import Array
from quantrecal.compiled import compiled_exactly
from quantrecal.distributions.numerics.quadrature import legendre_rule

#: With these rules and widths, a mean is right to a few parts in a million or better.
_PLAIN_NODES, _PLAIN_WEIGHTS = legendre_rule(3)
_NEAR_NODES, _NEAR_WEIGHTS = legendre_rule(7)
#: A panel is near if it starts within this many of its own widths of the atom.
_NEAR = 1.5
#: The widest panel, in normal scores. Beyond an atom that ends at z it is also at most 1 / z,
#: since the density falls that fast where the probability is.
_WIDEST = 0.5


@compiled_exactly
def quadrature_rule(
    levels: Array, knots: Array, floor: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Base scores and their probabilities, as (rows, nodes), for new scores from `low` to `high`.

    `knots` is (rows, levels), and the atom ends at the base score `floor`.
    """
    widest = 1 / np.maximum(low, 1 / _WIDEST)
    most_panels = int((len(levels) + (high - low) / widest).sum())
    # The rows' nodes and weights lie end to end, until the longest row is known.
    rule, ends = np.empty((most_panels * len(_NEAR_NODES), 2)), np.zeros(len(floor) + 1, np.intp)
    count = 0
    for row in range(len(floor)):
        for piece in range(len(levels) - 1):
            start = low[row] if piece == 0 else max(low[row], levels[piece])
            stop = high[row] if piece == len(levels) - 2 else min(high[row], levels[piece + 1])
            if not start < stop:
                continue
            rise = knots[row, piece + 1] - knots[row, piece]
            slope = rise / (levels[piece + 1] - levels[piece])
            panels = math.ceil((stop - start) / widest[row])
            width = (stop - start) / panels
            for panel in range(panels):
                z = start + panel * width
                inner = knots[row, piece] + slope * (z - levels[piece])
                gap = max(inner - floor[row], 0) / slope
                is_near = gap < _NEAR * width
                for j in range(len(_NEAR_NODES) if is_near else len(_PLAIN_NODES)):
                    step, weight = _near_node(j, gap, width) if is_near else _plain_node(j, width)
                    rule[count, 0] = inner + slope * step
                    rule[count, 1] = weight * _phi(z + step)
                    count += 1
        ends[row + 1] = count

    nodes, weights = np.empty((2, len(floor), (ends[1:] - ends[:-1]).max()))
    for row in range(len(floor)):
        # A spare node has no weight, and costs least to evaluate in the atom.
        spare = floor[row] if math.isfinite(floor[row]) else 0.0
        for j in range(nodes.shape[1]):
            is_spare = ends[row] + j >= ends[row + 1]
            nodes[row, j] = spare if is_spare else rule[ends[row] + j, 0]
            weights[row, j] = 0 if is_spare else rule[ends[row] + j, 1]
    return nodes, weights


@compiled_exactly
def _plain_node(j: int, width: float) -> tuple[float, float]:
    """A node's distance from the start of its panel, and its weight."""
    return width / 2 * (1 + _PLAIN_NODES[j]), width / 2 * _PLAIN_WEIGHTS[j]


@compiled_exactly
def _near_node(j: int, gap: float, width: float) -> tuple[float, float]:
    """The same, for a panel that starts `gap` beyond the atom."""
    half = (math.sqrt(gap + width) - math.sqrt(gap)) / 2
    root = math.sqrt(gap) + half * (1 + _NEAR_NODES[j])
    return root * root - gap, 2 * root * half * _NEAR_WEIGHTS[j]


@compiled_exactly
def _phi(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
