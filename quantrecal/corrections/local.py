"""Each row's own correction, from its nearest calibration rows."""

from dataclasses import dataclass
from functools import partial

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.metric import Metric
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.corrections.warped import Warped, widened
from quantrecal.corrections.weighted_samples import NeighbourSamples, WeightedSamples
from quantrecal.distributions.base import Distribution


@dataclass(frozen=True, eq=False)
class Local(Correction):
    """Algorithm 1 of Torres (2023), as weighted samples or smoothed through knots."""

    kind = "local/1"

    metric: Metric
    neighbors: Neighbors
    #: How many neighbours a row has. Within a radius, how many a typical row has.
    typical_count: int
    #: Where the knots lie, or None for weighted samples.
    levels: Array | None
    #: The knots spread out by this factor, since dependent neighbours say less than their number.
    widening: float

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Distribution:
        neighbors = self.neighbors
        queries = self.metric.place(rows.features, neighbors.points.dtype)
        if self.levels is None:
            find = partial(neighbors.engine.atoms, rule=neighbors.rule)
            return WeightedSamples(
                dist, NeighbourSamples(find, queries, self.typical_count, n_jobs)
            )
        knots = neighbors.knots(queries, self.levels, n_jobs)
        return Warped(dist, self.levels, widened(knots, self.widening), n_jobs=n_jobs)
