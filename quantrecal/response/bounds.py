"""Bounds on the response, given by the user or found where y piles up."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.errors import InputError, Term, literal

#: `(low, high)`, with None for an open end.
Bounds: TypeAlias = tuple[float | None, float | None]
#: What users pass as `bounds`: a pair, "auto", or None for no bounds.
GivenBounds: TypeAlias = Sequence[float | None] | Array | str | None

OPEN: Bounds = (None, None)

#: Zero is a natural bound, so this many rows on it are enough.
_ROWS_ON_ZERO = 2
#: Any other end is a bound if it holds this many times the rows of the value beside it…
_SPIKE_RATIO = 3
#: …or if y stops abruptly: the end holds this many rows, and this share of its neighbour's.
_ABRUPT_ROWS = 50
_ABRUPT_SHARE = 0.5


def check_bounds(bounds: GivenBounds) -> Bounds | None:
    """The user's bounds, or None where they are to be found from y."""
    if bounds is None:
        return OPEN
    if isinstance(bounds, str) and bounds == "auto":
        return None
    if isinstance(bounds, str) or np.array(bounds, dtype=object).shape != (2,):
        forms = Term('(low, high), None or "auto"', 'c(low, high), NULL or "auto"')
        raise checks.refusal("bounds", forms, bounds)
    low, high = (
        None if end is None or end == open_end else checks.number("bounds", end)
        for end, open_end in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if low is not None and high is not None and low >= high:
        raise InputError(
            "bounds must have low below high, but it is ", literal(bounds), ".", argument="bounds"
        )
    return low, high


def learn_bounds(given: Bounds | None, y: Array, usable: Array, dist: Distribution) -> Bounds:
    """The `given` bounds, checked against y, or else those that its `usable` rows show."""
    if given is not None:
        _check_within(y, given)
        return given
    low, high = _find_bounds(y[usable], dist)
    # Infer a bound from the usable rows only, and drop it if another row's y lies beyond it.
    return low if low == y.min() else None, high if high == y.max() else None


def _check_within(y: Array, bounds: Bounds) -> None:
    """Refuse outcomes that the user's bounds rule out."""
    low, high = bounds
    advice = "Widen bounds, or clip y to them if values beyond count as the bound itself."
    if low is not None:
        checks.require("y", y, y >= low, f"at least {low:g}, the lower of bounds", advice)
    if high is not None:
        checks.require("y", y, y <= high, f"at most {high:g}, the upper of bounds", advice)


def _find_bounds(y: Array, dist: Distribution) -> Bounds:
    """The ends of y's range on which it piles up, where `dist` would run past them."""
    values, counts = np.unique(y, return_counts=True)
    if dist.is_count or len(values) < 2:
        return OPEN
    least, greatest = dist.support()
    low = _is_bound(values[0], counts) and np.any(least < values[0])
    high = _is_bound(values[-1], counts[::-1]) and np.any(greatest > values[-1])
    return float(values[0]) if low else None, float(values[-1]) if high else None


def _is_bound(end: float, counts: Array) -> bool:
    """Whether y stops at `end`, given how many rows hold each value from that end inward.

    A rounded response has ties everywhere, and a small sample of it often ends on a common
    value, so ties alone are not enough.
    """
    on_end, beside = counts[:2]
    is_natural = end == 0 and on_end >= _ROWS_ON_ZERO
    is_spike = on_end >= _SPIKE_RATIO * beside and on_end > counts[1:-1].max(initial=0)
    is_abrupt = on_end >= max(_ABRUPT_ROWS, _ABRUPT_SHARE * beside)
    return is_natural or is_spike or is_abrupt


def censor(dist: Distribution, bounds: Bounds) -> Distribution:
    low, high = bounds
    return dist if low is None and high is None else Censored(dist, low=low, high=high)
