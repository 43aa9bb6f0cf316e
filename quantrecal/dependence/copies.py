"""Rows that are copies of one another, as after a join or a bootstrap."""

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.dependence.model import renumbered
from quantrecal.dependence.units import FEWEST_UNITS, LEAST_CORRELATION
from quantrecal.sample.rounding import is_continuous, is_grid

#: Cohen's κ for y among rows with equal features, above which the features nearly determine y.
_AGREEMENT = 0.75
#: More identical rows than this are rather a common outcome, such as no claim.
_MOST_COPIES = 50
#: Correlated features coincide more often than independent ones, but seldom this many times.
_COINCIDENCE = 20


def find_copies(columns: list[Array], y: Array) -> Array | None:
    """A code for each row that only its copies share, or None if there are hardly any.

    Fresh draws can be identical too, as counts often are. So identical rows are copies only if
    chance cannot explain their features and those nearly always bring one y, or else if y is
    continuous and no other row has theirs.
    """
    outcomes = renumbered(y)
    if outcomes.max() + 1 == len(y):
        return None
    cells = _cells([*columns, np.zeros(len(y))])
    kinds = renumbered(cells * len(y) + outcomes)
    sizes = np.bincount(kinds)
    if not FEWEST_UNITS <= len(sizes) < len(y):
        return None
    is_copied = (sizes > 1) & (sizes <= _MOST_COPIES)
    if _agree(cells, kinds, outcomes):
        # Otherwise y simply follows from a few categories, which new rows will have too.
        is_copied &= _coincide(columns, cells)
    else:
        own_outcome = sizes[kinds] == np.bincount(outcomes)[outcomes]
        is_copied &= (np.bincount(kinds, own_outcome) > 0) & (is_continuous(y) and not is_grid(y))
    if is_copied @ (sizes * (sizes - 1)) < LEAST_CORRELATION * len(y):
        return None
    return renumbered(np.where(is_copied[kinds], kinds, kinds + len(y) * (1 + np.arange(len(y)))))


def weights_on_first_copies(features: Array, y: Array, weights: Array, fold: Array) -> Array:
    """Weights that put all the copies of a row within a fold on the first of them.

    Rows are copies here only if equal features bring an equal y without exception. Unlike
    `find_copies`, that can be told from however few rows.
    """
    cells = _cells(list(features.T))
    table = pd.DataFrame({"cell": cells, "fold": fold, "y": y, "weight": weights})
    if (table.groupby("cell")["y"].nunique() > 1).any():
        return weights
    totals = table.groupby(["cell", "fold"])["weight"].transform("sum")
    return np.where(table.duplicated(["cell", "fold"]), 0, totals)


def _cells(columns: list[Array]) -> Array:
    """A code for each distinct row."""
    table = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return renumbered(pd.util.hash_pandas_object(table, index=False).to_numpy())


def _agree(cells: Array, kinds: Array, outcomes: Array) -> bool:
    """Whether rows with equal features nearly always have an equal y."""
    cell_mates = np.bincount(cells)[cells] - 1
    twins = np.bincount(kinds)[kinds] - 1
    agreement = np.mean(twins[cell_mates > 0] / cell_mates[cell_mates > 0])
    chance = _chance_to_share(outcomes)
    return bool(agreement - chance > _AGREEMENT * (1 - chance))


def _coincide(columns: list[Array], cells: Array) -> bool:
    """Whether rows share their features far more often than they would by chance."""
    if not columns or any(is_continuous(np.nan_to_num(column)) for column in columns):
        return True
    by_chance = np.prod([_chance_to_share(renumbered(column)) for column in columns])
    return bool(_chance_to_share(cells) > _COINCIDENCE * by_chance)


def _chance_to_share(codes: Array) -> float:
    """The probability that two rows have the same code."""
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1.0)) / len(codes) / (len(codes) - 1)
