"""The rows of a stream: those to forecast, and those whose outcomes are known."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.families.normal import Normal
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Queries(Record):
    """What is known of rows before their outcomes. Every field has one entry a row."""

    time: Array
    #: The latest time whose outcomes the row's forecast may use.
    cutoff: Array
    #: In steps of time.
    horizon: Array
    #: Places among the stream's names of series.
    series: Array
    features: Array
    #: The base's `BaseSummary`.
    centre: Array
    spread: Array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @property
    def stand_in(self) -> Normal:
        """What the method sees in place of the base, which a file could not hold for a refit.

        Knots are normal scores, so those for the stand-in serve the base.
        """
        return Normal(mean=self.centre, sd=self.spread)


@dataclass(frozen=True, eq=False)
class History(Queries):
    """Rows with outcomes, sorted by time and then by key."""

    kind = "history/1"

    #: The outcome's normal score under the base, randomised at atoms.
    scores: Array
    weights: Array
    #: A hash of the row and its outcome.
    keys: Array
    #: Whether it was forecast from the past alone. The earliest calibration rows were not.
    is_forecast: Array
    #: What that forecast's error teaches the filters. It is written once, when the row comes in.
    lessons: Array

    @property
    def order(self) -> Array:
        return np.lexsort([self.keys, self.time])

    def followed_by(self, later: Self) -> Self:
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def merged(self, new: Self) -> tuple[Self, Array]:
        """These rows and the sorted `new` ones in order, and the positions of the latter."""
        joined = self.followed_by(new)
        if len(self) and new.time[0] > self.time[-1]:
            return joined, np.arange(len(self), len(joined))
        order = joined.order
        return joined[order], order.argsort()[len(self) :]

    def last_time(self, cutoff: Array) -> Array:
        """The time of the last row up to each cutoff, or −∞."""
        count = self.time.searchsorted(cutoff, "right")
        times = self.time[count - 1] if len(self) else cutoff
        return np.where(count > 0, times, -np.inf)
