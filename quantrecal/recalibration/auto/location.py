"""Learn the centre of a row's normal score: three cross-fitted learners, stacked."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import Forest, RotationForest
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.location import Location, ResponseTrees, Winsoriser
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost
from quantrecal.recalibration.auto.gaussian_process import huber_weights, learn_process
from quantrecal.recalibration.auto.rotation_forest import learn_forests
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds

#: The bend of Huber's loss for the trees on y, in its sds.
_BEND = 0.3
_LEAVES, _MOST_TREES, _LEARNING_RATE = 16, 260, 0.15
#: Beyond this many rows the trees get more leaves, up to four times as many.
_ROWS_FOR_LARGER_TREES = 20_000
#: The forest is grown on the scores less this share of the process, so that one set of trees serves
#: both for the scores and for what the process leaves of them.
_PROCESS_SHARE = 0.6
#: A learner with less weight than this is not worth its time in a prediction.
_LEAST_WEIGHT = 0.05
#: One row in this many, at each end, may be a wild one.
_ROWS_A_WILD_ONE = 500
#: Rounds of iteratively reweighted least squares, by which the stack has settled.
_REWEIGHTINGS = 6


def learn_location(
    table: Array, points: Array, rows: ScoredSample, folds: Folds, n_jobs: int | None
) -> tuple[list[Location], Array]:
    """Each fold's model, and the centres of the judged rows, out of fold."""
    score, weights, judged = learn_winsoriser(rows.scores), rows.weights, folds.judged
    target = score.apply(rows.scores)

    def fit_process(fold: int) -> GaussianProcess:
        train = folds.training(fold)
        return learn_process(points[train], target[train], weights[train], folds.seed + fold)

    processes, smooth = folds.map(fit_process, n_jobs), np.empty(len(rows))
    smooth[judged] = folds.predict(lambda fold, own: processes[fold].predict(points[own]), n_jobs)
    smooth[~judged] = processes[0].predict(points[~judged])
    split_by = _tamed(target - _PROCESS_SHARE * smooth)
    in_leaves = score.unit * np.array([target, _tamed(target - smooth)])
    forests = learn_forests(points, split_by, in_leaves, weights, folds, n_jobs)
    boosted = _response_trees(table, rows, score, folds, n_jobs)

    def estimates(fold: int, own: Array) -> Array:
        process = score.undo(smooth[own])
        alone, on_residuals = (forest.predict(points[own]) for forest in forests[fold])
        from_response = boosted[fold].predict(table[own], rows.dist[own])
        return np.array([process, alone, process + on_residuals, from_response])

    found = folds.predict(estimates, n_jobs)
    intercept, slopes = _stack(found, rows.scores[judged], weights[judged])
    process_weight, response_weight = float(slopes[0] + slopes[2]), float(slopes[3])
    models = [
        Location(
            intercept,
            (processes[fold],) if process_weight else (),
            score,
            process_weight,
            _weighted_sum(forests[fold], slopes[1:3]),
            boosted[fold] if response_weight else None,
            response_weight,
        )
        for fold in range(len(folds))
    ]
    return models, intercept + slopes @ found


def _response_trees(
    table: Array, rows: ScoredSample, score: Winsoriser, folds: Folds, n_jobs: int | None
) -> list[ResponseTrees]:
    response = learn_winsoriser(rows.y)
    growth = np.clip(np.sqrt(len(rows) / _ROWS_FOR_LARGER_TREES), 1, 4)
    grown = boost(
        table,
        response.apply(rows.y),
        rows.weights,
        folds,
        n_jobs,
        _MOST_TREES,
        objective="huber",
        alpha=_BEND,
        learning_rate=_LEARNING_RATE,
        num_leaves=int(_LEAVES * growth),
        min_data_in_leaf=int(np.clip(len(rows) // 200, 4, 10)),
        feature_fraction_bynode=0.6,
    )
    return [ResponseTrees(trees, response, score) for trees in grown]


def _weighted_sum(forests: list[RotationForest], weights: Array) -> RotationForest | None:
    """Of forests that differ only in their values."""
    values = weights @ [forest.values for forest in forests]
    return replace(forests[0], values=values.astype(np.float32)) if weights.any() else None


def average(models: list[Location]) -> Location:
    """The model for new rows: each learner's mean over the folds."""
    mean = replace(models[0], processes=tuple(one for model in models for one in model.processes))
    if forests := [model.forest for model in models if model.forest]:
        trees = Forest.join([each.forest for each in forests])
        values = np.concatenate([each.values for each in forests])
        mean = replace(mean, forest=replace(forests[0], forest=trees, values=values))
    if boosted := [model.response_trees for model in models if model.response_trees]:
        joined = Trees.average([each.trees for each in boosted])
        mean = replace(mean, response_trees=replace(boosted[0], trees=joined))
    return mean


def _tamed(values: Array) -> Array:
    limits = learn_winsoriser(values)
    # Single precision hides the rounding that a change of units brings.
    return values.clip(limits.low, limits.high).astype(np.float32).astype(float)


def learn_winsoriser(values: Array) -> Winsoriser:
    """Its limits lie a quarter of the bulk's range beyond the bulk, or at the extremes."""
    ranked, wild = np.sort(values), 1 + len(values) // _ROWS_A_WILD_ONE
    low, middle, high = ranked[[wild, len(values) // 2, -1 - wild]].tolist()
    margin = (high - low) / 4
    unit = float(np.std(values.clip(low, high))) or 1.0
    return Winsoriser(middle, unit, max(low - margin, ranked[0]), min(high + margin, ranked[-1]))


def _stack(estimates: Array, scores: Array, weights: Array) -> tuple[float, Array]:
    """An intercept and the estimates' non-negative weights, with the least Huber loss."""
    residuals, is_used = scores - np.median(scores), np.ones(len(estimates), dtype=bool)
    for done in range(_REWEIGHTINGS):
        robust = weights * huber_weights(residuals, bend=1)
        means = np.average(estimates, axis=1, weights=robust)
        mean = np.average(scores, weights=robust)
        root = np.sqrt(robust)
        slopes = nnls((estimates.T - means) * is_used * root[:, None], (scores - mean) * root)[0]
        intercept = float(mean - slopes @ means)
        residuals = scores - intercept - slopes @ estimates
        if done == _REWEIGHTINGS // 2:
            is_used = slopes >= _LEAST_WEIGHT
    return intercept, slopes
