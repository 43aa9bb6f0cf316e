"""A smooth correction, with the heavy tails that all the calibration rows show."""

from dataclasses import dataclass
from typing import cast

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.held_mean import HeldMean
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution


@dataclass(frozen=True, eq=False)
class Refined(Correction):
    """Puts each row's quantile at `levels[j]` where `coarse` has the one at `coarse_levels[j]`."""

    kind = "refined/1"

    #: A correction that returns a `Warped`.
    coarse: Correction
    coarse_levels: Array
    levels: Array
    #: The normal score at which moments are winsorised.
    reach: float

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        return self.refine(cast(Warped, self.coarse.apply(dist, rows, n_jobs)))

    def base_shares(self, dist: Distribution, features: Array) -> Array | float:
        return self.coarse.base_shares(dist, features)

    def refine(self, forecast: Warped) -> Warped:
        """`apply`, given the forecast of `coarse`."""
        knots = forecast.unwarp(self.coarse_levels[:, None])
        return Warped(forecast.base, self.levels, knots, self.reach, forecast.n_jobs)


def coarse(correction: Correction) -> Correction:
    """What a method itself learned, before the steps for the tails and the mean."""
    if isinstance(correction, HeldMean):
        correction = correction.inner
    return correction.coarse if isinstance(correction, Refined) else correction


def refined_like(correction: Correction, forecast: Warped, rows: NewRows) -> Warped:
    """A forecast that stands for that of `coarse(correction)`, after the steps that follow it."""
    if isinstance(correction, HeldMean):
        return correction.hold(refined_like(correction.inner, forecast, rows), rows, n_jobs=1)
    return correction.refine(forecast) if isinstance(correction, Refined) else forecast
