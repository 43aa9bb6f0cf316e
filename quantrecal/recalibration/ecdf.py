"""The weighted empirical distribution of some values."""

from typing import NamedTuple, Self

import numpy as np

from quantrecal.checks import Array


class Ecdf(NamedTuple):
    """Linear between the sorted `values`, each of which stands at the middle of its weight."""

    values: Array
    probs: Array
    #: How many independent, equally weighted rows the values are worth.
    size: float

    @classmethod
    def of(cls, values: Array, weights: Array, size: float) -> Self:
        """From values in any order."""
        values, weights = in_order(values, weights)
        running = weights.cumsum()
        return cls(values, (running - weights / 2) / running[-1], size)

    def cdf(self, values: Array) -> Array:
        return np.interp(values, self.values, self.probs)

    def quantiles(self, probs: Array) -> Array:
        return np.interp(probs, self.probs, self.values)


def in_order(values: Array, weights: Array) -> tuple[Array, Array]:
    """Both arrays in order of `values`, which they usually are already."""
    if (values[1:] >= values[:-1]).all():
        return values, weights
    order = values.argsort(kind="stable")
    return values[order], weights[order]
