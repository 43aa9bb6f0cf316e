"""A smooth correction whose forecasts are held to means that were estimated on their own."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

import numpy as np

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.trees import Trees
from quantrecal.corrections.quick_moments import QuickWarped
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.families.normal import Normal
from quantrecal.records import Record

#: Whose mean is used: that of the base before any bounds, of the base, or of the forecast itself.
Source: TypeAlias = Literal["model", "base", "forecast"]

#: A mean is held to within this share of its sd, or of its distance from the least possible y.
TOLERANCE = 0.003
#: From this near, one more step is sure to be enough, and its result need not be checked.
_NEAR = 0.02
#: The secant method nearly always needs two or three steps. Bisection takes over where it fails.
_MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class Factor(Record):
    """Each row's own factor on the base's mean. The `trees` predict its log."""

    kind = "factor/1"
    inputs: Inputs
    trees: Trees

    def predict(self, dist: Distribution, features: Array) -> Array:
        table = self.inputs.table(features, BaseSummary.by(self.inputs.rule, dist))
        return np.exp(self.trees.predict(table))


@dataclass(frozen=True, eq=False)
class MeanEstimate(Record):
    """A row's mean is that of `source` times both factors, plus `shift` of its `shift_unit`."""

    kind = "mean_estimate/1"
    source: Source
    factor: float = 1.0
    shift: float = 0.0
    by_row: Factor | None = None
    #: A normal score. The forecast's own mean counts only up to its quantile there.
    ceiling: float | None = None
    #: A wrong total comes from the wide rows' tails. So a forecast whose `relative_spread` is less
    #: than this takes only that share of `shift`.
    wide_spread: float = 0.0

    def of(self, forecast: Warped, by_row: Array | float, exempt: Array | float = 0.0) -> Array:
        """`by_row` is what that field predicts. An impossible mean gives way to the forecast's.

        As far as a row is `exempt` from the majority's correction, it keeps the base's mean.
        """
        factors = exempt + (1 - exempt) * self.factor * by_row
        means = factors * self._of_source(forecast)
        if self.shift:
            means = means + self.shift * self.shift_unit(forecast, exempt)
        low, high = forecast.support()
        return np.where((low < means) & (means < high), means, forecast.mean())

    def shift_unit(self, forecast: Warped, exempt: Array | float) -> Array:
        if self.source != "forecast":
            return (1 - exempt) * forecast.base.std()
        unit = mean_unit(forecast, self._of_source(forecast))
        if not self.wide_spread:
            return unit
        return unit * np.fmin(relative_spread(forecast) / self.wide_spread, 1)

    def _of_source(self, forecast: Warped) -> Array:
        base = forecast.base
        match self.source:
            case "model" if isinstance(base, Censored | Truncated):
                return base.base.mean()
            case "forecast":
                return np.minimum(forecast.mean(), self._ceiling(forecast))
        return base.mean()

    def _ceiling(self, forecast: Warped) -> Array | float:
        if self.ceiling is None:
            return np.inf
        return forecast.from_scores(np.array([self.ceiling]))


@dataclass(frozen=True, eq=False)
class HeldMean(Correction):
    """The forecast of `inner`, tilted row by row until it has the mean of `estimate`."""

    kind = "held_mean/1"
    #: A correction that returns a `Warped`.
    inner: Correction
    estimate: MeanEstimate
    #: For each strength of the tilt, the normal scores of the quantiles that it moves to the
    #: forecast's levels, as (levels, strengths). A strength is about the mean's move in sds.
    strengths: Array
    scores: Array

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        return self.hold(cast(Warped, self.inner.apply(dist, rows, n_jobs)), rows, n_jobs)

    def hold(self, forecast: Warped, rows: NewRows, n_jobs: int | None) -> Warped:
        """`apply`, given the forecast of `inner`."""
        dist = forecast.base
        levels, reach, estimate = forecast.levels, forecast.reach, self.estimate
        is_shared = forecast.knots.shape[1] == 1 and estimate.factor == 1 and not estimate.by_row
        if is_shared and isinstance(dist, Normal):
            # Such rows differ only in location and scale, so one tilt serves them all.
            standard = Warped(Normal(mean=0, sd=1), levels, forecast.knots, reach)
            knots = self._held(standard, estimate.of(standard, 1.0))
            return Warped(dist, levels, knots, reach, n_jobs)
        knots = np.empty((len(levels), len(dist)))

        def fill(block: slice) -> None:
            part = QuickWarped.like(cast(Warped, forecast.block(block)))
            trees = estimate.by_row
            by_row = trees.predict(part.base, rows.features[block]) if trees else 1.0
            exempt = self.inner.base_shares(part.base, rows.features[block])
            knots[:, block] = self._held(part, estimate.of(part, by_row, exempt))

        run_blocks(fill, row_blocks(len(dist), 4 * len(levels)), n_jobs)
        return Warped(dist, levels, knots, reach, n_jobs)

    @np.errstate(all="ignore")
    def _held(self, forecast: Warped, wanted: Array) -> Array:
        """Each row's knots, by the secant method on its own strength."""
        knots = np.full((len(forecast.levels), len(forecast)), forecast.knots)
        unit = mean_unit(forecast, wanted)

        def errors(means: Array, rows: Array) -> Array:
            # The inverse sinh keeps the step sensible where a mean has exploded.
            return np.arcsinh((means - wanted[rows]) / unit[rows])

        rows: Array = np.flatnonzero(unit > 0)
        last: Array = np.zeros(len(rows))
        last_error = errors(forecast.mean()[rows], rows)
        trial = ((wanted - forecast.mean()) / forecast.std())[rows]
        low, high = (np.full(len(rows), end) for end in self.strengths[[0, -1]])
        for _ in range(_MOST_STEPS):
            low, high = np.where(last_error < 0, [last, high], [low, last])
            trial = np.where((low < trial) & (trial < high), trial, (low + high) / 2)
            # Rounding hides the last bits of the moments, which depend on the batch.
            trial = trial.round(6)
            unfinished = abs(last_error) > TOLERANCE
            rows, last, last_error, trial, low, high = (
                each[unfinished] for each in (rows, last, last_error, trial, low, high)
            )
            if len(rows) == 0:
                break
            tilted = self._tilted(forecast[rows], trial)
            knots[:, rows] = tilted.knots
            error = np.zeros(len(rows))
            if len(far := np.flatnonzero(abs(last_error) > _NEAR)):
                error[far] = errors(tilted[far].mean(), rows[far])
            step = error * (trial - last) / (last_error - error)
            last, last_error, trial = trial, error, trial + step
        return knots

    def _tilted(self, forecast: Warped, strengths: Array) -> Warped:
        scores = np.array([np.interp(strengths, self.strengths, row) for row in self.scores])
        return QuickWarped(forecast.base, forecast.levels, forecast.unwarp(scores), forecast.reach)


@np.errstate(all="ignore")
def relative_spread(forecast: Distribution) -> Array:
    """The log variance of a log-normal with the forecast's moments. It is 0 with no lower bound."""
    return np.log1p(np.square(forecast.std() / (forecast.mean() - forecast.support()[0])))


def mean_unit(forecast: Distribution, means: Array) -> Array:
    """The size against which each row's error in the mean is measured."""
    return np.fmin(forecast.std(), means - forecast.support()[0])
