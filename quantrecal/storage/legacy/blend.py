"""The default method's correction, as files of formats 1 and 2 hold it."""

from dataclasses import dataclass, replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import Part, average, finished, increasing
from quantrecal.corrections.blend.blend import Blockwise
from quantrecal.corrections.blend.candidates import Candidate, LocationScale
from quantrecal.corrections.blend.forest import coded
from quantrecal.corrections.blend.gaussian_process import GaussianProcess, mean_of
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.location import Centres, ResponseTrees, Winsoriser
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.corrections.blend.trees import Trees
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.distributions.base import Distribution
from quantrecal.records import Record
from quantrecal.storage.legacy.fallback.along_prediction import Fallback


@dataclass(frozen=True, eq=False)
class BoostedLocation(Record):
    """The location of format 1: boosted trees on the Gaussian processes' residuals."""

    kind = "location/1"
    processes: tuple[GaussianProcess, ...]
    score: Winsoriser
    residual_trees: Trees
    residual: Winsoriser
    response_trees: ResponseTrees
    #: An intercept, then the weights of the processes alone, with their trees, and of the others.
    coefficients: Array

    def predict(self, table: Array, points: Array, dist: Distribution) -> Centres:
        smooth = mean_of(self.processes, points)
        with_trees = smooth + self.residual.undo(self.residual_trees.predict(table))
        from_response = self.response_trees.predict(table, dist)
        estimates = [self.score.undo(smooth), self.score.undo(with_trees), from_response]
        location = self.coefficients[0] + self.coefficients[1:] @ estimates
        return Centres(location, np.zeros((2, len(table))))


@dataclass(frozen=True, eq=False)
class ShrunkLocationScale(LocationScale):
    """A location and a scale, of which the latter is multiplied by `shrink`."""

    kind = "location_scale/1"
    inputs: Inputs
    shrink: float


@dataclass(frozen=True, eq=False)
class FinishedBlend(Blockwise):
    """A weighted average of the parts' knots and the base's own, then one global correction."""

    kind = "blend/1"
    model: ShrunkLocationScale
    #: In format 1, a part's residuals may be `Neighbors`.
    parts: tuple[Part, ...]
    #: The global correction's knots.
    finish: Array
    neighbourhoods: Neighbourhoods | None = None
    fallback: Fallback | None = None

    def knots(self, dist: Distribution, features: Array) -> Array:
        model, inputs, levels = self.model, self.model.inputs, self.levels
        base = BaseSummary.by(inputs.rule, dist)
        table = inputs.table(features, base)
        points = inputs.points(table)
        estimates = model.estimate(inputs, dist, base, table, points)
        places = np.ascontiguousarray(model.places(estimates))
        scaled = Candidate(estimates.location, model.shrink * estimates.scale)
        found = {"global": Candidate(), "scale": scaled}
        found["location"] = Candidate(estimates.location, model.shrink)
        local, parts = {}, []
        if self.neighbourhoods is not None:
            spread = base.spread / inputs.typical_spread
            local = self.neighbourhoods.knots(dist, coded(points, places), scaled, spread, levels)
        for part in self.parts:
            if isinstance(part.residuals, Neighbors):
                is_shape = part.candidate == "shape"
                own, queries = (scaled, places) if is_shape else (Candidate(), points)
                residuals = part.residuals.knots(queries, levels)
                local[part.candidate] = own.location + own.scale * residuals
                part = replace(part, residuals=None)
            parts.append(part)
        knots = finished(dist, levels, average(parts, found, levels, local), self.finish)
        if self.fallback is None:
            return knots
        distance = self.fallback.familiarity.doubt(table)
        if len(rows := np.flatnonzero(distance)):
            prediction = inputs.corrected_centre(base.take(rows), 0.0)
            safe = self.fallback.knots(dist[rows], prediction, levels)
            shares = distance[rows] ** self.fallback.powers[:, None]
            mixed = knots[:, rows] + shares * (safe - knots[:, rows])
            knots[:, rows] = increasing(np.sort(mixed, axis=0))
        return knots
