"""How precise an average over the rows is, where those of one cluster may be dependent."""

import numpy as np
from scipy.special import ndtri

from quantrecal.checks import Array


def effective_size(weights: Array) -> float:
    """The number of equally weighted rows that would be as informative, if independent (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def design_effect(sizes: Array | float, correlation: float) -> Array | float:
    """How many rows of a cluster of each size are worth one independent row (Kish)."""
    return 1 + (sizes - 1) * correlation


def standard_error(values: Array, weights: Array, clusters: Array | None = None) -> Array:
    """That of the weighted mean along the last axis of `values`, robust to clustering."""
    shares = weights / weights.sum()
    terms = (values - (values @ shares)[..., None]) * shares
    if clusters is None:
        return np.sqrt(np.square(terms).sum(axis=-1))
    totals = np.apply_along_axis(lambda row: np.bincount(clusters, row), -1, terms)
    # Deviations from an estimated mean are too small, and much so with few clusters.
    left = max(1 - np.square(np.bincount(clusters, shares)).sum(), 1e-12)
    return np.sqrt(np.square(totals).sum(axis=-1) / left)


def normal_ranks(values: Array) -> Array:
    """Normal scores with the ranks of `values`, in which no outlier counts for much."""
    ranks, places = midranks(values)
    return ndtri(ranks)[places]


def midranks(values: Array) -> tuple[Array, Array]:
    """The middle rank of each distinct value, from 0 to 1, and each value's place among those."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2) / len(values), places
