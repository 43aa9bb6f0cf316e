"""Rows that are copies of one another, as after a join or a bootstrap."""

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.sample.rounding import is_continuous

#: Cohen's κ for y among rows with equal features, above which their agreement is plain.
_PLAIN_AGREEMENT = 0.75
#: Fewer distinct rows cannot show what chance would explain.
_FEWEST_DISTINCT = 20
#: More identical rows than this are rather a common outcome, such as no claim.
_MOST_COPIES = 50
#: Correlated features coincide more often than independent ones, but seldom this many times.
_COINCIDENCE = 20


def copy_labels(features: Array, base: Array, y: Array) -> Array | None:
    """A code for each row that only its copies share, or None if there are plainly none.

    `base` is a number that tells the rows' forecasts apart. Fresh draws can be identical too, as
    counts often are. So identical rows are copies only if chance cannot explain their features
    and those nearly always bring one y, or else if y is continuous and no other row has theirs.
    """
    outcomes, distinct = pd.factorize(y)
    if len(distinct) == len(y):
        return None
    cells = _cells(np.column_stack([features, base]))
    kinds = pd.factorize(cells * len(y) + outcomes)[0]
    sizes = np.bincount(kinds)
    if not _FEWEST_DISTINCT <= len(sizes) < len(y):
        return None
    is_copied = (sizes > 1) & (sizes <= _MOST_COPIES)
    if _agree_plainly(cells, kinds, outcomes):
        # Otherwise y simply follows from a few categories, which new rows will have too.
        is_copied &= _coincide_plainly(features, cells)
    else:
        own_outcome = sizes[kinds] == np.bincount(outcomes)[outcomes]
        is_copied &= (np.bincount(kinds, own_outcome) > 0) & is_continuous(distinct)
    if not is_copied.any():
        return None
    return pd.factorize(np.where(is_copied[kinds], kinds, -1 - np.arange(len(y))))[0]


def weights_on_first_copies(features: Array, y: Array, weights: Array, fold: Array) -> Array:
    """Weights that put all the copies of a row within a fold on the first of them.

    Rows are copies here only if equal features bring an equal y without exception. Unlike
    `copy_labels`, that can be told from however few rows.
    """
    table = pd.DataFrame({"cell": _cells(features), "fold": fold, "y": y, "weight": weights})
    if (table.groupby("cell")["y"].nunique() > 1).any():
        return weights
    totals = table.groupby(["cell", "fold"])["weight"].transform("sum")
    return np.where(table.duplicated(["cell", "fold"]), 0, totals)


def _cells(features: Array) -> Array:
    """A code for each distinct row."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(features), index=False))[0]


def _coincide_plainly(features: Array, cells: Array) -> bool:
    """Whether rows share their features far more often than they would by chance."""
    columns = np.nan_to_num(features).T
    if len(columns) == 0 or any(is_continuous(column) for column in columns):
        return True
    by_chance = np.prod([chance_to_share(pd.factorize(column)[0]) for column in columns])
    return bool(chance_to_share(cells) > _COINCIDENCE * by_chance)


def chance_to_share(codes: Array) -> float:
    """The probability that two rows have the same code."""
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1.0)) / len(codes) / (len(codes) - 1)


def _agree_plainly(cells: Array, kinds: Array, outcomes: Array) -> bool:
    cell_mates = np.bincount(cells)[cells] - 1
    twins = np.bincount(kinds)[kinds] - 1
    agreement = np.mean(twins[cell_mates > 0] / cell_mates[cell_mates > 0])
    chance = chance_to_share(outcomes)
    return bool(agreement - chance > _PLAIN_AGREEMENT * (1 - chance))
