"""What the default method sees of a row: its features and its base forecast, free of units."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.records import Record

#: Far inside what single precision holds, so that nothing overflows.
_LARGEST = 1e30

#: How a base is summarised. The quantiles are those before any censoring. The last rule is that of
#: files of format version 1.
Rule: TypeAlias = Literal["quantiles", "moments", "moments with atoms"]


def summary_rule(dist: Distribution) -> Rule:
    """With atoms, quantiles would be the same few values for all rows."""
    uncensored = dist.base if isinstance(dist, Censored) else dist
    return "moments" if uncensored.has_atoms else "quantiles"


class BaseSummary(NamedTuple):
    """Each row's typical y under the base, and how far one normal score moves it."""

    centre: Array
    spread: Array

    @classmethod
    def by(cls, rule: Rule, dist: Distribution) -> Self:
        if rule == "quantiles" and isinstance(dist, Censored):
            dist = dist.base
        if rule == "moments" or (rule == "moments with atoms" and dist.has_atoms):
            return cls(dist.mean(), dist.std())
        quantiles = dist.from_scores(np.array([[-1.0], [0.0], [1.0]]))
        low, centre, high = np.broadcast_to(quantiles, (3, len(dist)))
        return cls(centre, (high - low) / 2)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.centre[rows], self.spread[rows])


@dataclass(frozen=True, eq=False)
class Inputs(Record):
    """Standardises the features, the base's centre and its spread, and drops constant columns."""

    kind = "inputs/1"

    typical_centre: float
    typical_spread: float
    #: The relative spread is rounded, so that a constant one stays constant.
    spread_decimals: int
    #: The columns that vary, and their centres and scales.
    kept: Array
    middle: Array
    scale: Array
    #: For distances, a value counts as at most this many scales from its column's centre.
    reach: float
    #: Settled in calibration, since one row with tied draws gives its whole batch atoms.
    rule: Rule

    def table(self, features: Array, base: BaseSummary) -> Array:
        """In single precision, which hides the rounding that a change of units brings."""
        joined = join(features, base, self.typical_spread, self.spread_decimals)
        standard = (joined[:, self.kept] - self.middle) / self.scale
        return np.ascontiguousarray(standard.clip(-_LARGEST, _LARGEST), dtype=np.float32)

    def points(self, table: Array) -> Array:
        """`table` for methods that measure distances: no gaps, and no far outliers."""
        return np.where(np.isnan(table), 0, table).clip(-self.reach, self.reach)

    def corrected_centre(self, base: BaseSummary, location: Array | float) -> Array:
        """About where y is centred once its score is moved by `location`, free of units too."""
        moved = (base.centre - self.typical_centre + base.spread * location) / self.typical_spread
        return np.where(np.isnan(moved), 0, moved).clip(-_LARGEST, _LARGEST).astype(np.float32)


def join(features: Array, base: BaseSummary, typical_spread: float, decimals: int) -> Array:
    """The features, the base's centre and its relative spread, side by side."""
    relative_spread = (base.spread / typical_spread).round(decimals)
    return np.column_stack([features, base.centre, relative_spread])
