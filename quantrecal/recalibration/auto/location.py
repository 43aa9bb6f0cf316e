"""Learn the centre of a row's normal score: three cross-fitted learners, stacked."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.location import Location, Winsoriser, stacked
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost, out_of_fold
from quantrecal.recalibration.auto.gaussian_process import huber_weights, learn_process
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds

#: `alpha` is the bend of Huber's loss, in sds of the target. y has more to explain than the
#: residuals do, so it gets more trees, smaller ones, and an earlier bend.
_ON_RESIDUALS = {"alpha": 0.5, "leaves": 31, "most_trees": 250}
_ON_RESPONSE = {"alpha": 0.3, "leaves": 16, "most_trees": 400}
#: Beyond this many rows the trees get more leaves, up to four times as many.
_ROWS_FOR_LARGER_TREES = 20_000
#: One row in this many, at each end, may be a wild one.
_ROWS_A_WILD_ONE = 500
#: Rounds of iteratively reweighted least squares, by which the stack has settled.
_REWEIGHTINGS = 6


def learn_location(
    table: Array, points: Array, rows: ScoredSample, folds: Folds, n_jobs: int | None
) -> tuple[list[Location], Array]:
    """Each fold's model, and the centres of the judged rows, out of fold."""
    score, response = learn_winsoriser(rows.scores), learn_winsoriser(rows.y)
    target, weights, judged = score.apply(rows.scores), rows.weights, folds.judged

    def fit_process(fold: int) -> GaussianProcess:
        train = folds.training(fold)
        return learn_process(points[train], target[train], weights[train], folds.seed + fold)

    def grow(target: Array, alpha: float, leaves: float, most_trees: float) -> list[Trees]:
        growth = np.clip(np.sqrt(len(rows) / _ROWS_FOR_LARGER_TREES), 1, 4)
        return boost(
            table,
            target,
            weights,
            folds,
            n_jobs,
            int(most_trees),
            objective="huber",
            alpha=alpha,
            num_leaves=int(leaves * growth),
            min_data_in_leaf=int(np.clip(len(rows) // 200, 4, 10)),
            feature_fraction_bynode=0.6,
        )

    processes, smooth = folds.map(fit_process, n_jobs), np.empty(len(rows))
    smooth[judged] = folds.predict(lambda fold, own: processes[fold].predict(points[own]), n_jobs)
    smooth[~judged] = processes[0].predict(points[~judged])
    residual = learn_winsoriser(target - smooth)
    residual_trees = grow(residual.apply(target - smooth), **_ON_RESIDUALS)
    response_trees = grow(response.apply(rows.y), **_ON_RESPONSE)

    models = [
        Location((process,), first, second, score, residual, response, coefficients=np.empty(0))
        for process, first, second in zip(processes, residual_trees, response_trees, strict=True)
    ]
    estimates = models[0].estimates(
        rows.dist[judged],
        smooth[judged],
        out_of_fold(residual_trees, table, folds),
        out_of_fold(response_trees, table, folds),
    )
    coefficients = _stack(estimates, rows.scores[judged], weights[judged])
    models = [replace(model, coefficients=coefficients) for model in models]
    return models, stacked(coefficients, estimates)


def average(models: list[Location]) -> Location:
    """The model for new rows: each learner's mean over the folds."""
    return replace(
        models[0],
        processes=tuple(process for model in models for process in model.processes),
        residual_trees=Trees.average([model.residual_trees for model in models]),
        response_trees=Trees.average([model.response_trees for model in models]),
    )


def learn_winsoriser(values: Array) -> Winsoriser:
    """Its limits lie a quarter of the bulk's range beyond the bulk, or at the extremes."""
    ranked, wild = np.sort(values), 1 + len(values) // _ROWS_A_WILD_ONE
    low, middle, high = ranked[[wild, len(values) // 2, -1 - wild]].tolist()
    margin = (high - low) / 4
    unit = float(np.std(values.clip(low, high))) or 1.0
    return Winsoriser(middle, unit, max(low - margin, ranked[0]), min(high + margin, ranked[-1]))


def _stack(estimates: Array, scores: Array, weights: Array) -> Array:
    """An intercept and the estimates' non-negative weights, with the least Huber loss."""
    residuals = scores - np.median(scores)
    for _ in range(_REWEIGHTINGS):
        robust = weights * huber_weights(residuals, bend=1)
        means = np.average(estimates, axis=1, weights=robust)
        mean = np.average(scores, weights=robust)
        root = np.sqrt(robust)
        slopes = nnls((estimates.T - means) * root[:, None], (scores - mean) * root)[0]
        coefficients = np.append(mean - slopes @ means, slopes)
        residuals = scores - stacked(coefficients, estimates)
    return coefficients
