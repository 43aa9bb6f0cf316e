"""Scores for outcomes at atoms, drawn under the recalibrated forecast and not under the base.

An outcome at an atom says only that its score lies in a range. Drawing uniformly in that range
takes the base's word for where, and so pulls the correction back towards a wrong base: a claim
rate five times too high would stay 1.6 times too high. Fitting and drawing in turn removes the
pull. It is the EM algorithm for interval-censored data.
"""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.numerics.normal_scores import score_between
from quantrecal.neighbors.rule import knot_levels
from quantrecal.scores.ranges import even_shares

#: Each round follows the sample more closely, so a small one gets few and leans on the base.
_MOST_ROUNDS, _ROWS_A_ROUND = 10, 25


def redraw_scores(lower: Array, upper: Array, draws: Array, weights: Array, size: float) -> Array:
    """A score in each range, `draws` of the way through its recalibrated probability.

    The rows come sorted by `upper`, and `size` is their effective number.
    """
    from quantrecal.neighbors.engine import pooled_knots

    levels, rounds = knot_levels(size), min(_MOST_ROUNDS, int(size / _ROWS_A_ROUND))
    # Evenly spread shares add no noise of their own, which the rounds would compound.
    even = even_shares(len(upper))
    first, *later = [even] * rounds + [draws]
    scores = score_between(lower, upper, first)
    for shares in later:
        order = scores.argsort()
        # A cdf that rounds to 0 or 1 gives an infinite score, which the caller deals with.
        order = order[np.isfinite(scores[order])]
        knots = pooled_knots(scores[order], weights[order], levels)
        fitted = Warped(Normal(mean=0, sd=1), levels, knots)
        between = score_between(fitted.to_scores(lower), fitted.to_scores(upper), shares)
        scores = fitted.from_scores(between).clip(lower, upper)
    return scores
