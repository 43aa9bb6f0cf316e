"""A global correction that is kept only as far as the rows show a need for it."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from quantrecal.checks import Array
from quantrecal.corrections.blend.average import finished, increasing
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.recalibration.censoring import SCORED_LEVELS, observed_loss
from quantrecal.recalibration.neighbor_count import pinball_loss
from quantrecal.recalibration.outliers import winsorised
from quantrecal.recalibration.pooling import global_knots, predictive_quantiles
from quantrecal.recalibration.scoring import LAST_SCORE, ScoredSample

#: So few rows cannot show that a base is too narrow. Where the correction is the wider, its share
#: is therefore at least this over the number of rows.
_TOO_FEW_ROWS = 9
#: A smaller share is dropped.
_LEAST_SHARE = 0.1
#: The share of the loss that the last global correction may cost, for the sake of coverage.
_FINISH_COST = 0.001
#: Relative to a score, and beyond the gaps that `increasing` puts between tied knots.
_TIE = 1e-11


def shrunk_global(rows: ScoredSample, levels: Array) -> GlobalMap:
    """The global correction and the base, averaged by their posterior probabilities (by BIC)."""
    base, whole = levels[:, None], predictive_quantiles(rows.scores, rows, levels)
    evidence = _evidence(rows, levels) if rows.outcome.is_exact else _observed_evidence(rows)
    share = expit(evidence - np.log(rows.effective_size))
    # The least share is of the rows' own quantiles. With the allowance for few groups in it, it
    # would widen every right base.
    own = global_knots(rows.scores, rows.weights, levels)
    least_shares = (base * (own - base) > 0) * min(1, _TOO_FEW_ROWS / rows.effective_size)
    if max(share, least_shares.max()) < _LEAST_SHARE:
        return GlobalMap(levels, base)
    averaged, least = whole + (1 - share) * (base - whole), base + least_shares * (own - base)
    is_short = least_shares * base * (least - averaged) > 0
    return GlobalMap(levels, increasing(np.where(is_short, least, averaged)))


@np.errstate(divide="ignore")
def _evidence(rows: ScoredSample, levels: Array) -> float:
    """The log likelihood ratio against standard normal scores, by the stronger of two rivals.

    One is a normal with its own mean and variance. The other has its own quantiles, and the
    asymmetric Laplace likelihood, whose negative log is the pinball loss.
    """
    scores, weights = winsorised(rows.scores), rows.weights
    mean = np.average(scores, weights=weights)
    variance = np.average(np.square(scores - mean), weights=weights)
    normal = (mean**2 + variance - 1 - np.log(variance)) / 2
    rivals = levels[:, None], global_knots(rows.scores, weights, levels)
    before, after = (pinball_loss(scores, levels, knots) @ weights for knots in rivals)
    return rows.effective_size * max(normal, np.log(before / after))


def _observed_evidence(rows: ScoredSample) -> float:
    """`_evidence` by the censored likelihood, since drawn scores would overstate it."""

    def gain(knots: Array) -> float:
        return np.average(base - observed_loss(rows, levels, knots), weights=rows.weights)

    levels = SCORED_LEVELS
    base = observed_loss(rows, levels, levels[:, None])
    own = global_knots(rows.scores, rows.weights, levels)
    limits = [(None, None), (-LAST_SCORE, LAST_SCORE)]
    normal = minimize(
        lambda at: -gain(at[0] + np.exp(at[1]) * levels[:, None]), [0, 0], bounds=limits
    )
    # BIC's price for the parameters that the quantiles have beyond a normal's two.
    price = (len(levels) - 2) * np.log(rows.effective_size) / 2
    return max(-normal.fun * rows.effective_size, gain(own) * rows.effective_size - price)


def learn_finish(rows: ScoredSample, knots: Array, levels: Array) -> Array | None:
    """The knots of a last global correction, if the out-of-fold `knots` need one to cover.

    It stretches every row's forecast alike. A few rows far outside narrow forecasts would then make
    the wide ones absurd, so it must not raise the loss.
    """
    if not rows.outcome.is_exact:
        return None
    knots = increasing(knots)
    # Neighbours that share one y give tied knots, and an outcome there has no single rank.
    forecast, margin = Warped(rows.dist, levels, knots), _TIE * (1 + abs(rows.scores))
    below, above = (forecast.warp(rows.scores + side * margin)[0] for side in (-1, 1))
    scores = score_between(below, above, np.random.default_rng(0).random(len(rows)))
    finish = shrunk_global(replace(rows, scores=scores), levels)
    if finish.keeps_base:
        return None
    rivals = knots, finished(rows.dist, levels, knots, finish.knots)
    before, after = (pinball_loss(rows.scores, levels, each) @ rows.weights for each in rivals)
    return finish.knots if after <= (1 + _FINISH_COST) * before else None
