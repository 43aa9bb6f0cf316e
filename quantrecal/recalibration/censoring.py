"""Learn from censored outcomes, by drawing their scores under the corrected forecast.

A censored outcome is a range of normal scores, as one at an atom is. The first draws come from the
Kaplan–Meier estimate of all the scores. A method that treats rows differently then refits on draws
from each row's own out-of-fold forecast, which is a stochastic EM algorithm. It assumes that
censoring and entry are independent of y, given the features.
"""

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.errors import InputError, setting
from quantrecal.recalibration.outliers import MOST_EVIDENCE
from quantrecal.recalibration.scoring import ScoredSample, fill_ranges
from quantrecal.sample.calibration import Sample
from quantrecal.sample.outcome import Outcome
from quantrecal.scores.ranges import ScoreMap, log_likelihood

#: How often a method refits on new draws. Each round costs as much as a fit on exact outcomes.
REFITS = 3
#: A forecast is scored through its quantiles at these levels. More would make its density jagged.
SCORED_LEVELS = np.linspace(-1.8, 1.8, 5)


def check_censoring(sample: Sample, guarantee: bool, smooth: bool) -> None:
    """Refuse censored outcomes from which a method cannot learn."""
    if sample.outcome.is_exact:
        return
    if guarantee:
        reason = " needs every outcome's rank, which censoring and late entry hide."
        raise InputError(setting("guarantee", True), reason, argument="guarantee")
    if not smooth:
        reason = " gives samples of exact outcomes, so it cannot take censored ones or late entry."
        raise InputError(setting("smooth", False), reason, argument="smooth")
    if sample.time is not None:
        raise InputError(
            "time makes a stream, and a stream cannot take censored outcomes or late entry. A "
            "time to an event goes in y.",
            argument="time",
        )
    used = sample.outcome[sample.weights > 0]
    if (used.upper == np.inf).all() or (used.lower == -np.inf).all():
        raise InputError(
            "y has no observed event: every row is censored on the same side, so nothing shows "
            "where outcomes lie. event is true where y was observed.",
            argument="event",
        )
    _refuse_split_subjects(sample)


def _refuse_split_subjects(sample: Sample) -> None:
    """A subject's covariates vary in time if one of its rows begins where another was cut off."""
    outcome, entry = sample.outcome, sample.outcome.entry
    if entry is None:
        return
    order = np.arange(len(entry)) if sample.groups is None else np.lexsort([entry, sample.groups])
    earlier, later = order[:-1], order[1:]
    is_late = entry[later] > entry.min()
    continues = (outcome.lower[earlier] == entry[later]) & outcome.is_censored[earlier]
    if 2 * (is_late & continues).sum() > is_late.sum() > 1:
        raise InputError(
            "Most late entries continue the rows before them, as with covariates that vary in "
            "time. Those are not supported: give each subject one row.",
            argument="entry",
        )


def end_of_follow_up(rows: Sample) -> float | None:
    """The last time at which a row was seen, if any outcome is right-censored."""
    return float(rows.y.max()) if (rows.outcome.upper == np.inf).any() else None


def redrawn(rows: ScoredSample, forecast: Warped, rng: np.random.Generator) -> ScoredSample:
    """The rows, with new scores from their own `forecast`."""
    own = ScoreMap(lambda z: forecast.warp(z)[0], forecast.unwarp)
    scores, filled = fill_ranges(rows.ranges, rows.dist, own, rng)
    return replace(rows, scores=scores, filled=filled)[scores.argsort(kind="stable")]


def observed_loss(rows: ScoredSample, levels: Array, knots: Array) -> Array:
    """Each row's censored log score under its `knots`. It owes nothing to the drawn scores."""
    coarse = Warped(rows.dist, levels, knots).unwarp(SCORED_LEVELS[:, None])
    least_rise = np.spacing(abs(coarse).max()) * np.arange(len(coarse))[:, None]
    forecast, ranges = Warped(rows.dist, SCORED_LEVELS, coarse + 2 * least_rise), rows.ranges
    lower, slope = forecast.warp(ranges.lower)
    upper = forecast.warp(ranges.upper)[0]
    entry = None if ranges.entry is None else forecast.warp(ranges.entry)[0]
    found = log_likelihood(Outcome.unchecked(lower, upper, entry), log_phi(lower) + np.log(slope))
    # An outlier counts as a score of `MOST_EVIDENCE` would.
    floor = log_phi(np.array(MOST_EVIDENCE)) + np.where(ranges.is_censored, 0, np.log(slope))
    return -np.maximum(found, floor)
