"""Learn how widely a row's normal score varies about its centre."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from quantrecal.checks import Array
from quantrecal.corrections.blend.scale import Scale
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost, out_of_fold
from quantrecal.sample.splits import Folds

#: A scale is harder to see than a centre, so its trees grow finer only beyond this many rows.
_ROWS_FOR_FINER_TREES = 5000
#: Added to each size, as a share of their mean, since the Gamma loss needs them positive.
_LEAST_SIZE = 0.002
#: Stopping early leaves the trees short of the extremes, which a power above 1 restores.
_POWERS = (0.5, 1.5)


def learn_scale(
    table: Array, residuals: Array, weights: Array, folds: Folds, n_jobs: int | None
) -> tuple[list[Scale], Array]:
    """Each fold's model, and the rows' scales, out of fold."""
    sizes = abs(residuals)
    largest_tame = np.sort(sizes)[-2 - len(sizes) // 500]
    sizes = sizes.clip(max=1.5 * largest_tame)
    unit = float(sizes.mean()) or 1.0
    sizes = (sizes / unit + _LEAST_SIZE).astype(np.float32)
    detail = np.clip(len(table) / _ROWS_FOR_FINER_TREES, 1, 4)
    trees = boost(
        table,
        sizes,
        weights,
        folds,
        n_jobs,
        most_trees=300,
        objective="gamma",
        learning_rate=0.05,
        min_data_in_leaf=20,
        feature_fraction_bynode=0.5,
        num_leaves=int(8 * detail),
        max_bin=min(255, int(63 * detail**2)),
    )
    logs = out_of_fold(trees, table, folds)
    centred = logs - np.average(logs, weights=weights)

    def loss(power: float) -> float:
        return weights @ (sizes * np.exp(-power * centred))

    power = float(minimize_scalar(loss, bounds=_POWERS, method="bounded").x)
    return [Scale(each, unit, power) for each in trees], unit * np.exp(power * logs)


def average(models: list[Scale]) -> Scale:
    """The model for new rows: the geometric mean over the folds."""
    return replace(models[0], trees=Trees.average([model.trees for model in models]))
