"""Adjustments for rows that the learners saw too seldom, or never."""

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.familiarity import Ranges
from quantrecal.corrections.warped import widened
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Label(Record):
    """The rows whose value in one column lies from `low` to `high`. With NaN, it is missing."""

    kind = "label/1"
    column: int
    low: float
    high: float

    def rows(self, table: Array) -> Array:
        """Their positions in `table`."""
        values = table[:, self.column]
        if np.isnan(self.low):
            return np.flatnonzero(np.isnan(values))
        return np.flatnonzero((self.low <= values) & (values <= self.high))


@dataclass(frozen=True, eq=False)
class LabelEffect(Record):
    """Stretches the forecasts of one label's rows, and gives the base a share in them."""

    kind = "label_effect/1"
    label: Label
    stretch: float
    base_share: float

    def apply(self, knots: Array, table: Array, levels: Array) -> Array:
        """Changes `knots` in place."""
        if len(rows := self.label.rows(table)):
            stretched = widened(knots[:, rows], self.stretch)
            knots[:, rows] = stretched + self.base_share * (levels[:, None] - stretched)
        return knots


@dataclass(frozen=True, eq=False)
class Fallback(Record):
    """A forecast that reads no feature, for rows outside the calibration rows' ranges."""

    kind = "fallback/2"
    ranges: Ranges
    #: For each feature, from 0 to 1: how far the correction relies on it.
    reliance: Array
    knots: Array

    def apply(self, knots: Array, table: Array) -> Array:
        """Changes `knots` in place."""
        rows, distances = self.ranges.outside(table)
        if len(rows):
            # A new row often sets a record, but seldom by more than one unit.
            excess = (np.sqrt(distances) - 1).clip(min=0)
            unfamiliar = self.reliance[:, None] * -np.expm1(-np.square(excess))
            knots[:, rows] += unfamiliar.max(axis=0) * (self.knots - knots[:, rows])
        return knots
