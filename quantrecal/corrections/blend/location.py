"""Where a row's normal score is centred."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import RotationForest
from quantrecal.corrections.blend.gaussian_process import GaussianProcess, mean_of
from quantrecal.corrections.blend.trees import Trees
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.records import Record


class Centres(NamedTuple):
    location: Array
    #: Errors are larger where the learners differ. This is the sd among the forest's trees, and
    #: the gap between the other two learners, as (2, rows).
    disagreement: Array


@dataclass(frozen=True, eq=False)
class Winsoriser(Record):
    """Pulls a target's outliers in to `low` and `high`, and brings it to unit size."""

    kind = "winsoriser/1"

    middle: float
    unit: float
    low: float
    high: float

    def apply(self, values: Array) -> Array:
        standard = (values.clip(self.low, self.high) - self.middle) / self.unit
        # Single precision hides the rounding that a change of units brings.
        return standard.astype(np.float32).astype(float)

    def undo(self, standard: Array) -> Array:
        return (self.middle + self.unit * standard).clip(self.low, self.high)


@dataclass(frozen=True, eq=False)
class ResponseTrees(Record):
    """Trees grown on y itself, which need not undo a wrong base."""

    kind = "response_trees/1"

    trees: Trees
    #: The scale on which they were trained, and the range of the calibration scores.
    response: Winsoriser
    score: Winsoriser

    def predict(self, table: Array, dist: Distribution) -> Array:
        """The score of their prediction."""
        y = self.response.undo(self.trees.predict(table))
        y = y.round() if dist.is_count else y
        scores = dist.to_scores(y)
        if dist.has_atoms:
            # A prediction meets an atom only if it is a count, or at an end of the support.
            low, high = dist.support()
            if len(rows := np.flatnonzero(dist.is_count | (y <= low) | (y >= high))):
                below = dist[rows].to_scores_below(y[rows])
                scores[rows] = score_between(below, scores[rows], np.array(0.5))
        return scores.clip(self.score.low, self.score.high)


@dataclass(frozen=True, eq=False)
class Location(Record):
    """A weighted sum of three learners' estimates. One that has no weight is left out."""

    kind = "location/2"

    intercept: float
    #: Their mean counts, on the scale `score`.
    processes: tuple[GaussianProcess, ...]
    score: Winsoriser
    process_weight: float
    #: Grown on the scores that the processes leave.
    forest: RotationForest | None
    forest_weight: float
    response_trees: ResponseTrees | None
    response_weight: float

    def predict(self, table: Array, points: Array, dist: Distribution) -> Centres:
        location, disagreement = np.full(len(table), self.intercept), np.zeros((2, len(table)))
        if self.forest is not None:
            detail, disagreement[0] = self.forest.predict(points)
            location += self.forest_weight * detail
        if self.processes:
            smooth = self.score.undo(mean_of(self.processes, points))
            location += self.process_weight * smooth
        if self.response_trees is not None:
            from_response = self.response_trees.predict(table, dist)
            location += self.response_weight * from_response
            if self.processes:
                disagreement[1] = abs(from_response - smooth)
        return Centres(location, disagreement)
