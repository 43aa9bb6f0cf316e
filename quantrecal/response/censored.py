"""Learn what a model leaves open about the response, from censored outcomes."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from quantrecal.checks import Array
from quantrecal.response.bounds import OPEN, Bounds, learn_bounds
from quantrecal.response.description import Description
from quantrecal.response.learning import learn_dispersion
from quantrecal.response.prediction import Prediction
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.proper import censored_log_score

#: The log dispersion is sought this far on each side of that of the recorded values.
_SEARCHED = 8


def learn_censored_description(
    given: Description, finds_bounds: bool, prediction: Prediction, outcome: Outcome, weights: Array
) -> Description:
    """The dispersion by maximum likelihood, as in a Tobit model. No family is inferred.

    A limit of detection or the end of follow-up looks like a bound, so the only bound that is
    inferred is a floor at zero.
    """
    used = np.flatnonzero(weights)
    known = learn_dispersion(given, prediction, outcome.values, weights)
    if given.dispersion is None and (start := known.dispersion) is not None:

        def loss(log_ratio: float) -> float:
            dist = prediction.distribution(known.family, start * np.exp(log_ratio), known.power)
            scores = censored_log_score(outcome[used], dist[used])
            return float(weights[used] @ scores.clip(max=-np.log(np.finfo(float).tiny)))

        best = minimize_scalar(loss, bounds=(-_SEARCHED, _SEARCHED), method="bounded")
        known = replace(known, dispersion=float(start * np.exp(best.x)))

    dist = prediction.distribution(known.family, known.dispersion, known.power)[used]
    bounds = learn_bounds(None if finds_bounds else given.bounds, outcome.values[used], dist)
    if finds_bounds:
        has_floor = bounds.low == 0 and outcome.lower[used].min() >= 0
        bounds = Bounds(0.0, None, bounds.reaches_low) if has_floor else OPEN
    return replace(known, bounds=bounds)
