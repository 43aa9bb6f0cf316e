"""Where a row's normal score is centred."""

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.trees import Trees
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Winsoriser(Record):
    """Pulls a target's wild values in to `low` and `high`, and brings it to unit size."""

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
class Location(Record):
    """A stack of three estimates of the centre of a row's score.

    The first is the mean of the Gaussian processes. The second adds trees grown on their
    residuals. The third is from trees grown on y itself, which need not undo a wrong base.
    """

    kind = "location/1"

    processes: tuple[GaussianProcess, ...]
    residual_trees: Trees
    response_trees: Trees
    #: The scales on which each of those three was trained.
    score: Winsoriser
    residual: Winsoriser
    response: Winsoriser
    #: An intercept, then each estimate's weight.
    coefficients: Array

    def predict(self, table: Array, points: Array, dist: Distribution) -> Array:
        smooth = np.mean([process.predict(points) for process in self.processes], axis=0)
        residual = self.residual_trees.predict(table)
        response = self.response_trees.predict(table)
        return stacked(self.coefficients, self.estimates(dist, smooth, residual, response))

    def estimates(
        self, dist: Distribution, smooth: Array, residual: Array, response: Array
    ) -> Array:
        """The three estimates in normal scores, (3, rows), from the three learners' outputs."""
        y = self.response.undo(response)
        y = y.round() if dist.is_count else y
        scores = dist.to_scores(y)
        if dist.has_atoms:
            scores = score_between(dist.to_scores_below(y), scores, np.array(0.5))
        with_trees = smooth + self.residual.undo(residual)
        from_response = scores.clip(self.score.low, self.score.high)
        return np.array([self.score.undo(smooth), self.score.undo(with_trees), from_response])


def stacked(coefficients: Array, estimates: Array) -> Array:
    return coefficients[0] + coefficients[1:] @ estimates
