"""Bounds on the response, given by the user or found where y piles up."""

from typing import Any, TypeAlias

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.censored import Censored

Bounds: TypeAlias = tuple[float | None, float | None]


def check_bounds(bounds: Any) -> Bounds:
    """`(low, high)`, with None for an open end."""
    if bounds is None:
        return None, None
    if isinstance(bounds, str) or np.shape(bounds) != (2,):
        raise ValueError(f'bounds must be (low, high), None or "auto", but it is {bounds!r}.')
    low, high = (
        None if end is None or end == open_end else checks.number("bounds", end)
        for end, open_end in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if low is not None and high is not None and low >= high:
        raise ValueError(f"bounds must have low below high, but it is {bounds!r}.")
    return low, high


def find_bounds(y: Array, dist: Distribution) -> Bounds:
    """The ends of y's range on which it piles up, where `dist` has no atoms of its own.

    A pile is at least three rows and 1% of them, and holds at least as many as the next value
    does, so the thin end of a rounded response is not taken for a wall.
    """
    values, counts = np.unique(y, return_counts=True)
    if dist.is_count or len(values) < 2:
        return None, None
    least, greatest = dist.support()
    enough = max(3, 0.01 * len(y))
    low = counts[0] >= max(enough, counts[1]) and np.all(least < values[0])
    high = counts[-1] >= max(enough, counts[-2]) and np.all(greatest > values[-1])
    return float(values[0]) if low else None, float(values[-1]) if high else None


def censor(dist: Distribution, bounds: Bounds) -> Distribution:
    low, high = bounds
    return dist if low is None and high is None else Censored(dist, low=low, high=high)
