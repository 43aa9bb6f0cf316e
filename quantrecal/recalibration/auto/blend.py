"""Blend the candidates, keeping each only as far as it gains out of fold."""

from dataclasses import replace

import numpy as np

from quantrecal.blocks import one_blas_thread
from quantrecal.checks import Array
from quantrecal.corrections.blend.blend import Blend, Part, increasing
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.fitted import Step
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.neighbors import Neighbors
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.auto.candidates import cross_fit
from quantrecal.recalibration.auto.location import learn_winsoriser
from quantrecal.recalibration.auto.residuals import learn_residuals
from quantrecal.recalibration.base import Learned
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.recalibration.neighbor_count import pinball_loss
from quantrecal.recalibration.pooling import learn_global_map, predictive_quantiles
from quantrecal.recalibration.resolution import resolving_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size, standard_error
from quantrecal.sample.splits import Seed

#: With fewer effective rows, nothing but the global correction can be learned.
_FEWEST_TO_LEARN = 30
#: Nor with fewer groups or times, which leave the folds too little to judge by.
_FEWEST_CLUSTERS = 8
#: With fewer effective rows, a base that looks right may well be wrong, and is corrected.
_FEWEST_TO_TRUST = 100
#: A neighbourhood holds only some rows, and more knots would make its density jagged. So beyond
#: this many rows, the knots are those for a fifth of them.
_ROWS_FOR_ALL_KNOTS = 1500
_SHARES = np.linspace(0, 1, 11)


def learn_blend(rows: ScoredSample, seed: Seed, n_jobs: int | None) -> Learned:
    # Single precision hides the rounding that rescaling the weights brings.
    rows = replace(rows, weights=rows.weights.clip(1e-30).astype(np.float32).astype(float))
    size, global_map = effective_size(rows.weights), learn_global_map(rows)
    few_clusters = rows.clusters is not None and rows.clusters.max() + 1 < _FEWEST_CLUSTERS
    if size < _FEWEST_TO_LEARN or few_clusters:
        return Learned(global_map)
    with one_blas_thread():
        fit = cross_fit(rows, np.random.default_rng(seed), n_jobs)
        if fit is None:
            return Learned(global_map)
        rows = replace(fit.rows, scores=_without_wild(fit.rows.scores))
        levels = _levels(rows, fit.candidates["scale"], size)
        parts, steps, knots = _mix(fit.candidates, rows, levels, n_jobs)

    if any(part.candidate != "global" for part in parts):
        left_over = Warped(rows.dist, levels, increasing(knots)).warp(rows.scores)[0]
        finish = predictive_quantiles(left_over, rows, levels)
        return Learned(Blend(levels, fit.model, parts, finish), steps)
    if parts or rows.effective_size < _FEWEST_TO_TRUST:
        return Learned(global_map, steps)
    return Learned(GlobalMap(levels, knots=levels[:, None]), steps)


def _levels(rows: ScoredSample, candidate: Candidate, size: float) -> Array:
    """Where the knots lie, by the shape of the `candidate`'s residuals."""
    residuals = (rows.scores - candidate.location) / candidate.scale
    rows_each = max(effective_size(rows.weights) / 5, min(size, _ROWS_FOR_ALL_KNOTS))
    return resolving_levels(Ecdf.of(residuals, rows.weights, rows.effective_size), rows_each)


def _without_wild(scores: Array) -> Array:
    """A wild row's loss would drown the others' in rounding, and only its side counts."""
    bulk = learn_winsoriser(scores)
    margin = 10 * (bulk.high - bulk.low)
    return scores.clip(bulk.low - margin, bulk.high + margin)


def _mix(
    candidates: dict[str, Candidate], rows: ScoredSample, levels: Array, n_jobs: int | None
) -> tuple[tuple[Part, ...], tuple[Step, ...], Array]:
    """Forward stagewise from the base: the parts with a share, every step, and the rows' knots."""
    knots = levels[:, None]
    base_loss = np.average(pinball_loss(rows.scores, levels, knots), weights=rows.weights)
    parts: list[Part] = []
    gains = []
    for name, candidate in candidates.items():
        residuals, proposed = learn_residuals(candidate, rows.scores, rows, levels, n_jobs)
        share, gain = _best_share(rows, levels, knots, proposed)
        knots = knots + share * (proposed - knots)
        parts = [replace(part, share=part.share * (1 - share)) for part in parts]
        parts.append(Part(name, share, residuals))
        gains.append(gain / base_loss)
    steps = tuple(map(_step, parts, gains))
    return tuple(part for part in parts if part.share), steps, knots


def _best_share(
    rows: ScoredSample, levels: Array, current: Array, proposed: Array
) -> tuple[float, float]:
    """How much of `proposed` to mix in and its gain, if that exceeds its standard error."""
    mixes = (current + share * (proposed - current) for share in _SHARES)
    losses = np.array([pinball_loss(rows.scores, levels, knots) for knots in mixes])
    best = (losses @ rows.weights).argmin()
    gains = losses[0] - losses[best]
    gain = np.average(gains, weights=rows.weights)
    if gain > standard_error(gains, rows.weights, rows.clusters):
        return float(_SHARES[best]), float(gain)
    return 0.0, 0.0


def _step(part: Part, gain: float) -> Step:
    if part.share and isinstance(part.residuals, Neighbors):
        return Step(part.candidate, part.share, gain, part.residuals.count)
    return Step(part.candidate, part.share, gain, neighbours=None)
