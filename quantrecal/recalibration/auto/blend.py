"""Learn the default method's correction, or a simpler one where nothing more gains."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import Part
from quantrecal.corrections.blend.blend import Blend
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.blend.neighbourhoods import Neighbourhoods
from quantrecal.corrections.fitted import Step
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.recalibration.auto.candidates import cross_fit
from quantrecal.recalibration.auto.fallback import learn_fallback
from quantrecal.recalibration.auto.location import learn_winsoriser
from quantrecal.recalibration.auto.neighbourhoods import learn_neighbourhoods
from quantrecal.recalibration.auto.residuals import Proposal, propose
from quantrecal.recalibration.auto.stagewise import (
    forward_stagewise,
    learn_finish,
    learn_shrunk_global,
)
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.recalibration.resolution import resolving_levels
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size
from quantrecal.sample.splits import FEWEST_CLUSTERS, Seed

#: With fewer effective rows, nothing but the global correction can be learned.
_FEWEST_TO_LEARN = 30
#: With fewer effective rows, a base that looks right may well be wrong, and is corrected.
_FEWEST_TO_TRUST = 100
#: A neighbourhood holds only some rows, and more knots would make its density jagged. So beyond
#: this many rows, the knots are those for a fifth of them.
_ROWS_FOR_ALL_KNOTS = 1500


class LearnedBlend(NamedTuple):
    correction: Blend | GlobalMap
    steps: tuple[Step, ...]
    #: The rows that judged it, with the scores that its learners leave them out of fold.
    residuals: ScoredSample


def learn_blend(rows: ScoredSample, seed: Seed, n_jobs: int | None) -> LearnedBlend:
    # Single precision hides the rounding that rescaling the weights brings.
    rows = replace(rows, weights=rows.weights.clip(1e-30).astype(np.float32).astype(float))
    size = effective_size(rows.weights)
    few_clusters = rows.clusters is not None and rows.clusters.max() + 1 < FEWEST_CLUSTERS
    can_learn = size >= _FEWEST_TO_LEARN and not few_clusters
    fit = cross_fit(rows, np.random.default_rng(seed), n_jobs) if can_learn else None
    if fit is None:
        return LearnedBlend(learn_shrunk_global(rows), (), rows)

    judges = replace(fit.rows, scores=_without_wild(fit.rows.scores))
    fit = fit._replace(rows=judges)
    levels = _levels(judges, fit.candidates["scale"], size)
    proposals = {
        name: propose(candidate, judges, levels) for name, candidate in fit.candidates.items()
    }
    local = learn_neighbourhoods(fit, np.asarray(proposals["scale"].residuals), levels, n_jobs)
    proposals |= {
        name: Proposal(None, knots, local.neighbours) for name, knots in local.knots.items()
    }
    found = forward_stagewise(proposals, judges, levels)
    if all(part.candidate == "global" for part in found.parts):
        is_trusted = not found.parts and rows.effective_size >= _FEWEST_TO_TRUST
        unchanged = GlobalMap(levels, knots=levels[:, None])
        correction = unchanged if is_trusted else learn_shrunk_global(rows)
        return LearnedBlend(correction, found.steps, rows)

    finish, knots, left_over = learn_finish(found.knots, judges, levels)
    fallback = learn_fallback(fit, levels, knots, n_jobs)
    neighbourhoods = _as_far_as_used(local.model, found.parts)
    blend = Blend(levels, fit.model, found.parts, finish, neighbourhoods, fallback)
    return LearnedBlend(blend, found.steps, replace(judges, scores=left_over))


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


def _without_wild(scores: Array) -> Array:
    """A wild row's loss would drown the others' in rounding, and only its side counts."""
    bulk = learn_winsoriser(scores)
    margin = 10 * (bulk.high - bulk.low)
    return scores.clip(bulk.low - margin, bulk.high + margin)
