"""Learn the size of each row's error on a log scale, where those sizes span decades.

Otherwise only the largest rows would count, and the noise of a location that is learned from them
would swamp the smallest.
"""

import numpy as np

from quantrecal.corrections.blend.rescaled import Sizes, log_levels, predicted_scores, predictions
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost, out_of_fold
from quantrecal.recalibration.auto.inputs import Described
from quantrecal.sample.splits import Folds

#: Sizes span decades if the one at the second of these probabilities is this many times the first.
_SPAN = 30
_TENTHS = (0.1, 0.9)
#: The same ratio for the absolute values of a standard normal, and their mean log.
_NORMAL_SPAN, _NORMAL_MEAN_LOG = 13.1, -0.635


def learn_sizes(described: Described, folds: Folds, n_jobs: int | None) -> Sizes | None:
    """None where the sizes are alike enough."""
    inputs, rows, _, table = described
    errors = abs(rows.scores - predicted_scores(rows.dist))
    low, high = np.quantile(errors, _TENTHS)
    if not high > np.sqrt(_SPAN) * _NORMAL_SPAN * low > 0:
        return None
    logs = np.log(errors.clip(min=low / _SPAN)) - _NORMAL_MEAN_LOG

    predicted = abs(predictions(rows.dist))
    positive = predicted[predicted > 0] if predicted.any() else np.ones(1)
    limits = float(positive.min()), float(positive.max())
    levels = log_levels(rows.dist, limits)
    # The errors of counts grow as the root of the prediction, and those of amounts as itself.
    design = np.column_stack([np.ones(len(rows)), levels])
    power = float(np.linalg.lstsq(design, logs, rcond=None)[0][1].clip(0, 1))

    rest = (logs - power * levels).astype(np.float32)
    trees = boost(table, rest, rows.weights, folds, n_jobs, most_trees=100, num_leaves=8)
    left_out = power * levels[folds.validated] + out_of_fold(trees, table, folds)
    if np.ptp(np.quantile(left_out, _TENTHS)) < np.log(_SPAN):
        return None
    return Sizes(power, limits, inputs, Trees.average(trees))
