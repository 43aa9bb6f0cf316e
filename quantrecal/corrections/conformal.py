"""A correction whose intervals are split conformal."""

from dataclasses import dataclass

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.guaranteed import Guaranteed
from quantrecal.distributions.base import Distribution


@dataclass(frozen=True, eq=False)
class Conformal(Correction):
    """The forecast of `inner`, with intervals from the ranks of held-out `scores`."""

    kind = "conformal/1"

    inner: Correction
    #: Sorted.
    scores: Array
    #: Whether they are the base's scores, and not those of `inner`, which learned from them.
    ranks_base: bool

    def apply(self, dist: Distribution, features: Array, n_jobs: int | None) -> Distribution:
        forecast = self.inner.apply(dist, features, n_jobs)
        return Guaranteed(forecast, dist if self.ranks_base else forecast, self.scores)
