"""What counts as a neighbourhood, and at which levels its quantiles are kept."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from quantrecal.checks import Array

#: A kernel's weight is 1 − (distance / bandwidth) ** power. A power of 0 stands for infinity.
KERNEL_POWERS = {"epanechnikov": 2, "triangular": 1, "uniform": 0}
#: The normal score at which the 95% interval ends.
END_OF_95 = float(ndtri(0.975))


class Rule(NamedTuple):
    """The bandwidth is the distance to the (k + 1)-th nearest row, or `radius` if that is more."""

    k: int
    radius: float = 0.0
    power: int = 2


def knot_levels(rows: float, fineness: int = 1) -> Array:
    """Evenly spaced normal scores at which to keep the quantiles of `rows` effective rows.

    There are about rows^(1/3), since more make the density noisy. They include the ends of the 95%
    interval, and continue outward as long as four rows are expected beyond them. The first and last
    levels lie one step further out, and set the slopes of the tails. Each step is divided into
    `fineness` parts.
    """
    steps = min(max(round(rows ** (1 / 3) / 3), 3 if rows > 80 else 2), 8)
    gap = END_OF_95 / steps
    outer = 1 + fineness * max(steps, int(-ndtri(min(0.5, 3.5 / rows)) / gap))
    return gap / fineness * np.arange(-outer, outer + 1)
