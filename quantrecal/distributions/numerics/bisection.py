"""Bisection over all the floats, in their bit order."""

from collections.abc import Callable

import numpy as np

from quantrecal.checks import Array


@np.errstate(all="ignore")
def bisect_floats(
    rising: Callable[[Array], Array],
    target: Array,
    least: Array | float = -np.inf,
    greatest: Array | float = np.inf,
) -> Array:
    """The smallest float from `least` to `greatest` at which `rising` reaches `target`.

    Bisecting the floats in their bit order takes about 64 steps and needs no starting bracket,
    so scale, flat stretches and jumps do not matter.
    """
    start = np.where(target == np.inf, greatest, least).astype(np.float64)
    end = np.where(target == -np.inf, least, greatest).astype(np.float64)
    low, high = float_rank(start) - 1, float_rank(end)
    while (low + 1 < high).any():
        # The midpoint, rounded up, in a form that cannot overflow.
        middle = ranked_float((low >> 1) + (high >> 1) + ((low | high) & 1))
        # The search grows outward from zero, so that `rising` is not given needlessly huge values.
        reach = 4 * (1 + ranked_float(np.minimum(abs(low), abs(high)))) ** 1.5
        y = middle.clip(-reach, reach)
        values = rising(y)
        reached = np.where(np.isnan(values), y > 0, values >= target) | (low + 1 == high)
        middle = float_rank(y)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return ranked_float(high)


def float_rank(values: Array) -> Array:
    """Integers that sort as the floats do, with neighbouring floats one apart."""
    return _mirror(values.view(np.int64))


def ranked_float(ranks: Array) -> Array:
    """The inverse of `float_rank`."""
    return _mirror(ranks).view(np.float64)


def _mirror(bits: Array) -> Array:
    """From sign and magnitude, as floats are stored, to two's complement, or back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
