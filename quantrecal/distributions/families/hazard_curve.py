"""A time to an event that is known through its cumulative hazard at some times."""

from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Rows, Scored

#: This share of a curve's hazard is added evenly, so that no time is impossible.
_EVEN_SHARE = 1e-5
#: A curve that falls to zero gets this cumulative hazard there, which leaves 1e-13.
_GREATEST_HAZARD = 30


class HazardCurve(Scored):
    """A row's cumulative hazard is its `risk` times the `curve`-th row of `hazards`.

    It is linear from zero through the `times`, and after them goes on at its average slope.
    """

    has_gaps = True

    def __init__(self, times: Array, hazards: Array, curve: Array, risk: Array) -> None:
        self.curve, self.risk = curve, checks.positive("The model's relative hazard", risk)
        is_later = times > 0
        self.times = np.concatenate([[0], times[is_later], 2 * times[-1:]])
        hazards = np.where(hazards == np.inf, _GREATEST_HAZARD, hazards)[:, is_later]
        checks.require("The model's hazard", hazards, np.isfinite(hazards), "a number")
        hazards = np.maximum.accumulate(hazards, axis=1)
        last = hazards[:, -1:]
        self.hazards = np.hstack([np.zeros_like(last), hazards, 2 * last])
        self.hazards += _EVEN_SHARE * np.where(last > 0, last, 1) * self.times / times[-1]

    @classmethod
    def by_row(cls, times: Array, hazards: Array) -> Self:
        """From each row's own curve, as (rows, times)."""
        return cls(times, hazards, np.arange(len(hazards)), np.ones(len(hazards)))

    def __len__(self) -> int:
        return len(self.curve)

    def take(self, rows: Rows) -> Self:
        part = self._fresh_copy()
        part.curve, part.risk = self.curve[rows], self.risk[rows]
        return part

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def to_scores(self, y: Array) -> Array:
        return -ndtri_exp(-self._hazard_at(y)[0])

    def from_scores(self, z: Array) -> Array:
        wanted = -log_ndtr(-z) / self.risk
        piece, pieces = np.zeros(wanted.shape, np.intp), len(self.times) - 1
        while half := pieces // 2:
            piece += half * (self.hazards[self.curve, piece + half] <= wanted)
            pieces -= half
        return self.times[piece] + (wanted - self.hazards[self.curve, piece]) / self._slope(piece)

    def log_density(self, y: Array) -> Array:
        cumulative, rate = self._hazard_at(y)
        return np.where(y > 0, np.log(rate) - cumulative, -np.inf)

    def _hazard_at(self, y: Array) -> tuple[Array, Array]:
        """The cumulative hazard, and the hazard."""
        piece = self.times[1:-1].searchsorted(y)
        slope = self._slope(piece)
        cumulative = self.hazards[self.curve, piece] + slope * (y.clip(0) - self.times[piece])
        return self.risk * cumulative, self.risk * slope

    def _slope(self, piece: Array) -> Array:
        rise = self.hazards[self.curve, piece + 1] - self.hazards[self.curve, piece]
        return rise.clip(np.finfo(float).tiny) / np.diff(self.times)[piece]
