"""Learn how widely a row's normal score varies about its centre."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from quantrecal.checks import Array
from quantrecal.corrections.blend.scale import Scale, log_predictors
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost, out_of_fold
from quantrecal.recalibration.outliers import winsorised
from quantrecal.sample.calibration import Sample
from quantrecal.sample.precision import standard_error
from quantrecal.sample.splits import Folds

#: A scale is harder to see than a centre, so its trees grow finer only beyond this many rows.
_ROWS_FOR_FINER_TREES = 5000
#: Added to each size, as a share of their mean, since the Gamma loss needs them positive.
_LEAST_SIZE = 0.002
#: Stopping early leaves the trees short of the extremes, which a power above 1 restores.
_TREES_POWERS = (0.5, 1.5)
#: An error grows at most in proportion to a disagreement.
_DISAGREEMENT_POWERS = (0, 1)
#: A disagreement's floor, as a share of its mean.
_FLOOR = 0.2


def learn_scale(
    table: Array,
    disagreement: Array,
    residuals: Array,
    rows: Sample,
    folds: Folds,
    n_jobs: int | None,
) -> tuple[list[Scale], Array]:
    """Each fold's model, and the rows' scales, out of fold."""
    sizes = winsorised(abs(residuals))
    unit = float(sizes.mean()) or 1.0
    sizes = (sizes / unit + _LEAST_SIZE).astype(np.float32)
    detail = np.clip(len(table) / _ROWS_FOR_FINER_TREES, 1, 4)
    trees = boost(
        table,
        sizes,
        rows.weights,
        folds,
        n_jobs,
        most_trees=300,
        most_bins=min(255, int(63 * detail**2)),
        objective="gamma",
        learning_rate=0.05,
        min_data_in_leaf=20,
        feature_fraction_bynode=0.5,
        num_leaves=int(8 * detail),
    )
    typical = disagreement.mean(axis=1)
    floors = np.where(typical > 0, _FLOOR * typical, 1)
    logs = log_predictors(out_of_fold(trees, table, folds), disagreement, floors)
    powers = _best_powers(logs, sizes, rows)
    unit *= float(np.exp(-powers[1:] @ logs[1:].mean(axis=1)))
    return [Scale(each, unit, powers, floors) for each in trees], unit * np.exp(powers @ logs)


def _best_powers(logs: Array, sizes: Array, rows: Sample) -> Array:
    """Those of a Gamma regression of `sizes` on the predictors' `logs`.

    The disagreements count only if their gain exceeds its standard error.
    """
    weights = rows.weights / rows.weights.sum()
    centred = logs - (logs @ weights)[:, None]

    def loss(powers: Array) -> tuple[float, Array]:
        terms = weights * sizes * np.exp(-powers @ centred)
        return np.log(terms.sum()), -centred @ terms / terms.sum()

    def fit(limits: tuple[float, float]) -> tuple[Array, Array]:
        found = minimize(loss, [1, 0, 0], jac=True, bounds=[_TREES_POWERS, limits, limits])
        log_means = found.fun + found.x @ centred
        return found.x, log_means + sizes * np.exp(-log_means)

    (trees_only, before), (full, after) = fit((0, 0)), fit(_DISAGREEMENT_POWERS)
    gains = before - after
    is_clear = gains @ weights > standard_error(gains, rows.weights, rows.clusters)
    return full if is_clear else trees_only


def average(models: list[Scale]) -> Scale:
    """The model for new rows: the geometric mean over the folds."""
    return replace(models[0], trees=Trees.average([model.trees for model in models]))
