"""Tell values that never tie by chance from counts and rounded values, which do."""

import numpy as np

from quantrecal.checks import Array

#: Fewer distinct values cannot show whether they were rounded.
_FEWEST_VALUES = 20
#: Gaps within this ratio are one step of a lattice, which allows for single precision.
_SAME_GAP = 1.001
#: Values lie on a grid if a typical step's log differs from the next one's by less than this.
_GRID_UNEVENNESS = 0.2


def is_continuous(values: Array) -> bool:
    """Rounded values are whole, or lie exactly one step apart again and again.

    >>> draws = np.random.default_rng(0).normal(size=100)
    >>> is_continuous(draws), is_continuous(draws.round(2))
    (True, False)
    """
    distinct = np.unique(values)
    if len(distinct) < _FEWEST_VALUES or (distinct == distinct.round()).all():
        return False
    gaps = np.diff(distinct)
    return bool(np.count_nonzero(gaps < _SAME_GAP * gaps.min()) == 1)


def is_grid(values: Array) -> bool:
    """Evenly spaced, at least locally, as whole years and their logs are, and traits are not."""
    log_steps = np.log(np.diff(np.unique(values[~np.isnan(values)])))
    return len(log_steps) < 2 or bool(np.median(abs(np.diff(log_steps))) < _GRID_UNEVENNESS)
