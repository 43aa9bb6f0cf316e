"""Cross-fit the location and the scale, from which the candidates follow."""

from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.candidates import Candidate, Estimates, LocationScale, candidates
from quantrecal.corrections.blend.forest import coded
from quantrecal.corrections.blend.inputs import BaseSummary, summary_rule
from quantrecal.corrections.blend.location import Location
from quantrecal.corrections.blend.scale import with_centres
from quantrecal.recalibration.auto import location, scale
from quantrecal.recalibration.auto.inputs import learn_inputs
from quantrecal.recalibration.auto.reliance import Feature, measure_reliance
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.order import canonical_order
from quantrecal.sample.splits import Folds

#: Enough quantiles to turn an estimate into its rank.
RANK_GRID = np.linspace(0, 1, 33)
#: In median absolute residuals: where squares are capped, so that no outlier sets the shrinkage.
_CAP = 4
#: The most of the residuals' variance that averaging the folds is credited with removing.
_MOST_REMOVED = 0.5
#: That share is shrunk towards 0 as if this many more probes had shown no gain.
_PRIOR_PROBES = 3


class CrossFit(NamedTuple):
    model: LocationScale
    #: The rows that can judge it, and their candidates out of fold, and what those came from.
    rows: ScoredSample
    candidates: dict[str, Candidate]
    forest_inputs: Array
    base: BaseSummary
    table: Array
    folds: Folds
    features: list[Feature]


def cross_fit(rows: ScoredSample, rng: np.random.Generator, n_jobs: int | None) -> CrossFit | None:
    """None where the rows differ in nothing but y."""
    rule = summary_rule(rows.dist)
    base = BaseSummary.by(rule, rows.dist)
    inputs = learn_inputs(rows.features, base, rule)
    table = inputs.table(rows.features, base)
    if table.shape[1] == 0:
        return None
    # In order of their inputs, the rows keep their folds whatever happens to one y.
    order = canonical_order(*np.nan_to_num(table.T, nan=np.inf), rows.scores, rows.weights)
    rows, table, base = rows[order], table[order], base.take(order)
    points, folds = inputs.points(table), Folds.for_learners(rows, rng)
    whole, locations, left_out = location.learn_location(table, points, rows, folds, n_jobs)
    centres, disagreement = left_out

    if not (judged := folds.judged).all():
        rows, table, points, base = rows[judged], table[judged], points[judged], base.take(judged)
        folds = Folds.draw(rows, rng)
    corrected, residuals = inputs.corrected_centre(base, centres), rows.scores - centres
    scale_inputs = with_centres(table, centres, corrected)
    scales, sizes = scale.learn_scale(scale_inputs, disagreement, residuals, rows, folds, n_jobs)

    shrink = 1.0
    if len(locations) > 1 and folds.probes.any():
        removed = _removed_by_averaging(locations, table, points, rows, folds, centres)
        shrink = _shrinkage(removed / sizes[folds.probes], residuals / sizes)
    estimates = Estimates(centres, corrected, sizes)
    quantiles = np.quantile(estimates.coordinates(), RANK_GRID, axis=1, method="nearest").T
    model = LocationScale(inputs, whole, scale.average(scales), quantiles, shrink)
    # A single fold's location saw none of the judged rows, so it serves every fold of the scale.
    pairs = zip(cycle(locations), scales, strict=False)
    models = [replace(model, location=first, scale=second) for first, second in pairs]
    features = measure_reliance(models, rows, base, table, folds, n_jobs)
    found = candidates(estimates, shrink=1.0)
    forest_inputs = coded(points, model.places(estimates))
    return CrossFit(model, rows, found, forest_inputs, base, table, folds, features)


def _removed_by_averaging(
    models: list[Location],
    table: Array,
    points: Array,
    rows: ScoredSample,
    folds: Folds,
    centres: Array,
) -> Array:
    """For each probe row, the size of the error that averaging the folds' models removes.

    Two models' squared gap is twice a model's variance, of which the mean of K keeps 1/K.
    """
    second = centres.copy()
    for fold, model in enumerate(models):
        if (probes := folds.probed_by(fold)).any():
            second[probes] = model.predict(
                table[probes], points[probes], rows.dist[probes]
            ).location
    return abs(centres - second)[folds.probes] * np.sqrt((1 - 1 / len(models)) / 2)


def _shrinkage(removed: Array, residuals: Array) -> float:
    """The factor by which `residuals` shrink on losing an independent part of size `removed`."""
    cap = _CAP * np.median(abs(residuals))
    variance = np.mean(residuals.clip(-cap, cap) ** 2) + 1e-300
    share = np.mean(removed.clip(max=cap) ** 2) / variance
    trust = len(removed) / (len(removed) + _PRIOR_PROBES)
    return float(np.sqrt(1 - trust * min(share, _MOST_REMOVED)))
