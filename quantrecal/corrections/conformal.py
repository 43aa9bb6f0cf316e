"""A correction whose intervals are split conformal."""

from dataclasses import dataclass

import numpy as np

from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.guaranteed import Guaranteed, Ranking
from quantrecal.distributions.base import Distribution


@dataclass(frozen=True, eq=False)
class Conformal(Correction):
    """The forecast of `inner`, with intervals from the ranks of held-out scores."""

    kind = "conformal/1"

    inner: Correction
    #: Whether they are the base's scores, and not those of `inner`, which learned from them.
    ranks_base: bool
    #: One for each of `strata`, or where there are none, one for all rows.
    rankings: tuple[Ranking, ...]
    strata: tuple[str, ...] = ()
    #: Replaces each end of the forecast's support that was only inferred.
    known_support: tuple[float | None, float | None] = (None, None)

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Distribution:
        forecast = self.inner.apply(dist, rows, n_jobs)
        labels = rows.labels.strata
        strata = np.zeros(1, np.intp) if labels is None else labels.among(self.strata)
        ranked = dist if self.ranks_base else forecast
        return Guaranteed(forecast, ranked, self.rankings, strata, self.known_support)
