"""`searchsorted`, for many rows that each have their own short table."""

import numpy as np

from quantrecal.checks import Array

#: From about this many values, a pass for each knot costs less than a search for each value.
_MANY_VALUES = 4096
#: That holds for tables up to about this long.
_SHORT_TABLE = 64


def knots_below(values: Array, knots: Array, inclusive: bool = False) -> Array:
    """How many of its row's sorted `knots`, (knots, rows) or (knots, 1), lie below each value."""
    if knots.shape[1] == 1 and (values.size < _MANY_VALUES or len(knots) > _SHORT_TABLE):
        return knots[:, 0].searchsorted(values, "right" if inclusive else "left")
    is_below = np.less_equal if inclusive else np.less
    # Counting in bytes vectorises, as long as all the arrays are laid out alike.
    values = np.ascontiguousarray(values)
    shape = np.broadcast_shapes(values.shape, knots.shape[1:])
    count = np.zeros(shape, dtype=np.min_scalar_type(len(knots)))
    for knot in np.ascontiguousarray(knots):
        count += is_below(knot, values).view(np.uint8)
    return count.astype(np.intp)
