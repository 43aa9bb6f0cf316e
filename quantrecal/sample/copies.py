"""Rows that are copies of one another, as after a join or a bootstrap."""

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.sample.rounding import is_continuous

#: Cohen's κ for y among rows with equal features, above which their agreement is plain.
_PLAIN_AGREEMENT = 0.75
#: With fewer distinct rows, y may simply be a function of a few categories.
_FEWEST_DISTINCT = 20
#: More identical rows than this are rather a common outcome, such as no claim.
_MOST_COPIES = 50


def copy_labels(table: Array, y: Array) -> Array | None:
    """A code for each row that only its copies share, or None if there are plainly none.

    Fresh draws can be identical too, as counts often are. So identical rows are copies only if
    rows with equal features nearly always agree, or if y is continuous and no other row has theirs.
    """
    outcomes, distinct = pd.factorize(y)
    if len(distinct) == len(y):
        return None
    cells = row_codes(table)
    kinds = pd.factorize(cells * len(y) + outcomes)[0]
    sizes = np.bincount(kinds)
    if not _FEWEST_DISTINCT <= len(sizes) < len(y):
        return None
    is_copied = (sizes > 1) & (sizes <= _MOST_COPIES)
    if not _agree_plainly(cells, kinds, outcomes):
        own_outcome = sizes[kinds] == np.bincount(outcomes)[outcomes]
        is_copied &= (np.bincount(kinds, own_outcome) > 0) & is_continuous(distinct)
    if not is_copied.any():
        return None
    return pd.factorize(np.where(is_copied[kinds], kinds, -1 - np.arange(len(y))))[0]


def row_codes(table: Array) -> Array:
    """A code for each row that the rows equal to it share. NaN equals NaN."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(table), index=False))[0]


def _agree_plainly(cells: Array, kinds: Array, outcomes: Array) -> bool:
    cell_mates = np.bincount(cells)[cells] - 1
    twins = np.bincount(kinds)[kinds] - 1
    agreement = np.mean(twins[cell_mates > 0] / cell_mates[cell_mates > 0])
    chance = np.mean(np.bincount(outcomes)[outcomes] - 1) / (len(outcomes) - 1)
    return bool(agreement - chance > _PLAIN_AGREEMENT * (1 - chance))
