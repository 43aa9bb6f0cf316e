"""What the learners see of a row: its features and its base forecast, free of their units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution

#: This many rows are plenty to find a column's centre and scale.
_SAMPLE = 20_000
#: For distances, a value counts as at most this many sd from its column's centre.
_REACH = 5.0


def centre_and_spread(dist: Distribution) -> tuple[Array, Array]:
    """Each row's typical y, and how far one normal score moves it."""
    if dist.has_atoms:  # Quantiles would be the same few values for all rows.
        return dist.mean(), dist.std()
    low, centre, high = np.broadcast_to(
        dist.from_scores(np.array([[-1.0], [0.0], [1.0]])), (3, len(dist))
    )
    return centre, (high - low) / 2


@dataclass(frozen=True)
class Covariates:
    """Standardises the features, the base's centre and its spread, and drops constant columns."""

    typical_centre: float
    typical_spread: float
    kept: Array
    middle: Array
    scale: Array

    @classmethod
    def learn(cls, features: Array, centre: Array, spread: Array) -> Covariates:
        typical = float(np.median(spread)) or 1.0
        some = slice(None, None, 1 + len(centre) // _SAMPLE)
        table = _join(features[some], centre[some], spread[some] / typical)
        found = np.array([_middle_and_scale(column[np.isfinite(column)]) for column in table.T])
        # Whether a value is missing can matter even where all the others are alike.
        kept = np.flatnonzero((found[:, 1] > 0) | np.isnan(table).any(axis=0))
        middle, scale = found[kept].T
        return cls(float(np.median(centre)), typical, kept, middle, np.where(scale > 0, scale, 1))

    def table(self, features: Array, centre: Array, spread: Array) -> Array:
        """In single precision, which hides the rounding that a change of units brings."""
        joined = _join(features, centre, spread / self.typical_spread)[:, self.kept]
        standard = ((joined - self.middle) / self.scale).clip(-1e30, 1e30)
        return np.ascontiguousarray(standard, dtype=np.float32)

    def corrected(self, centre: Array, spread: Array, shift: Array) -> Array:
        """About where y is centred once its score is moved by `shift`, likewise free of units."""
        moved = (centre - self.typical_centre + spread * shift) / self.typical_spread
        return np.nan_to_num(moved).clip(-1e30, 1e30).astype(np.float32)


def filled(table: Array) -> Array:
    """`table` for methods that measure distances: no gaps, and no far outliers."""
    return np.nan_to_num(table).clip(-_REACH, _REACH)


def _join(features: Array, centre: Array, relative_spread: Array) -> Array:
    # A constant spread must stay constant through the subtraction that measures it.
    return np.column_stack([features, centre, relative_spread.round(5)])


def _middle_and_scale(values: Array) -> tuple[float, float]:
    if len(values) == 0:
        return 0.0, 0.0
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99], method="nearest")
    if low == high:
        return middle, np.ptp(values) / 2
    # The floor keeps a rare category's indicator from dominating every distance.
    return middle, (high - low) * max(
        0.25, np.std((values.clip(low, high) - middle) / (high - low))
    )
