"""The global method: one correction for all rows."""

from typing import Any

from quantrecal.checks import Array
from quantrecal.corrections.guaranteed import Guaranteed
from quantrecal.corrections.warped import Warped
from quantrecal.corrections.weighted_samples import StoredSamples, WeightedSamples
from quantrecal.distributions.base import Distribution
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.base import Recalibrator
from quantrecal.recalibration.scoring import CalibrationRows


class GlobalRecalibrator(Recalibrator):
    """Corrects every row by the distribution of all the calibration PITs. It ignores features.

    Parameters
    ----------
    guarantee
        True makes `interval` and `summary` split conformal: they cover a new row that is
        exchangeable with the calibration rows with at least the stated probability. Where there
        are too few rows for that (39 at 95%), the interval is the whole support.
    smooth
        True gives a continuous correction with a density and tails. False gives Algorithm 1's
        weighted samples.
    random_state
        Seeds the randomised PIT of counts and other atoms.
    """

    uses_features = False

    def __init__(self, guarantee: bool = False, smooth: bool = True, random_state: Any = 0) -> None:
        self.guarantee = guarantee
        self.smooth = smooth
        self.random_state = random_state

    def _fit(self, rows: CalibrationRows) -> None:
        from quantrecal.neighbors.engine import pooled_knots

        self.scores_, self.weights_ = rows.scores, rows.weights
        self.levels_ = knot_levels(self.effective_rows_)
        self.knots_ = pooled_knots(rows.scores, rows.weights, self.levels_)

    def _predict(self, dist: Distribution, features: Array) -> Distribution:
        forecast: Distribution
        if self.smooth:
            forecast = Warped(dist, self.levels_, self.knots_)
        else:
            weights = self.weights_ / self.weights_.sum()
            forecast = WeightedSamples(dist, StoredSamples(self.scores_[None], weights[None]))
        return Guaranteed(forecast, dist, self.scores_) if self.guarantee else forecast
