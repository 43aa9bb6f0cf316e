"""The last two steps of every smooth method: the far tails, and then the mean."""

from quantrecal.corrections.base import Correction
from quantrecal.corrections.warped import Warped
from quantrecal.recalibration.mean import LearnedFactor, with_mean
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.recalibration.tails import learn_tails


def refine(
    correction: Correction,
    rows: ScoredSample,
    left_out: ScoredSample,
    forecast: Warped,
    factor: LearnedFactor | None = None,
    is_shrunk: bool = False,
) -> Correction:
    """`forecast` is what `correction` gives some of the `rows` when they are `left_out` of it."""
    if not rows.outcome.is_exact:
        # Censoring hides both.
        return correction
    if heavy := learn_tails(correction, left_out, forecast):
        correction, forecast = heavy, heavy.refine(forecast)
    return with_mean(correction, rows, left_out, forecast, factor, is_shrunk)
