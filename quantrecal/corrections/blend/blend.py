"""The default method's correction: an average of candidates' quantiles."""

from dataclasses import dataclass

import numpy as np

from quantrecal.blocks import one_blas_thread, run_blocks, slices, thread_count
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.candidates import LocationScale
from quantrecal.corrections.blend.inputs import BaseSummary
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record

#: Rows in one thread's task: enough to repay its start, and few enough to stay in the cache.
_FEWEST_ROWS, _MOST_ROWS = 256, 2**14
#: Relative to the knots' size, and just above rounding.
_LEAST_GAP = 1e-13


@dataclass(frozen=True, eq=False)
class Part(Record):
    """One candidate in the blend."""

    kind = "part/1"

    candidate: str
    share: float
    #: The quantiles of its residuals: (levels, 1) for all rows, or else each row's neighbours'.
    residuals: Array | Neighbors


@dataclass(frozen=True, eq=False)
class Blend(Correction):
    """A weighted average of the parts' knots and the base's own, then one global correction."""

    kind = "blend/1"

    levels: Array
    model: LocationScale
    parts: tuple[Part, ...]
    #: The global correction's knots.
    finish: Array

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
        base = BaseSummary.of(dist)
        candidates = self.model.candidates(dist, base, self.model.inputs.table(features, base))
        blended = (1 - sum(part.share for part in self.parts)) * self.levels[:, None]
        for part in self.parts:
            location, scale, points = candidates[part.candidate]
            residuals = part.residuals
            if isinstance(residuals, Neighbors):
                residuals = residuals.knots(np.asarray(points), self.levels)
            blended = blended + part.share * (location + scale * residuals)
        return increasing(Warped(dist, self.levels, blended).unwarp(self.finish))


def increasing(knots: Array) -> Array:
    """Part the knots that rounding has merged, as it does where y is all but determined."""
    least_gap = _LEAST_GAP * (1 + abs(knots).max(axis=0))
    from_centre = np.arange(len(knots)) - len(knots) // 2
    return np.maximum.accumulate(knots) + least_gap * from_centre[:, None]
