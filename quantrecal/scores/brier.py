"""Brier's score of survival probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.foreign.convert import DistributionLike
from quantrecal.errors import InputError
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.pit import paired_outcome


def brier_score(
    y: ArrayLike | Outcome,
    dist: DistributionLike,
    times: ArrayLike,
    *,
    event: ArrayLike | None = None,
) -> Array:
    """(1{y > t} − P(Y > t))² for each row and each of the `times`, as (rows, times).

    A row that was censored by t counts as 0, and the others are weighted by the inverse of their
    probability of being uncensored (Graf et al., 1999), so a column's mean is the score at that
    time. That probability is Kaplan and Meier's from these rows, which assumes that censoring does
    not depend on the features. For other kinds of censoring and late entry, use `log_score`.

    >>> from quantrecal import Weibull
    >>> forecast = Weibull(shape=1, scale=4)
    >>> brier_score([1, 2, 5, 6], forecast, [3], event=[1, 0, 1, 0]).mean(axis=0).round(3)
    array([0.265])
    """
    outcome, dist = paired_outcome(y, dist, event)
    times, y, is_censored = checks.finite("times", times), outcome.values, outcome.is_censored
    if outcome.entry is not None or not outcome.is_right_censored:
        raise InputError(
            "y must be exact or right-censored, with no late entry, for the Brier score's weights. "
            "log_score takes any outcome.",
            argument="y",
        )
    if is_censored.any() and is_censored[y == y.max()].any():
        rule = f"below {y.max():g}, where follow-up ends"
        checks.require("times", times, times < y.max(), rule)

    # An event comes before a censoring at the same time.
    steps, counts = np.unique(y[is_censored], return_counts=True)
    at_risk = len(y) - np.sort(y).searchsorted(steps, "right") + counts
    uncensored = np.append(1, np.cumprod(1 - counts / at_risk))
    at_event = uncensored[steps.searchsorted(y, "left")][:, None]
    at_time = uncensored[steps.searchsorted(times, "right")]

    has_survived = y[:, None] > times
    weights = np.where(has_survived, 1 / at_time, ~is_censored[:, None] / at_event)
    return weights * np.square(has_survived - dist.survival(times))
