"""The default method's correction: an average of candidates' quantiles."""

from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from quantrecal.blocks import one_blas_thread, run_blocks, slices, thread_count
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.average import Part, average, finished, increasing
from quantrecal.corrections.blend.candidates import Candidate, LocationScale, candidates
from quantrecal.corrections.blend.forest import coded
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.corrections.blend.rare_rows import Fallback, LabelEffect
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution

#: Rows in one thread's task: enough to repay its start, and few enough to stay in the cache.
_FEWEST_ROWS, _MOST_ROWS = 256, 4096


@dataclass(frozen=True, eq=False)
class Blockwise(Correction):
    """Gives each row its own knots, a block of rows at a time and in threads."""

    levels: Array

    @abstractmethod
    def knots(self, dist: Distribution, features: Array) -> Array:
        """The knots for one block, as (levels, rows)."""

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        knots = np.empty((len(self.levels), len(dist)))

        def fill(block: slice) -> None:
            knots[:, block] = self.knots(dist.block(block), rows.features[block])

        even_share = np.ceil(len(dist) / thread_count(n_jobs))
        size = int(np.clip(even_share, _FEWEST_ROWS, _MOST_ROWS))
        # So few rows get one thread anyway, and setting the limit would slow a single row.
        with one_blas_thread() if len(dist) > _FEWEST_ROWS else nullcontext():
            run_blocks(fill, slices(len(dist), size), n_jobs)
        return Warped(dist, self.levels, knots, n_jobs=n_jobs)


@dataclass(frozen=True, eq=False)
class Blend(Blockwise):
    """A weighted average of the parts' knots and the base's own, adjusted for rare rows."""

    kind = "blend/2"
    inputs: Inputs
    parts: tuple[Part, ...]
    #: Each of these is None where it is not needed.
    model: LocationScale | None = None
    neighbourhoods: Neighbourhoods | None = None
    #: The knots of a last global correction.
    finish: Array | None = None
    fallback: Fallback | None = None
    effects: tuple[LabelEffect, ...] = ()

    def knots(self, dist: Distribution, features: Array) -> Array:
        inputs, levels = self.inputs, self.levels
        base = BaseSummary.by(inputs.rule, dist)
        table = inputs.table(features, base)
        found, local = {"global": Candidate()}, {}
        if self.model is not None:
            points = inputs.points(table)
            estimates = self.model.estimate(inputs, dist, base, table, points)
            found = candidates(estimates)
            if self.neighbourhoods is not None:
                codes = coded(points, self.model.places(estimates))
                spread = base.spread / inputs.typical_spread
                local = self.neighbourhoods.knots(dist, codes, found["scale"], spread, levels)
        knots = np.full((len(levels), len(dist)), average(self.parts, found, levels, local))
        if self.finish is not None:
            knots = finished(dist, levels, knots, self.finish)
        for effect in self.effects:
            knots = effect.apply(knots, table, levels)
        if self.fallback is not None:
            knots = self.fallback.apply(knots, table)
        return increasing(knots)

    def base_shares(self, dist: Distribution, features: Array) -> Array | float:
        if not self.effects:
            return 0.0
        table = self.inputs.table(features, BaseSummary.by(self.inputs.rule, dist))
        corrected = np.ones(len(table))
        for effect in self.effects:
            corrected[effect.label.rows(table)] *= 1 - effect.base_share
        return 1 - corrected
