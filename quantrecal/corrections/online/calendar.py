"""`Calendar`: how many steps lie between two times."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quantrecal.checks import Array
from quantrecal.records import Record

#: A week and a day in seconds, and a week in numbers that count days.
_CYCLES = (7 * 86_400, 86_400, 7)
#: Opening hours are believed if the usual open step has rows in this many cycles, and this share.
_FEWEST_CYCLES, _USUALLY_OPEN = 3, 0.75


@dataclass(frozen=True, eq=False)
class Calendar(Record):
    """Counts time in steps. Those that forecasts always skip, such as weekends, are not counted."""

    kind = "calendar/1"

    origin: float
    #: The usual distance between two times.
    step: float
    #: For each step of a cycle, and for its end, the number of open steps before it.
    open_before: Array

    @classmethod
    def learn(cls, time: Array, cutoff: Array) -> Self:
        times = np.unique(time)
        # A row without a cutoff of its own has one just before its time, and follows the last row.
        before = times[np.maximum(times.searchsorted(time) - 1, 0)]
        cutoff = np.where(np.nextafter(cutoff, np.inf) < time, cutoff, before)
        gaps = np.diff(times)
        median = np.quantile(gaps, 0.5, method="lower")
        # The mean of the gaps near the median suits months of unequal length.
        step = float(gaps[abs(gaps - median) < median / 2].mean())
        for length in _CYCLES:
            period = round(length / step)
            if 1 < period <= 2 * len(times) and np.isclose(period * step, length, rtol=0.01):
                steps = np.rint((times - times[0]) * period / length)
                counts = np.bincount((steps % period).astype(int), minlength=period)
                # Irregular times leave some steps empty by chance, but fill the others thinly too.
                enough = max(_FEWEST_CYCLES, _USUALLY_OPEN * steps[-1] / period)
                if not counts.all() and np.median(counts[counts > 0]) >= enough:
                    # The steps between two windows of forecasts lack rows, but are not closed.
                    ends = np.rint((np.array([cutoff, time]) - times[0]) * period / length)
                    first, last = ends.astype(int)
                    is_open = (counts > 0) | ~_are_passed(first, last, period)
                    return cls(times[0], length / period, np.append(0.0, is_open.cumsum()))
        return cls(times[0], step, np.array([0.0, 1.0]))

    def steps(self, time: Array | float) -> Array:
        """The open steps since the origin."""
        period = len(self.open_before) - 1
        periods, within = np.divmod((time - self.origin) / self.step, period)
        opened: Array = np.interp(within, np.arange(period + 1), self.open_before)
        return periods * self.open_before[-1] + opened

    def horizons(self, time: Array | float, cutoff: Array | float) -> Array:
        return np.maximum(np.rint(self.steps(time) - self.steps(cutoff)), 1)


def _are_passed(cutoff: Array, time: Array, period: int) -> Array:
    """For each step of a cycle, whether it lies between some row's cutoff and its time."""
    first = (cutoff + 1) % period
    stop = first + (time - cutoff - 1).clip(0, period)
    changes = np.bincount(first, minlength=2 * period) - np.bincount(stop, minlength=2 * period)
    return changes.cumsum().reshape(2, period).any(axis=0)
