"""The last step of every smooth method: heavy tails where the data show them, then the total.

Knots fix a few quantiles. They say little of what lies beyond them, or of a mean that rests on
a far tail, a rare event or the gap between two humps.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.special import ndtri

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.global_ import GlobalMap
from quantrecal.corrections.refined import Refined
from quantrecal.corrections.warped import USUAL_REACH, Warped
from quantrecal.distributions.families.normal import Normal
from quantrecal.neighbors.rule import knot_levels
from quantrecal.recalibration.ecdf import Ecdf
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.recalibration.tails import measure_tails, standardised, wild_limits, with_tails
from quantrecal.recalibration.tilting import FREE, WITHIN_PARTS, tilted_levels
from quantrecal.recalibration.totals import Totals, cancels
from quantrecal.sample.precision import effective_size
from quantrecal.sample.splits import evenly_spaced

#: How many calibration rows are forecast at first: one in fifty, within these limits.
_FEWEST_PROBES, _MOST_PROBES, _ROWS_A_PROBE = 300, 10_000, 50
#: If those leave the total in doubt, this many times the number that they say is needed.
_SPARE = 2
#: With a heavy tail, moments reach at least as far as where this many rows would lie beyond.
_ROWS_BEYOND_REACH = 0.05
#: Each takes over what the one before leaves. The last have only a grid's error to remove.
_TILTS = (WITHIN_PARTS, FREE, FREE, FREE, FREE)


def is_plain(rows: ScoredSample, levels: Array, size: float, slight: float = 0) -> bool:
    """Whether y is linear in scores that show no heavy tail and no sharp bend.

    `levels` are the `resolving_levels` for `size` rows. A tail index up to `slight` is light.
    """
    return (
        isinstance(rows.dist, Normal)
        and len(levels) == len(knot_levels(size))
        and max(measure_tails(rows.ecdf)) <= slight
    )


def refine(
    coarse: Correction,
    rows: ScoredSample,
    n_jobs: int | None,
    plain: bool = False,
    fewest_probes: int = _FEWEST_PROBES,
) -> Correction:
    """`coarse`, whose forecast is `Warped`, with its tails and its total put right.

    A `plain` case loses little to the knots. It is left alone, and costs less, unless a notable
    share of the total is at stake.
    """
    if plain and cancels(rows.y):
        return coarse
    size, tails = rows.effective_size, measure_tails(rows.ecdf)
    totals = Totals(rows, _pulled_in(rows, *wild_limits(rows.ecdf, tails)))
    probes, forecast = _probe(coarse, rows, max(fewest_probes, len(rows) / _ROWS_A_PROBE), n_jobs)
    shortfall = totals.shortfall(forecast, probes)
    if len(probes) < min(shortfall.rows_needed, _MOST_PROBES):
        probes, forecast = _probe(coarse, rows, _SPARE * shortfall.rows_needed, n_jobs)
        shortfall = totals.shortfall(forecast, probes)
    if plain and abs(shortfall.gain) < totals.tolerance:
        return coarse
    if not isinstance(coarse, GlobalMap):
        # Pooled scores also look heavy-tailed where their scale differs from row to row.
        tails = measure_tails(_residuals(forecast, probes, rows))
    if not (any(tails) or shortfall.gain):
        return coarse

    reach = USUAL_REACH
    if any(tails):
        reach = max(reach, -float(ndtri(_ROWS_BEYOND_REACH / size)))
    # A heavy tail of log y has no mean. If the total explodes, the tail ends where the rows do.
    seen = -float(ndtri(1 / (size + 1)))
    for extent in (reach, seen):
        levels, coarse_levels = with_tails(forecast.levels, tails, extent)
        refined = Refined(coarse, coarse_levels, levels, reach)
        gain = totals.shortfall(refined.refine(forecast), probes).gain
        if abs(gain) < totals.magnitude:
            break
    if gain < 0 and seen < reach:
        # Where it is the base's own tail that explodes, no tilt tames it for every new row.
        tamed = replace(refined, reach=seen)
        beyond = refined.refine(forecast).mean() - tamed.refine(forecast).mean()
        if beyond.max() > totals.magnitude:
            refined, gain = tamed, totals.shortfall(tamed.refine(forecast), probes).gain
    for tilt in _TILTS:
        if not gain or not np.isfinite(gain):
            break
        levels = tilted_levels(refined.refine(forecast), rows.weights[probes], gain, size, tilt)
        refined = replace(refined, levels=levels)
        gain = totals.shortfall(refined.refine(forecast), probes).gain
    return refined


def _pulled_in(rows: ScoredSample, low: float, high: float) -> Array:
    """The outcomes, with those whose scores lie outside these limits moved onto them."""
    scores = rows.scores.clip(low, high)
    y, is_outside = rows.y.copy(), scores != rows.scores
    if is_outside.any():
        y[is_outside] = rows.dist[is_outside].from_scores(scores[is_outside])
    return y


def _probe(
    coarse: Correction, rows: ScoredSample, count: float, n_jobs: int | None
) -> tuple[Array, Warped]:
    """The positions of `count` rows, evenly spread over the scores, and their forecast."""
    probes = evenly_spaced(len(rows), int(min(count, _MOST_PROBES)))
    new_rows = NewRows(rows.table[rows.position[probes]])
    return probes, cast(Warped, coarse.apply(rows.dist[probes], new_rows, n_jobs))


def _residuals(forecast: Warped, probes: Array, rows: ScoredSample) -> Ecdf:
    weights = rows.weights[probes]
    size = min(rows.effective_size, effective_size(weights))
    return Ecdf.of(standardised(rows.scores[probes], forecast), weights, size)
