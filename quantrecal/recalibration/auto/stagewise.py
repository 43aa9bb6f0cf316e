"""Average the candidates, keeping each only as far as it gains out of fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import Part
from quantrecal.corrections.fitted import Step
from quantrecal.recalibration.auto.residuals import Proposal
from quantrecal.recalibration.censoring import observed_loss
from quantrecal.recalibration.neighbor_count import pinball_loss
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import standard_error

_SHARES = np.linspace(0, 1, 11)


class Averaged(NamedTuple):
    #: Those with a share.
    parts: tuple[Part, ...]
    steps: tuple[Step, ...]
    #: Each row's knots out of fold.
    knots: Array


def forward_stagewise(
    proposals: dict[str, Proposal], rows: ScoredSample, levels: Array
) -> Averaged:
    """Start from the base, and move towards each candidate in turn."""
    knots = levels[:, None]
    base_loss = np.average(_loss(rows, levels, knots), weights=rows.weights)
    steps: list[Step] = []
    for name, proposal in proposals.items():
        share, gain = _best_share(rows, levels, knots, proposal.knots)
        knots = knots + share * (proposal.knots - knots)
        steps = [replace(step, share=step.share * (1 - share)) for step in steps]
        steps.append(Step(name, share, gain / base_loss, proposal.neighbours if share else None))
    kept = [step for step in steps if step.share]
    parts = tuple(Part(step.name, step.share, proposals[step.name].residuals) for step in kept)
    return Averaged(parts, tuple(steps), knots)


def _loss(rows: ScoredSample, levels: Array, knots: Array) -> Array:
    if rows.outcome.is_exact:
        return pinball_loss(rows.scores, levels, knots)
    return observed_loss(rows, levels, knots)


def _best_share(
    rows: ScoredSample, levels: Array, current: Array, proposed: Array
) -> tuple[float, float]:
    """How much of `proposed` to mix in and its gain, if that exceeds its standard error."""
    mixes = (current + share * (proposed - current) for share in _SHARES)
    losses = np.array([_loss(rows, levels, knots) for knots in mixes])
    best = (losses @ rows.weights).argmin()
    gains = losses[0] - losses[best]
    gain = np.average(gains, weights=rows.weights)
    if gain > standard_error(gains, rows.weights, rows.clusters):
        return float(_SHARES[best]), float(gain)
    return 0.0, 0.0
