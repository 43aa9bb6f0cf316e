"""How precise an average over the rows is."""

import numpy as np

from quantrecal.checks import Array


def effective_size(weights: Array) -> float:
    """The number of equally weighted rows that would be as informative (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def standard_error(values: Array, weights: Array) -> Array:
    """That of the weighted mean along the last axis of `values`."""
    shares = weights / weights.sum()
    deviations = values - (values @ shares)[..., None]
    return np.sqrt(np.square(deviations) @ np.square(shares))
