"""Learn from held-out rows what the model and the user leave open about the response."""

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.response.bounds import check_within, learn_bounds
from quantrecal.response.choice import choose_family
from quantrecal.response.description import Description
from quantrecal.response.point import PointPrediction
from quantrecal.response.prediction import Prediction


def learn_dispersion(
    given: Description, prediction: Prediction, y: Array, weights: Array
) -> Description:
    """`given`, with any dispersion that it lacks, from the rows with positive weight."""
    check_within(y, given.bounds)
    if prediction.own_distribution is not None:
        return replace(given, own=type(prediction.own_distribution).__name__)
    if given.dispersion is not None:
        return given
    dispersion = prediction.estimate_dispersion(given.family, y, weights, given.power)
    return replace(given, dispersion=dispersion)


def learn_description(
    given: Description, finds_bounds: bool, prediction: Prediction, y: Array, weights: Array
) -> Description:
    """`learn_dispersion`, and the family and the bounds that the same rows show."""
    known = learn_dispersion(given, prediction, y, weights)
    dist = prediction.distribution(known.family, known.dispersion, known.power)
    used = slice(0, len(y)) if weights.all() else np.flatnonzero(weights)
    dist = dist if weights.all() else dist[used]
    known = replace(
        known, bounds=learn_bounds(None if finds_bounds else given.bounds, y[used], dist)
    )
    leaves_family_open = given.family is None and given.dispersion is None
    if not (leaves_family_open and isinstance(prediction, PointPrediction) and prediction.is_mean):
        return known
    point = replace(prediction, mean=prediction.mean[used])
    stays_open = not finds_bounds and given.bounds.low != 0
    return choose_family(known, point, y[used], weights[used], stays_open)
