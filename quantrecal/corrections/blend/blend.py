"""The default method's correction: an average of candidates' quantiles."""

from dataclasses import dataclass

import numpy as np

from quantrecal.blocks import one_blas_thread, run_blocks, slices, thread_count
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.average import Part, average, finished, increasing
from quantrecal.corrections.blend.candidates import LocationScale, candidates
from quantrecal.corrections.blend.fallback import Fallback, give_way
from quantrecal.corrections.blend.inputs import BaseSummary
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution

#: Rows in one thread's task: enough to repay its start, and few enough to stay in the cache.
_FEWEST_ROWS, _MOST_ROWS = 256, 2**14


@dataclass(frozen=True, eq=False)
class Blend(Correction):
    """A weighted average of the parts' knots and the base's own, then one global correction."""

    kind = "blend/1"

    levels: Array
    model: LocationScale
    parts: tuple[Part, ...]
    #: The global correction's knots.
    finish: Array
    fallback: Fallback | None

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        knots = np.empty((len(self.levels), len(dist)))

        def fill(block: slice) -> None:
            knots[:, block] = self._knots(dist.block(block), rows.features[block])

        even_share = np.ceil(len(dist) / thread_count(n_jobs))
        size = int(np.clip(even_share, _FEWEST_ROWS, _MOST_ROWS))
        with one_blas_thread():
            run_blocks(fill, slices(len(dist), size), n_jobs)
        return Warped(dist, self.levels, knots)

    def _knots(self, dist: Distribution, features: Array) -> Array:
        model, levels, base = self.model, self.levels, BaseSummary.of(dist)
        table = model.inputs.table(features, base)
        estimates = model.estimate(dist, base, table)
        found = candidates(model.inputs.points(table), estimates, model.quantiles, model.shrink)
        knots = finished(dist, levels, average(self.parts, found, levels), self.finish)
        if self.fallback is None:
            return knots
        doubt = self.fallback.familiarity.doubt(table)
        if len(rows := np.flatnonzero(doubt)):
            prediction = model.inputs.prediction(base.take(rows))
            safe = self.fallback.knots(dist[rows], prediction, levels)
            mixed = give_way(knots[:, rows], safe, doubt[rows], self.fallback.powers)
            knots[:, rows] = increasing(np.sort(mixed, axis=0))
        return knots
