"""Average the candidates, keeping each only as far as it gains out of fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import Part, finished, increasing
from quantrecal.corrections.blend.candidates import Candidate
from quantrecal.corrections.fitted import Step
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.recalibration.auto.residuals import Proposal, propose
from quantrecal.recalibration.neighbor_count import pinball_loss
from quantrecal.recalibration.pooling import learn_global_map, predictive_quantiles
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import standard_error

_SHARES = np.linspace(0, 1, 11)
#: Few rows hardly show a fault in the tails, so the global correction alone gets this much more
#: than the share that is best out of fold. That keeps the coverage of a base that is too narrow.
_SPARE_SHARE = 0.3
#: The share of the loss that the last global correction may cost, for the sake of coverage.
_FINISH_COST = 0.001
#: Relative to a score, and beyond the gaps that `increasing` puts between tied knots.
_TIE = 1e-11


class Averaged(NamedTuple):
    #: Those with a share.
    parts: tuple[Part, ...]
    steps: tuple[Step, ...]
    #: Each row's knots out of fold.
    knots: Array


class Finish(NamedTuple):
    #: The global correction's knots, and each row's after it.
    correction: Array
    knots: Array
    #: Each row's score under the knots that it was given.
    left_over: Array


def forward_stagewise(
    proposals: dict[str, Proposal], rows: ScoredSample, levels: Array
) -> Averaged:
    """Start from the base, and move towards each candidate in turn."""
    knots = levels[:, None]
    base_loss = np.average(pinball_loss(rows.scores, levels, knots), weights=rows.weights)
    steps: list[Step] = []
    for name, proposal in proposals.items():
        share, gain = _best_share(rows, levels, knots, proposal.knots)
        knots = knots + share * (proposal.knots - knots)
        steps = [replace(step, share=step.share * (1 - share)) for step in steps]
        steps.append(Step(name, share, gain / base_loss, proposal.neighbours if share else None))
    kept = [step for step in steps if step.share]
    parts = tuple(Part(step.name, step.share, proposals[step.name].residuals) for step in kept)
    return Averaged(parts, tuple(steps), knots)


def learn_shrunk_global(rows: ScoredSample) -> GlobalMap:
    """The global correction, shrunk towards the base as far as it may be mere noise."""
    whole = learn_global_map(rows)
    levels, base = whole.levels, whole.levels[:, None]
    losses = _losses_by_share(rows, levels, base, propose(Candidate(), rows, levels).knots)
    kept_of_base = max(1 - _SHARES[(losses @ rows.weights).argmin()] - _SPARE_SHARE, 0)
    return GlobalMap(levels, whole.knots + kept_of_base * (base - whole.knots))


def learn_finish(given: Array, rows: ScoredSample, levels: Array) -> Finish:
    """The global correction that sets the coverage of the `given` knots, which are out of fold.

    It stretches every row's forecast alike. A few rows far outside narrow forecasts, as an odd
    group's are, would then make the wide ones absurd, so it goes only as far as the loss allows.
    """
    given, unchanged = increasing(given), levels[:, None]
    left_over = _randomised_scores(Warped(rows.dist, levels, given), rows.scores)
    whole = predictive_quantiles(left_over, rows, levels)
    tried: list[tuple[float, Array, Array]] = []
    for share in _SHARES[::-1]:
        finish = whole + (1 - share) * (unchanged - whole)
        knots = finished(rows.dist, levels, given, finish)
        loss = float(pinball_loss(rows.scores, levels, knots) @ rows.weights)
        tried.append((loss, finish, knots))
        # The loss is about convex in the share, so once it rises its least value is past.
        if len(tried) > 1 and loss > tried[-2][0]:
            break
    allowed = (1 + _FINISH_COST) * min(loss for loss, _, _ in tried)
    return next(
        Finish(finish, knots, left_over) for loss, finish, knots in tried if loss <= allowed
    )


def _randomised_scores(forecast: Warped, scores: Array) -> Array:
    """Neighbours that share one y give tied knots. An outcome there has no single rank."""
    margin = _TIE * (1 + abs(scores))
    below, above = (forecast.warp(scores + side * margin)[0] for side in (-1, 1))
    return score_between(below, above, np.random.default_rng(0).random(len(scores)))


def _best_share(
    rows: ScoredSample, levels: Array, current: Array, proposed: Array
) -> tuple[float, float]:
    """How much of `proposed` to mix in and its gain, if that exceeds its standard error."""
    losses = _losses_by_share(rows, levels, current, proposed)
    best = (losses @ rows.weights).argmin()
    gains = losses[0] - losses[best]
    gain = np.average(gains, weights=rows.weights)
    if gain > standard_error(gains, rows.weights, rows.clusters):
        return float(_SHARES[best]), float(gain)
    return 0.0, 0.0


def _losses_by_share(rows: ScoredSample, levels: Array, current: Array, proposed: Array) -> Array:
    mixes = (current + share * (proposed - current) for share in _SHARES)
    return np.array([pinball_loss(rows.scores, levels, knots) for knots in mixes])
