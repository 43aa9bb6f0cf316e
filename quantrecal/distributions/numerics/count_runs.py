"""Sums over the likely values of a count, for many rows at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from quantrecal.blocks import BLOCK_VALUES
from quantrecal.checks import Array
from quantrecal.distributions.numerics.batch import Batch
from quantrecal.distributions.numerics.support import support_by_row

#: The likely counts lie between the quantiles at this normal score and its negative.
COUNT_REACH = 6.5
#: Summing a support this short costs less than finding its likely part.
SHORT_SUPPORT = 50
#: A row with more likely counts than this is too wide to sum them one by one.
_MOST_TERMS = 2048
#: Scoring a count holds about this many temporary values.
_VALUES_A_COUNT = 12


class CountRuns(NamedTuple):
    """Each row's first likely count, and how many there are."""

    first: Array
    lengths: Array

    @classmethod
    def of(cls, dist: Batch) -> "CountRuns":
        least, greatest = support_by_row(dist)
        first, last = np.ceil(least), np.floor(greatest)
        if (long := last - first > SHORT_SUPPORT).any():
            ends = dist.from_scores(np.array([[-COUNT_REACH], [COUNT_REACH]]))
            first, last = np.where(long, ends, [first, last])
        return cls(first, last - first + 1)

    @property
    def is_wide(self) -> Array:
        return ~(self.lengths <= _MOST_TERMS)

    def survival(self, dist: Batch) -> Iterator[tuple[Array, Array]]:
        """Blocks of the rows that are not wide, each with P(K > first + j) as (j, rows).

        Beyond a row's last likely count it is 0, so the others in its block change nothing.
        """
        pending = np.flatnonzero(~self.is_wide)
        pending = pending[self.lengths[pending].argsort(kind="stable")]
        while len(pending):
            width = int(self.lengths[pending[-1]])
            size = BLOCK_VALUES // (_VALUES_A_COUNT * width)
            pending, rows = pending[:-size], pending[-size:]
            steps = np.arange(width)[:, None]
            above = ndtr(-dist[rows].to_scores(self.first[rows] + steps))
            yield rows, np.where(steps < self.lengths[rows], above, 0)
