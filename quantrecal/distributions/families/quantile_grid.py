"""Distributions given by a few predicted quantiles."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from quantrecal import checks
from quantrecal.distributions.families.piecewise import Piecewise, as_table


class QuantileGrid(Piecewise):
    """Distributions through the quantiles `values`, of shape (rows, len(probs)), at `probs`.

    Quantiles that cross are sorted, and equal ones make an atom. Between and beyond them y is
    linear in the normal score, so a normal's quantiles give back that normal.

    >>> QuantileGrid([0.1, 0.5, 0.9], [[1, 5, 4]]).interval(0.8)
    (array([1.]), array([5.]))
    """

    def __init__(self, probs: ArrayLike, values: ArrayLike) -> None:
        probs = checks.column("probs", probs)
        checks.require("probs", probs, (probs > 0) & (probs < 1), "above 0 and below 1")
        levels = np.unique(ndtri(probs))
        if len(levels) < max(2, len(probs)):
            raise ValueError(f"probs must hold two or more values, all different, not {probs}.")
        values = as_table("values", values, "quantiles")
        if values.shape[1] != len(probs):
            raise ValueError(
                f"values must have a column for each of the {len(probs)} probs, "
                f"but its shape is {values.shape}."
            )
        super().__init__("values", values, levels)
