"""Learn the default method's correction, or a simpler one where nothing more gains."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.blend.average import Part, finished, increasing
from quantrecal.corrections.blend.blend import Blend
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.corrections.blend.rescaled import Rescaled, flattened, rescaled
from quantrecal.corrections.fitted import Step
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.auto.candidates import cross_fit
from quantrecal.recalibration.auto.fallback import learn_fallback
from quantrecal.recalibration.auto.inputs import Described, describe
from quantrecal.recalibration.auto.label_effects import learn_label_effects
from quantrecal.recalibration.auto.mean_factor import learn_factor
from quantrecal.recalibration.auto.neighbourhoods import learn_neighbourhoods
from quantrecal.recalibration.auto.residuals import Proposal, propose
from quantrecal.recalibration.auto.shrinkage import learn_finish, shrunk_global
from quantrecal.recalibration.auto.sizes import learn_sizes
from quantrecal.recalibration.auto.stagewise import forward_stagewise
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.recalibration.mean import LearnedFactor
from quantrecal.recalibration.outliers import winsorised
from quantrecal.recalibration.pooling import predictive_quantiles
from quantrecal.recalibration.refinement import refine
from quantrecal.recalibration.resolution import resolving_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size
from quantrecal.sample.splits import FEWEST_CLUSTERS, Folds, Seed

#: With fewer effective rows, nothing but the global correction can be learned.
_FEWEST_TO_LEARN = 30
#: A neighbourhood holds only some rows, and more knots would make its density jagged. So beyond
#: this many rows, the knots are those for a fifth of them.
_ROWS_FOR_ALL_KNOTS = 1500


class LearnedBlend(NamedTuple):
    correction: Correction
    steps: tuple[Step, ...]
    #: The validation rows, with the scores that their out-of-fold forecasts give them.
    residuals: ScoredSample
    forecast: Warped


class _Validated(NamedTuple):
    """A correction, and the forecast that it gives the validation `rows` out of fold."""

    correction: Correction
    steps: tuple[Step, ...]
    rows: ScoredSample
    forecast: Warped
    factor: LearnedFactor | None = None


def learn_blend(rows: ScoredSample, seed: Seed, n_jobs: int | None) -> LearnedBlend:
    # Single precision hides the rounding that rescaling the weights brings.
    rows = replace(rows, weights=rows.weights.clip(1e-30).astype(np.float32).astype(float))
    few_clusters = rows.clusters is not None and rows.clusters.max() + 1 < FEWEST_CLUSTERS
    can_learn = effective_size(rows.weights) >= _FEWEST_TO_LEARN and not few_clusters
    described = describe(rows) if can_learn else None
    if described is None:
        pooled = _learn_global(rows)
        found = _Validated(pooled, (), rows, Warped(rows.dist, pooled.levels, pooled.knots))
    else:
        found = _learn_at_any_size(described, np.random.default_rng(seed), n_jobs)
    correction = refine(
        found.correction, rows, found.rows, found.forecast, found.factor, is_shrunk=True
    )
    residuals = replace(found.rows, scores=found.forecast.warp(found.rows.scores)[0])
    return LearnedBlend(correction, found.steps, residuals, found.forecast)


def _learn_at_any_size(
    described: Described, rng: np.random.Generator, n_jobs: int | None
) -> _Validated:
    """`_learn`, on scores that are first divided by their sizes if those span decades."""
    rows, folds = described.rows, Folds.for_learners(described.rows, rng)
    sizes = learn_sizes(described, folds, n_jobs)
    if sizes is None:
        return _learn(described, folds, rng, n_jobs)
    each = sizes.predict(rows.dist, rows.features)
    stretched = rescaled(rows.dist, each)
    scaled = replace(rows, dist=stretched, scores=stretched.warp(rows.scores)[0])
    if rows.described_by is not None:
        scaled = replace(scaled, described_by=rescaled(rows.described_by, each))
    inner = cast(Described, describe(scaled))
    found = _learn(inner, Folds.for_learners(inner.rows, rng), rng, n_jobs)
    # The validation rows return to the base's own scores.
    forecast = flattened(found.forecast)
    scores = cast(Warped, found.rows.dist).unwarp(found.rows.scores)
    validation = replace(found.rows, dist=forecast.base, scores=scores)
    return _Validated(Rescaled(found.correction, sizes), found.steps, validation, forecast)


def _learn(
    described: Described, folds: Folds, rng: np.random.Generator, n_jobs: int | None
) -> _Validated:
    fit = cross_fit(described, folds, rng, n_jobs)
    rows = fit.rows
    # An outlier's loss would drown the others' in rounding, and only its side counts.
    fit = fit._replace(rows=replace(rows, scores=winsorised(rows.scores)))
    levels = _levels(fit.rows, fit.candidates["scale"], effective_size(described.rows.weights))
    proposals = {name: propose(each, fit.rows, levels) for name, each in fit.candidates.items()}
    local = learn_neighbourhoods(fit, np.asarray(proposals["scale"].residuals), levels, n_jobs)
    for name, knots in local.knots.items():
        proposals[name] = Proposal(None, knots, local.neighbours)
    parts, steps, knots = forward_stagewise(proposals, fit.rows, levels)

    if is_global := all(part.candidate == "global" for part in parts):
        pooled = _learn_global(described.rows)
        levels, knots = pooled.levels, pooled.knots
        blend = Blend(levels, described.inputs, (Part("global", 1.0, knots),))
    else:
        if (finish := learn_finish(fit.rows, knots, levels)) is not None:
            knots = finished(rows.dist, levels, knots, finish)
        pooled_knots = predictive_quantiles(rows.scores, rows, levels)
        fallback = learn_fallback(fit, pooled_knots, levels, n_jobs)
        neighbourhoods = _as_far_as_used(local.model, parts)
        blend = Blend(levels, described.inputs, parts, fit.model, neighbourhoods, finish, fallback)

    effects, knots = learn_label_effects(fit.table, rows, knots, levels)
    if is_global and not effects:
        return _Validated(pooled, steps, rows, Warped(rows.dist, levels, pooled.knots))
    forecast = Warped(rows.dist, levels, increasing(knots))
    factor = None if is_global else learn_factor(fit, rows, n_jobs)
    return _Validated(replace(blend, effects=effects), steps, rows, forecast, factor)


def _learn_global(rows: ScoredSample) -> GlobalMap:
    return shrunk_global(rows, resolving_levels(rows.ecdf, rows.effective_size))


def _as_far_as_used(model: Neighbourhoods, parts: tuple[Part, ...]) -> Neighbourhoods | None:
    used = {
        part.candidate: model.values[part.candidate] for part in parts if part.residuals is None
    }
    return replace(model, values=used) if used else None


def _levels(rows: ScoredSample, candidate: Candidate, size: float) -> Array:
    """Where the knots lie, by the shape of the `candidate`'s residuals."""
    residuals = (rows.scores - candidate.location) / candidate.scale
    rows_each = max(effective_size(rows.weights) / 5, min(size, _ROWS_FOR_ALL_KNOTS))
    return resolving_levels(Ecdf.of(residuals, rows.weights, rows.effective_size), rows_each)
