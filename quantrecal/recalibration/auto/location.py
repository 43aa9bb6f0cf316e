"""Learn the centre of a row's normal score: three cross-fitted learners, stacked."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.forest import RotationForest
from quantrecal.corrections.blend.gaussian_process import GaussianProcess
from quantrecal.corrections.blend.location import Centres, Location, ResponseTrees, Winsoriser
from quantrecal.corrections.blend.trees import Trees
from quantrecal.recalibration.auto.boosting import boost
from quantrecal.recalibration.auto.gaussian_process import learn_processes
from quantrecal.recalibration.auto.rotation_forest import learn_forests
from quantrecal.recalibration.auto.stacking import Stack, stack
from quantrecal.recalibration.outliers import learn_winsoriser, winsorised
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds

#: The bend of Huber's loss for the trees on y, in its sds.
_BEND = 0.3
_LEAVES, _MOST_TREES, _LEARNING_RATE = 16, 260, 0.15
#: Beyond this many rows the trees get more leaves, up to four times as many.
_ROWS_FOR_LARGER_TREES = 20_000


class LearnedLocation(NamedTuple):
    #: For new rows.
    whole: Location
    by_fold: list[Location]
    #: Those of the validation rows, out of fold.
    centres: Centres


def learn_location(
    table: Array, points: Array, rows: ScoredSample, folds: Folds, n_jobs: int | None
) -> LearnedLocation:
    scores, y = rows.expected
    score, weights = learn_winsoriser(scores), rows.weights
    target = score.apply(scores)

    def fit_processes(fold: int) -> tuple[GaussianProcess, GaussianProcess, Array, Array]:
        pair = learn_processes(points, target, weights, folds.training(fold), folds.seed + fold)
        residuals = [winsorised(target - each.predict(points)) for each in pair]
        # Single precision hides the rounding that a change of units brings.
        before, after = score.unit * np.array(residuals, np.float32).astype(float)
        return *pair, before, after

    # A fold's forest learns from its own process. The others have seen the validation rows.
    processes, whole_processes, before, after = zip(*folds.map(fit_processes, n_jobs), strict=True)
    forests = learn_forests(points, np.array(before), np.array(after), weights, folds, n_jobs)
    boosted = _response_trees(table, y, rows, score, folds, n_jobs)

    def estimates(fold: int, own: Array) -> Array:
        smooth = score.undo(processes[fold].predict(points[own]))
        detail = forests.by_fold[fold].predict(points[own])[0]
        return np.array([smooth, detail, boosted[fold].predict(table[own], rows.dist[own])])

    found = folds.predict(estimates, n_jobs)
    weighed = stack(found, scores[folds.validated], weights[folds.validated])
    by_fold = [
        _combine(weighed, score, (process,), forest, trees)
        for process, forest, trees in zip(processes, forests.by_fold, boosted, strict=True)
    ]
    averaged = replace(boosted[0], trees=Trees.average([each.trees for each in boosted]))
    whole = _combine(weighed, score, whole_processes, forests.whole, averaged)

    def centres(fold: int, own: Array) -> Array:
        return np.vstack(by_fold[fold].predict(table[own], points[own], rows.dist[own]))

    left_out = folds.predict(centres, n_jobs)
    return LearnedLocation(whole, by_fold, Centres(left_out[0], left_out[1:]))


def _combine(
    weighed: Stack,
    score: Winsoriser,
    processes: tuple[GaussianProcess, ...],
    forest: RotationForest,
    trees: ResponseTrees,
) -> Location:
    process_weight, forest_weight, response_weight = weighed.slopes.tolist()
    return Location(
        weighed.intercept,
        processes if process_weight else (),
        score,
        process_weight,
        forest if forest_weight else None,
        forest_weight,
        trees if response_weight else None,
        response_weight,
    )


def _response_trees(
    table: Array, y: Array, rows: ScoredSample, score: Winsoriser, folds: Folds, n_jobs: int | None
) -> list[ResponseTrees]:
    response = learn_winsoriser(y)
    growth = np.clip(np.sqrt(len(rows) / _ROWS_FOR_LARGER_TREES), 1, 4)
    grown = boost(
        table,
        response.apply(y),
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
