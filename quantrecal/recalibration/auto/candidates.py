"""Cross-fit the location and the scale, from which the candidates follow."""

from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate, Estimates, LocationScale, candidates
from quantrecal.corrections.blend.forest import coded
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.scale import with_centres
from quantrecal.recalibration.auto import location, scale
from quantrecal.recalibration.auto.inputs import Described
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.splits import Folds

#: Enough quantiles to turn an estimate into its rank.
_RANK_GRID = np.linspace(0, 1, 33)


class CrossFit(NamedTuple):
    inputs: Inputs
    #: The model for new rows, and each fold's.
    model: LocationScale
    by_fold: list[LocationScale]
    #: The validation rows, their candidates out of fold, and what those came from.
    rows: ScoredSample
    candidates: dict[str, Candidate]
    forest_inputs: Array
    base: BaseSummary
    table: Array
    folds: Folds


def cross_fit(
    described: Described, folds: Folds, rng: np.random.Generator, n_jobs: int | None
) -> CrossFit:
    inputs, rows, base, table = described
    points = inputs.points(table)
    whole, locations, left_out = location.learn_location(table, points, rows, folds, n_jobs)
    centres, disagreement = left_out
    if not (kept := folds.validated).all():
        rows, table, points, base = rows[kept], table[kept], points[kept], base.take(kept)
        folds = Folds.draw(rows, rng)
    corrected, residuals = inputs.corrected_centre(base, centres), rows.scores - centres
    scale_inputs = with_centres(table, centres, corrected)
    scales, sizes = scale.learn_scale(scale_inputs, disagreement, residuals, rows, folds, n_jobs)

    estimates = Estimates(centres, corrected, sizes)
    quantiles = np.quantile(estimates.coordinates(), _RANK_GRID, axis=1, method="nearest").T
    model = LocationScale(whole, scale.average(scales), quantiles)
    # A single fold's location saw no validation row, so it serves every fold of the scale.
    pairs = zip(cycle(locations), scales, strict=False)
    by_fold = [replace(model, location=first, scale=second) for first, second in pairs]
    codes = coded(points, model.places(estimates))
    return CrossFit(inputs, model, by_fold, rows, candidates(estimates), codes, base, table, folds)
