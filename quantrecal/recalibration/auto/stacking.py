"""Weigh several estimates of the same scores (stacked regression: Breiman, 1996)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.recalibration.auto.gaussian_process import huber_weights
from quantrecal.sample.precision import effective_size

#: A learner with less weight than this is not worth its time in a prediction.
_LEAST_WEIGHT = 0.05
#: The sd of a slope's prior, where the noise is the median absolute residual. Without one, an
#: estimate that hardly varies on few rows can get a slope of hundreds by chance.
_SLOPE_SD = 0.8
#: Rounds of iteratively reweighted least squares, by which the stack has settled.
_REWEIGHTINGS = 6


class Stack(NamedTuple):
    intercept: float
    slopes: Array

    def predict(self, estimates: Array) -> Array:
        return self.intercept + self.slopes @ estimates


def stack(estimates: Array, scores: Array, weights: Array) -> Stack:
    """An intercept and non-negative slopes, by ridge regression with Huber's loss."""
    residuals, is_used = scores - np.median(scores), np.ones(len(estimates), dtype=bool)
    for done in range(_REWEIGHTINGS):
        robust = weights * huber_weights(residuals, bend=1)
        means = np.average(estimates, axis=1, weights=robust)
        mean = np.average(scores, weights=robust)
        root = np.sqrt(robust)
        noise = np.median(abs(residuals)) * np.sqrt(robust.sum() / effective_size(robust))
        prior = noise / _SLOPE_SD * np.eye(len(estimates))
        design = np.vstack([(estimates.T - means) * is_used * root[:, None], prior])
        slopes = nnls(design, np.pad((scores - mean) * root, (0, len(prior))))[0]
        found = Stack(float(mean - slopes @ means), slopes)
        residuals = scores - found.predict(estimates)
        if done == _REWEIGHTINGS // 2:
            is_used = slopes >= _LEAST_WEIGHT
    return found
