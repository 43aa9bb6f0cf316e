"""Find the columns that a function of a table reads, by shuffling them and watching its forecast.

A column that it ignores must not become a feature, since it may well restate the outcome.
"""

import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import numpy as np

from quantrecal import frames
from quantrecal.checks import Array
from quantrecal.response.prediction import Prediction

#: `predict(rows, columns, order)` forecasts the table's `rows`, once its `columns` have been put in
#: that `order` among them. All three hold positions.
Shuffled: TypeAlias = Callable[[Array, list[int], Array], Prediction]

#: So few rows cost a model hardly more than one does.
FEW_ROWS = 64
#: A set of columns that matters is split into this many parts. Halving would take twice as many
#: calls where every column is read.
_PARTS = 8
#: A random function must depart from its own scatter this many times running. Chance does that
#: less than once in a thousand trials.
_REPEATS = 6
#: A change below these shares of the forecasts' range and size is rounding error.
_RANGE_TOLERANCE = 1e-6
_SIZE_TOLERANCE = 1e-12
#: These quantiles show a change in location, spread or shape.
_PROBS = (0.1, 0.5, 0.9)


def columns_read(predict: Shuffled, rows: int, columns: int) -> list[int] | None:
    """The positions of the columns that change the forecast, or None if it fails on the table.

    A few rows show most of them cheaply. The rest are then shuffled together over all the rows,
    in case one matters only rarely.
    """
    unread = list(range(columns))
    works = False
    for count in sorted({min(rows, FEW_ROWS), rows}):
        experiment = _Experiment(predict, frames.spread_rows(rows, count))
        if unread and experiment.baseline is not None:
            works = True
            found = set(experiment.search(unread))
            unread = [column for column in unread if column not in found]
    return sorted(set(range(columns)) - set(unread)) if works else None


class _Experiment:
    """Group testing on one set of rows."""

    def __init__(self, predict: Shuffled, rows: Array) -> None:
        self.predict = predict
        self.rows = rows
        # One random cycle, so that no row keeps its own value.
        cycle = np.random.default_rng(0).permutation(len(rows))
        self.order = np.roll(cycle, 1)[cycle.argsort()]

    def search(self, columns: list[int]) -> list[int]:
        """Those of `columns` that matter."""
        if not self._matter(columns):
            return []
        if len(columns) == 1:
            return columns
        parts = np.array_split(columns, min(len(columns), _PARTS))
        return [column for part in parts for column in self.search(part.tolist())]

    @cached_property
    def baseline(self) -> Array | None:
        return self._answer([])

    @cached_property
    def _baselines(self) -> list[Array | None]:
        """The answers for the table as it is: one, or several if the function is random."""
        again = self._answer([])
        if _distance(self.baseline, again) == 0:
            return [self.baseline]
        return [self.baseline, again, *(self._answer([]) for _ in range(_REPEATS - 2))]

    @cached_property
    def _scatter(self) -> float:
        return max((_distance(*pair) for pair in combinations(self._baselines, 2)), default=0)

    def _matter(self, columns: list[int]) -> bool:
        answer = self._answer(columns)
        if _distance(self.baseline, answer) == 0 or not self._departs(answer):
            return False
        return all(self._departs(self._answer(columns)) for _ in self._baselines[1:])

    def _departs(self, answer: Array | None) -> bool:
        return min(_distance(each, answer) for each in self._baselines) > self._scatter

    def _answer(self, columns: list[int]) -> Array | None:
        """A few numbers for each row that describe its forecast, or None if the function fails."""
        try:
            # Shuffled rows may make no sense, which is nothing to tell the user.
            with warnings.catch_warnings(action="ignore"):
                return _describe(self.predict(self.rows, columns, self.order))
        except Exception:  # A foreign model can fail in any way.
            return None


def _describe(prediction: Prediction) -> Array:
    dist = prediction.own_distribution
    if dist is None:
        return prediction.as_feature().copy()
    quantiles = dist.quantiles(_PROBS)
    # A count's quantiles are coarse, so the mean is compared as well. Shuffling may bring atoms or
    # remove them, so the width is the same either way.
    centre = dist.mean() if dist.has_atoms else np.median(quantiles, axis=1)
    return np.column_stack([quantiles, centre])


def _distance(first: Array | None, second: Array | None) -> float:
    """The Euclidean distance beyond rounding error. A failure is infinitely far from anything."""
    if first is None or second is None:
        return np.inf
    tolerance = _RANGE_TOLERANCE * np.ptp(np.nan_to_num(first, posinf=0, neginf=0))
    differs = ~np.isclose(second, first, rtol=_SIZE_TOLERANCE, atol=tolerance, equal_nan=True)
    return float(np.linalg.norm(second[differs] - first[differs]))
