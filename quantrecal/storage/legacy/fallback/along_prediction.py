"""A correction for rows that are unlike the calibration rows. It reads no feature."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import finished
from quantrecal.corrections.blend.candidates import rank_table
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record
from quantrecal.storage.legacy.fallback.familiarity import Familiarity


@dataclass(frozen=True, eq=False)
class Fallback(Record):
    """The local method along the base's own prediction, and the rule for when it takes over."""

    kind = "fallback/1"

    familiarity: Familiarity
    #: Evenly spaced quantiles of the prediction, which turn it into a rank.
    quantiles: Array
    #: The knots at evenly spaced ranks from 0 to 1, as (levels, ranks).
    table: Array
    #: The global correction's knots.
    finish: Array
    #: For each level, the power of the doubt that is the fallback's weight there.
    powers: Array

    def knots(self, dist: Distribution, prediction: Array, levels: Array) -> Array:
        places = np.interp(prediction, *self._ranks) * (self.table.shape[1] - 1)
        before = np.minimum(places.astype(np.intp), self.table.shape[1] - 2)
        knots = self.table[:, before] + (places - before) * np.diff(self.table)[:, before]
        return finished(dist, levels, knots, self.finish)

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        return rank_table(self.quantiles)
