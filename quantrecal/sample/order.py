"""An order of the rows that does not depend on the one in which they came."""

import numpy as np

from quantrecal.checks import Array


def canonical_order(first: Array, *others: Array) -> Array:
    """The order that sorts rows by `first`, with ties settled by each of `others` in turn."""
    order = first.argsort()
    ranked = first[order]
    same = ranked[1:] == ranked[:-1]
    if same.any():
        tied = np.append(same, False) | np.append(False, same)
        rows = order[tied]
        order[tied] = rows[np.lexsort([key[rows] for key in (first, *others)][::-1])]
    return order
