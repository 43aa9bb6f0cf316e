"""One correction for all rows."""

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.warped import Warped
from quantrecal.corrections.weighted_samples import StoredSamples, WeightedSamples
from quantrecal.distributions.base import Distribution


@dataclass(frozen=True, eq=False)
class GlobalMap(Correction):
    """One monotone map of the normal scores, through `knots` of shape (levels, 1)."""

    kind = "global/1"

    levels: Array
    knots: Array

    @property
    def keeps_base(self) -> bool:
        return np.array_equal(self.knots[:, 0], self.levels)

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        return Warped(dist, self.levels, self.knots)


@dataclass(frozen=True, eq=False)
class GlobalSamples(Correction):
    """Algorithm 1 with every calibration row as a neighbour. The `scores` are sorted."""

    kind = "global_samples/1"

    scores: Array
    weights: Array

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Distribution:
        shares = self.weights / self.weights.sum()
        return WeightedSamples(dist, StoredSamples(self.scores[None], shares[None]))
