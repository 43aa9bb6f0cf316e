"""`Outcome`: what is known of each row's y."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quantrecal.checks import Array


@dataclass(frozen=True)
class Outcome:
    """Each y lies in (lower, upper]. Equal ends are an exact value, and an end may be infinite.

    Recalibration learns from the normal scores of the two ends. A stage that needs y itself, such
    as the estimate of the mean, runs only where `is_exact`.
    """

    lower: Array
    upper: Array

    @classmethod
    def exactly(cls, y: Array) -> Self:
        return cls(y, y)

    @property
    def is_exact(self) -> bool:
        """Whether every y is known."""
        return self.lower is self.upper or np.array_equal(self.lower, self.upper)

    @property
    def values(self) -> Array:
        """One number a row: y where it is known, and otherwise a finite end of its range."""
        if self.lower is self.upper:
            return self.upper
        return np.where(np.isfinite(self.upper), self.upper, self.lower)

    def __len__(self) -> int:
        return len(self.upper)

    def __getitem__(self, rows: Array | slice) -> Self:
        upper = self.upper[rows]
        return type(self)(upper if self.lower is self.upper else self.lower[rows], upper)
