"""Whether the outcomes add up to what was forecast, on the response's own scale.

A mean can be far off while nearly every normal score is right, as where most rows are 0. Yet a
heavy-tailed total is too noisy to be its own test. So the total says how large the fault is, and
three functions of the scores, whose laws are known for a right forecast, say if it is significant.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, log_ndtr, ndtri, ndtri_exp

from quantrecal.checks import Array
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import (
    CLIP,
    CLIPPED_VARIANCE,
    FEWEST_ROWS,
    LEAST_BIAS,
    MARGIN,
    calibration_rows,
)
from quantrecal.distributions.base import Distribution
from quantrecal.sample.order import canonical_order
from quantrecal.sample.precision import effective_size, standard_error

#: The least ratio of the outcomes' total to the forecast's that counts, either way.
LEAST_TOTAL = 1.1
#: How many statistics share the test's error rate.
TOTAL_TESTS = 3

#: A noisy total that is off by this factor is reported, though it may be chance.
_FAR_OFF = 1.25
#: A strength beyond this would be significant at 5% if nothing but the total were tested.
_SUSPECT = float(-ndtri(0.05 / TOTAL_TESTS / 2))
#: A total is noisy if its standard error is more than this share of it.
_NOISY = 0.05
#: A score is extreme if only this many of the rows are due to lie beyond it.
_EXTREME_ROWS = 0.5
#: y is an amount, whose totals have a meaningful ratio, if its total is this share of Σ|y|.
_ONE_SIGN = 0.8
#: Outcomes are capped where this many rows are due to lie beyond, or a tenth of a small sample.
#: Fewer leave the total too skewed to test, and more leave out too much of it.
_ROWS_BEYOND, _MOST_BEYOND = 15, 0.1
#: A quantile function or a mean may be costly, so each is computed for no more rows than these.
_QUANTILE_ROWS, _MEAN_ROWS = 8, 1000
#: The scores at which the quantile function is computed, from the lower cap to the upper one.
_GRID = 65
#: No row's size is less than this share of the mean size.
_LEAST_SIZE = 0.1


class Total(NamedTuple):
    """A total that is far off, as weighted means over the rows."""

    observed: float
    predicted: float
    is_amount: bool
    significant: bool
    #: Whether it would be significant as the only test, which leaves the verdict open.
    suspect: bool


def wrong_total(evidence: Evidence, critical: float) -> Total | None:
    """The total, if it is far off. It is significant if a statistic passes `critical` that way."""
    rows = evidence.rows
    kept = np.flatnonzero(rows.weights)
    y, shares = rows.y[kept], rows.weights[kept] / rows.weights.sum()
    centre, observed = rows.centre[kept], float(shares @ y)
    is_amount = abs(observed) >= _ONE_SIGN * (shares @ abs(y))
    # An amount's error grows with its prediction, so large rows count for more in the total.
    sizes = np.ones(len(y))
    if is_amount and (typical := shares @ abs(centre)) > 0:
        sizes = (abs(centre) / typical).clip(min=_LEAST_SIZE)
    order = canonical_order(centre, y, shares)

    def sample(count: int) -> Array:
        """Rows spread over the predictions, with chances in proportion to weight × size."""
        running = (shares * sizes)[order].cumsum()
        return order[running.searchsorted((np.arange(count) + 0.5) / count * running[-1])]

    typical_rows = evidence.dist[kept[sample(_QUANTILE_ROWS)]]
    strengths = [_capped_total(evidence, typical_rows, shares * sizes)]
    strengths += [side * _extremes(evidence, side, shares) for side in (-1, 1)]
    # Without an atom at 0, this would be the test of bias over again.
    if is_amount and observed > 0 and evidence.dist.has_atoms:
        strengths.append(_positive_sizes(evidence, shares))
    is_noisy = is_amount and standard_error(y, shares) > _NOISY * abs(observed)
    if max(map(abs, strengths)) <= critical and not is_noisy:
        return None

    if len(kept) <= _MEAN_ROWS:
        predicted = float(shares @ evidence.dist[kept].mean())
    else:
        # Survey sampling's difference estimator, about the base's own predictions.
        some = sample(_MEAN_ROWS)
        excess = (evidence.dist[kept[some]].mean() - centre[some]) / sizes[some]
        predicted = float(shares @ centre + shares @ sizes * excess.mean())
    gap = observed - predicted
    if is_amount:
        least = (LEAST_TOTAL - 1) * min(abs(observed), abs(predicted))
    else:
        sd = np.sqrt(shares @ np.square(y - centre))
        least = sd * (LEAST_BIAS + MARGIN / np.sqrt(evidence.measure().effective_rows[0]))
    strength = float(max(np.sign(gap) * np.array(strengths)))
    significant = bool(abs(gap) > least and strength > critical)
    far_off = is_noisy and abs(gap) > (_FAR_OFF - 1) * min(abs(observed), abs(predicted))
    if not (significant or far_off):
        return None
    has_ratio = bool(is_amount and observed * predicted > 0)
    suspect = max(strength, _farthest(np.sign(gap) * evidence.scores[kept])) > _SUSPECT
    return Total(observed, predicted, has_ratio, significant, suspect)


def _farthest(scores: Array) -> float:
    """The strength of the largest of so many scores. One outcome may be half of a total."""
    return float(ndtri_exp(len(scores) * log_ndtr(scores.max())))


def _capped_total(evidence: Evidence, typical_rows: Distribution, weights: Array) -> float:
    """The signed strength of a total of the outcomes that typical rows have at these scores."""
    behind = _calibration_rows(evidence, weights)
    both = 1 / (1 / effective_size(weights) + 1 / behind)
    cap = -ndtri(min(_ROWS_BEYOND / both, _MOST_BEYOND))
    grid = np.linspace(-cap, cap, _GRID)
    quantiles = np.broadcast_to(typical_rows.from_scores(grid[:, None]), (_GRID, len(typical_rows)))
    if not (np.isfinite(quantiles).all() and (ranges := np.ptp(quantiles, axis=0)).any()):
        return 0.0
    outcomes = (quantiles[:, ranges > 0] / ranges[ranges > 0]).mean(axis=1)

    fine = np.linspace(-6, 6, 2401)
    chances = np.exp(-(fine**2) / 2) / np.exp(-(fine**2) / 2).sum()
    law = np.interp(fine, grid, outcomes)
    mean = chances @ law
    sd = np.sqrt(chances @ (law - mean) ** 2)
    skewness = chances @ ((law - mean) / sd) ** 3
    scores = evidence.scores[evidence.rows.weights > 0]
    values = (np.interp(scores, grid, outcomes) - mean) / sd
    return _strength(evidence, values, weights, skewness)


def _extremes(evidence: Evidence, side: int, weights: Array) -> float:
    """The strength of an excess of extreme scores on one side, which a capped total cannot see."""
    tested, behind = effective_size(weights), _calibration_rows(evidence, weights)
    due = _EXTREME_ROWS * (1 / tested + 1 / behind)
    is_extreme = side * evidence.scores[evidence.rows.weights > 0] > -ndtri(min(due, _MOST_BEYOND))
    if not is_extreme.any():
        return 0.0
    share = np.average(is_extreme, weights=weights)
    # One heavy row or one cluster is one event, however much of the weight it has.
    events = min(share * tested, effective_size(weights[is_extreme]))
    if evidence.dependence is not None:
        events /= evidence.dependence.design_effect(1.0 * is_extreme, weights)
    # The negative binomial tail: Poisson's, at a rate that the calibration rows leave uncertain.
    chance = betainc(events, behind * due, tested / (tested + behind))
    return float(-ndtri(np.clip(chance, 1e-300, 0.5)))


def _positive_sizes(evidence: Evidence, weights: Array) -> float:
    """The signed strength of the bias of the outcomes above 0, given that they are above 0."""
    kept = np.flatnonzero(evidence.rows.weights)
    positive = evidence.rows.y[kept] > 0
    positive_rows = kept[positive]
    at_zero = evidence.dist[positive_rows].to_scores(np.zeros(len(positive_rows)))
    with np.errstate(invalid="ignore"):
        log_beyond = log_ndtr(-evidence.scores[positive_rows]) - log_ndtr(-at_zero)
    # An outcome that the forecast rules out lies beyond all that it allows.
    log_beyond = np.nan_to_num(log_beyond, nan=-np.inf).clip(max=0)
    values = np.zeros(len(kept))
    values[positive] = -ndtri_exp(log_beyond).clip(-CLIP, CLIP) / np.sqrt(CLIPPED_VARIANCE)
    return _strength(evidence, values, weights * positive, skewness=0)


def _strength(evidence: Evidence, values: Array, weights: Array, skewness: float) -> float:
    """The normal score of the mean of `values`, which should have mean 0 and variance 1."""
    tested, behind = effective_size(weights), _calibration_rows(evidence, weights)
    if tested < FEWEST_ROWS:
        return 0.0
    if evidence.dependence is not None:
        tested /= evidence.dependence.design_effect(values, weights)
    both = 1 / (1 / tested + 1 / behind)
    score = np.average(values, weights=weights) * np.sqrt(both)
    # The noise of the calibration rows' quantiles is twice as skewed as that of a mean.
    lean = skewness / np.sqrt(both) * (1 + both / behind) / 6
    if abs(lean) < 1e-6:
        return float(score)
    # Wilson and Hilferty's cube root, which makes a skewed mean about normal.
    return float((np.cbrt(1 + 3 * lean * score) - 1) / lean + lean)


def _calibration_rows(evidence: Evidence, weights: Array) -> float:
    """The calibration rows behind a mean with these weights: as large a share as of the tested."""
    share = effective_size(weights) / effective_size(evidence.rows.weights)
    return float(calibration_rows(np.array(1.0), evidence.noise) * min(share, 1))
