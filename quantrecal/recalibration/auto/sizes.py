"""Learn the size of each row's error on a log scale, where those sizes span decades.

Otherwise only the largest rows would count, and the noise of a location that is learned from them
would swamp the smallest.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost, out_of_fold
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds

#: Sizes are rescaled if the top tenth of them are this many times the bottom tenth.
_SPAN = 30
_TENTHS = (0.1, 0.9)
#: The same ratio, and the mean log, of the absolute values of a standard normal.
_NORMAL_SPAN, _NORMAL_MEAN_LOG = 13.1, -0.635


def learn_sizes(table: Array, rows: ScoredSample, folds: Folds, n_jobs: int | None) -> Trees | None:
    """Trees that predict the log of a score's sd. None where the sizes are alike enough."""
    sizes = abs(rows.scores)
    low, high = np.quantile(sizes, _TENTHS)
    if not high > np.sqrt(_SPAN) * _NORMAL_SPAN * low > 0:
        return None
    logs = np.log(sizes.clip(min=low / _SPAN)) - _NORMAL_MEAN_LOG
    trees = boost(table, logs.astype(np.float32), rows.weights, folds, n_jobs, 100, num_leaves=8)
    low, high = np.quantile(out_of_fold(trees, table, folds), _TENTHS)
    return Trees.average(trees) if high - low > np.log(_SPAN) else None
