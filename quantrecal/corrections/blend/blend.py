"""The default method's correction: an average of candidates' quantiles."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from quantrecal.blocks import one_blas_thread, run_blocks, slices, thread_count
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.average import Part, average, finished, increasing
from quantrecal.corrections.blend.candidates import Candidate, LocationScale, candidates
from quantrecal.corrections.blend.fallback import Fallback, give_way
from quantrecal.corrections.blend.forest import coded
from quantrecal.corrections.blend.inputs import BaseSummary
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution

#: Rows in one thread's task: enough to repay its start, and few enough to stay in the cache.
_FEWEST_ROWS, _MOST_ROWS = 256, 4096


@dataclass(frozen=True, eq=False)
class Blend(Correction):
    """A weighted average of the parts' knots and the base's own, then one global correction."""

    kind = "blend/1"

    levels: Array
    model: LocationScale
    parts: tuple[Part, ...]
    #: The global correction's knots.
    finish: Array
    neighbourhoods: Neighbourhoods | None = None
    fallback: Fallback | None = None

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        knots = np.empty((len(self.levels), len(dist)))

        def fill(block: slice) -> None:
            knots[:, block] = self._knots(dist.block(block), rows.features[block])

        even_share = np.ceil(len(dist) / thread_count(n_jobs))
        size = int(np.clip(even_share, _FEWEST_ROWS, _MOST_ROWS))
        # So few rows get one thread anyway, and setting the limit would slow a single row.
        with one_blas_thread() if len(dist) > _FEWEST_ROWS else nullcontext():
            run_blocks(fill, slices(len(dist), size), n_jobs)
        return Warped(dist, self.levels, knots, n_jobs=n_jobs)

    def _knots(self, dist: Distribution, features: Array) -> Array:
        model, levels = self.model, self.levels
        base = BaseSummary.by(model.inputs.rule, dist)
        table = model.inputs.table(features, base)
        points = model.inputs.points(table)
        estimates = model.estimate(dist, base, table, points)
        found, local = candidates(estimates, model.shrink), {}
        if self.neighbourhoods is not None:
            forest_inputs = coded(points, model.places(estimates))
            spread = base.spread / model.inputs.typical_spread
            local = self.neighbourhoods.knots(dist, forest_inputs, found["scale"], spread, levels)
        elif any(part.candidate not in found for part in self.parts):
            # Files of format version 1 find these two candidates' neighbours by distance.
            places = np.ascontiguousarray(model.places(estimates))
            found["shape"] = found["scale"]._replace(points=places)
            found["neighbours"] = Candidate(points=points)
        knots = finished(dist, levels, average(self.parts, found, levels, local), self.finish)
        if self.fallback is None:
            return knots
        doubt = self.fallback.familiarity.doubt(table)
        if len(rows := np.flatnonzero(doubt)):
            prediction = model.inputs.prediction(base.take(rows))
            safe = self.fallback.knots(dist[rows], prediction, levels)
            mixed = give_way(knots[:, rows], safe, doubt[rows], self.fallback.powers)
            knots[:, rows] = increasing(np.sort(mixed, axis=0))
        return knots
