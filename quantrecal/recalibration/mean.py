"""Estimate each row's mean on its own, so that a correction of spread or shape cannot move it.

Warping a skewed base's scores changes its means, by a different factor in each row. So the base's
means are kept unless the outcomes favour others, and the forecast is then tilted to have them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction
from quantrecal.corrections.blend.inputs import summary_rule
from quantrecal.corrections.held_mean import (
    TOLERANCE,
    Factor,
    HeldMean,
    MeanEstimate,
    mean_unit,
    relative_spread,
)
from quantrecal.corrections.quick_moments import QuickWarped
from quantrecal.corrections.warped import Warped, widened
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.distributions.families.normal import Normal
from quantrecal.neighbors.rule import END_OF_95
from quantrecal.recalibration.outliers import MOST_EVIDENCE, winsorised
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.recalibration.tilting import PROBES, STRENGTHS, tilted_scores
from quantrecal.sample.precision import effective_size, standard_error
from quantrecal.sample.splits import evenly_spaced

#: A simpler estimate gives way only to this log likelihood ratio. Chance gives it once in 140.
_EVIDENCE = 3.0
#: A warp distorts the means of counts and of amounts with zeros, most of all beyond the calibration
#: rows. So the forecast's own means must also lower the squared error by this share.
_LEAST_GAIN = 0.02
#: In standard errors. A total that is this near to an acceptable one is left as it is.
_NEGLIGIBLE = 0.5
#: In sds. A forecast that would have to rise further lacks the outcomes on which the total rests.
_FURTHEST_MOVE = 0.5
#: An outcome beyond this normal score under every forecast is an outlier.
_OUTLIER_SCORE = 5.0
#: As a normal score. No mean of a continuous forecast lies beyond its own quantile here.
_CEILING = 1.5
#: A new row may get a forecast this many times as wide as those of the validation rows.
_WIDER = 4
#: The rows above this quantile of the relative spreads count as wide.
_WIDE_ROWS = 0.75


class LearnedFactor(NamedTuple):
    factor: Factor
    #: Its value for each validation row, out of fold.
    left_out: Array


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def with_mean(
    correction: Correction,
    rows: ScoredSample,
    left_out: ScoredSample,
    forecast: Warped,
    learned: LearnedFactor | None,
    is_shrunk: bool,
) -> Correction:
    """`forecast` is what `correction` gives the rows `left_out`, which are some of the `rows`.

    A method that `is_shrunk` towards the base keeps the model's total while that is credible. The
    others follow the outcomes, and so may their total.
    """
    if isinstance(rows.dist, Censored | Truncated) and rows.dist.base.is_count:
        # The moments of bounded counts need a search at every node, which is too slow to iterate.
        return correction
    forecast = QuickWarped.like(forecast)
    exempt = correction.base_shares(left_out.dist, left_out.features)
    validation = _Validation(rows, left_out, forecast, learned, exempt)
    best, *others = map(validation.with_total, _candidates(forecast, learned))
    for estimate in others:
        if validation.prefers(estimate, best):
            best = estimate
    if best.source == "forecast":
        best = validation.least_change(replace(best, factor=1.0, shift=0.0))
    elif not is_shrunk:
        total = validation.nearest_total(MeanEstimate("forecast"))
        best = validation.with_total(replace(best, factor=1.0, shift=0.0), total)

    keeps_base = (forecast.knots == forecast.levels[:, None]).all()
    if keeps_base and best.state() == MeanEstimate("base").state():
        return correction
    wanted = validation.means(best)
    is_off = abs(wanted - forecast.mean()) > TOLERANCE * mean_unit(forecast, wanted)
    if best.ceiling is None and not is_off.any():
        return correction
    return HeldMean(correction, best, STRENGTHS, tilted_scores(forecast, rows.effective_size))


def _candidates(forecast: Warped, learned: LearnedFactor | None) -> list[MeanEstimate]:
    """The estimates that differ under this base, from the simplest."""
    # Bounds may have been put on the model's forecast afterwards.
    is_bounded = isinstance(forecast.base, Censored | Truncated)
    base = MeanEstimate("model" if is_bounded else "base")
    if abs(np.median(forecast.unwarp(np.zeros(1)))) > _OUTLIER_SCORE:
        # Typical outcomes are outliers to this base. Its means would replace so much of the error
        # that the spread which was learned would no longer apply.
        return [MeanEstimate("forecast")]
    if learned is not None:
        return [base, replace(base, by_row=learned.factor), MeanEstimate("forecast")]
    if not _may_explode(forecast):
        return [base, MeanEstimate("forecast")]
    wide = float(np.nanquantile(relative_spread(forecast), _WIDE_ROWS))
    return [base, MeanEstimate("forecast", ceiling=_CEILING, wide_spread=wide)]


def _may_explode(forecast: Warped) -> bool:
    """Whether a few times the spread would put a mean far in its own tail, as on a log scale."""
    some = forecast[evenly_spaced(len(forecast), PROBES)]
    wider = QuickWarped(some.base, some.levels, widened(some.knots, _WIDER), some.reach)
    median, ceiling = wider.from_scores(np.array([[0], [_CEILING]]))
    return bool((median > wider.support()[0]).all() and (wider.mean() > ceiling).any())


class _Validation:
    """Compares estimates of the mean on the rows left out, and sets their totals.

    A total is an average over all the rows. The model's is wanted, unless the outcomes reject it.
    """

    def __init__(
        self,
        rows: ScoredSample,
        left_out: ScoredSample,
        forecast: Warped,
        learned: LearnedFactor | None,
        exempt: Array | float,
    ) -> None:
        self.rows, self.forecast, self.learned, self.exempt = left_out, forecast, learned, exempt
        # The far tails are extrapolated, and could make every row seem to say nothing.
        body = QuickWarped(forecast.base, forecast.levels, forecast.knots, END_OF_95)
        self.variances = body.var()
        base = rows.dist.base if isinstance(rows.dist, Censored | Truncated) else rows.dist
        model = base.mean() if np.isfinite(base.mean()).all() else np.zeros(len(rows))
        y = _without_outliers(rows, forecast)
        self.outcome, claimed = np.average([y, model], axis=1, weights=rows.weights)
        # A model whose means explode must not be believed for the noise that they add.
        errors = standard_error(np.array([y - model, y]), rows.weights, rows.clusters)
        self.error = float(errors.min())
        is_amount = bool(np.min(base.support()[0]) >= 0)
        #: A normal's errors do not grow with its mean, so it is shifted even if it has a floor.
        self.takes_factor = np.min(forecast.support()[0]) >= 0 and not isinstance(base, Normal)
        totals = claimed + _gap_in_every_row(rows, base, y, is_amount), claimed
        credible = (_is_credible(each, self.outcome, self.error, is_amount) for each in totals)
        self.wanted = totals[0] if all(credible) else self.outcome
        # The model is a control variate, by which the rows left out tell the total of all rows.
        by_position = np.empty(len(rows.table))
        by_position[rows.position] = model
        self.sampling_error = self._average(by_position[left_out.position]) - claimed

    def means(self, estimate: MeanEstimate) -> Array:
        by_row = self.learned.left_out if self.learned and estimate.by_row else 1.0
        return estimate.of(self.forecast, by_row, self.exempt)

    def prefers(self, new: MeanEstimate, old: MeanEstimate) -> bool:
        """By the quasi-likelihood ratio, which allows for the rows' dispersion and dependence."""
        rows, after, before = self.rows, self.means(new), self.means(old)
        ratios = (after - before) * (rows.y - (after + before) / 2) / self.variances
        ratios = np.nan_to_num(ratios).clip(-MOST_EVIDENCE, MOST_EVIDENCE)
        squares = np.nan_to_num(np.square(rows.y - after) / self.variances, posinf=0)
        dispersion = max(1, self._average(winsorised(squares)))
        size = effective_size(rows.weights)
        if rows.clusters is not None:
            size /= rows.dependence.design_effect(ratios, rows.weights)
        # A few outliers can inflate the dispersion, while nearly every row favours the new means.
        # Vuong's test at the same level sees that.
        by_chance = min(dispersion * _EVIDENCE / size, np.sqrt(2 * _EVIDENCE * ratios.var() / size))
        may_distort = new.source == "forecast" and summary_rule(self.forecast.base) == "moments"
        return self._average(ratios) > by_chance + may_distort * _LEAST_GAIN / 2

    def with_total(self, estimate: MeanEstimate, total: float | None = None) -> MeanEstimate:
        """`estimate` with a factor or a shift that gives it this total, or else the wanted one."""
        found, total = self._total(estimate), self.wanted if total is None else total
        if abs(total - found) <= TOLERANCE * self.error:
            return estimate
        if estimate.source != "forecast" and self.takes_factor:
            fixed = self._average(self.exempt * MeanEstimate(estimate.source).of(self.forecast, 1))
            return replace(estimate, factor=float((total - fixed) / (found - fixed)))
        unit = self._average(estimate.shift_unit(self.forecast, self.exempt))
        return replace(estimate, shift=float((total - found) / unit))

    def least_change(self, own: MeanEstimate) -> MeanEstimate:
        """The forecast's own means, brought to the nearest total that they may have."""
        found, nearest = self._total(own), self.nearest_total(own)
        moved = self.with_total(own, nearest)
        if abs(nearest - found) < _NEGLIGIBLE * self.error or not moved.shift < _FURTHEST_MOVE:
            return own
        return replace(own, shift=max(moved.shift, -_FURTHEST_MOVE))

    def nearest_total(self, estimate: MeanEstimate) -> float:
        """The total of `estimate`, or the nearest from the outcomes' to the wanted one."""
        return np.clip(self._total(estimate), *sorted([self.outcome, self.wanted]))

    def _total(self, estimate: MeanEstimate) -> float:
        return self._average(self.means(estimate)) - self.sampling_error

    def _average(self, values: Array) -> float:
        return np.average(values, weights=self.rows.weights)


def _is_credible(claimed: float, found: float, error: float, is_amount: bool) -> bool:
    """Whether an average that was `found` with this standard error may truly be the `claimed`.

    An amount's error grows with it, so that a low average would seem surer than it is. Cube roots
    take that skewness out (Wilson and Hilferty, 1931).
    """
    gap = claimed - found
    if is_amount:
        gap = 3 * np.cbrt(found) ** 2 * (np.cbrt(claimed) - np.cbrt(found))
    return bool(gap**2 / 2 < _EVIDENCE * error**2)


def _gap_in_every_row(rows: ScoredSample, base: Distribution, y: Array, is_amount: bool) -> float:
    """What the model's total lacks if all its means are off alike, or 0 if chance explains that.

    The largest rows can hide in a plain total what the others show clearly. This is the
    quasi-likelihood estimate of one factor, or of one shift in sds, and its sandwich test.
    """
    means, sds = base.mean(), base.std()
    units = means if is_amount else sds
    terms = np.nan_to_num(np.array([y - means, units]) * units / sds**2, posinf=0, neginf=0)
    score, information = np.average(terms, axis=1, weights=rows.weights)
    step = score / information
    error = standard_error(terms[0] - step * terms[1], rows.weights, rows.clusters) / information
    # Few skewed rows understate that error, so the model's own variances must reject too.
    is_rejected = step**2 * information * effective_size(rows.weights) / 2 > _EVIDENCE
    if not is_rejected or _is_credible(1, 1 + step, float(error), is_amount):
        return 0.0
    return float(step * np.average(units, weights=rows.weights))


def _without_outliers(rows: ScoredSample, forecast: Warped) -> Array:
    """The outcomes, with any outlier pulled in. A heavy tail that the forecast has is kept."""
    low, high = forecast.unwarp(np.array([[-_OUTLIER_SCORE], [_OUTLIER_SCORE]]))
    scores, y = rows.scores.clip(low.min(), high.max()), rows.y.copy()
    if (outside := scores != rows.scores).any():
        y[outside] = rows.dist[outside].from_scores(scores[outside])
    return y
