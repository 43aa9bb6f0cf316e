"""Put findings into words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quantrecal.dependence.model import Dependence
from quantrecal.diagnostics import faults
from quantrecal.diagnostics.columns import Region, describe
from quantrecal.diagnostics.drift import Drift
from quantrecal.diagnostics.search import FALSE_ALARMS, Finding, Search
from quantrecal.diagnostics.totals import LEAST_TOTAL, Total

#: With fewer rows than this, a clean verdict says how little it shows.
_FEW_ROWS = 200
#: Clipped scores understate a bias beyond this many sds.
_GROSS_BIAS = 1.5
#: Intervals are too wide in the tails too if neither has this share of its due misses.
_FEW_MISSES = 0.7


class Cause(NamedTuple):
    """One fault, for a statistician and for anyone. A fine point has no `plain` words."""

    exact: str
    plain: str


def headline(found: Search) -> str:
    if found.overall.faulty:
        return "Not calibrated."
    if found.regions:
        return "Not calibrated: no fault overall, but wrong in places."
    if found.calibrated is None:
        return f"Undecided: {doubt(found)}."
    caveat = " So little evidence can show only gross faults." if has_few_rows(found) else ""
    return f"Calibrated: no fault is both significant and large enough to matter.{caveat}"


def doubt(found: Search) -> str:
    """Why the verdict is open."""
    if found.too_few_rows:
        worth = found.overall.measures.effective_rows[0]
        return f"the evidence is worth only {worth:.0f} independent rows, too few to show a fault"
    return "the total looks wrong, but these rows cannot prove it"


def has_few_rows(found: Search) -> bool:
    return bool(found.overall.measures.effective_rows[0] < _FEW_ROWS)


def sentence(finding: Finding, error: float) -> str:
    """Such as "carat above 1.8: 95% intervals cover 81% (78–84%); the model predicts too high"."""
    measures = finding.measures
    low, high = 100 * measures.coverage_interval()[:, 0]
    digits = 0 if high - low > 4 else 1
    covered = f"{measures.coverage[0]:.{digits}%} ({low:.{digits}f}–{high:.{digits}f}%)"
    cover = f"{100 * (1 - measures.miss_rate):.6g}% intervals cover {covered}"
    return (
        "; ".join([f"{describe(finding.conditions)}: {cover}", *exact_causes(finding, error)]) + "."
    )


def worst_part(region: Region, error: float) -> str:
    side = "high" if error > 0 else "low"
    return f"It is worst for {describe(region)}: {number(abs(error))} too {side} on average."


def onset(found: Drift) -> str:
    return f"{found.name} = {str(found.onset).removesuffix(' 00:00:00')}"


def drift(found: Drift) -> str:
    before, since = found.before, found.since
    return (
        f"The model began to drift at about {onset(found)}. Coverage went from "
        f"{before.coverage[0]:.0%} to {since.coverage[0]:.0%}, and the outcomes' distance above "
        f"their forecasts from {before.bias[0]:z.1f} to {since.bias[0]:z.1f} sd."
    )


def number(value: float) -> str:
    """Three significant digits, or every digit before the point.

    >>> number(971.49), number(12345.6), number(0.012345), number(2.5)
    ('971', '12,346', '0.0123', '2.50')
    """
    if value == 0 or not 1e-6 <= abs(value) < 1e15:
        return f"{value:.3g}"
    decimals = max(2 - int(np.floor(np.log10(abs(value)))), 0)
    return f"{value:,.{decimals}f}"


def exact_causes(finding: Finding, error: float = np.nan) -> list[str]:
    """`error` is the region's mean prediction minus its mean outcome, or NaN."""
    return [cause.exact for cause in _causes(finding, error)]


def plain_causes(finding: Finding) -> list[str]:
    return [cause.plain for cause in _causes(finding, np.nan) if cause.plain]


def _causes(finding: Finding, error: float) -> list[Cause]:
    """What is wrong, leaving out a tail's fault where the bias or the spread explains it."""
    signs, spread = finding.signs, _spread_sign(finding)
    said = [_bias(finding, error)] if signs["bias"] else []
    if spread:
        said.append(_for_all(f"the intervals are too {'narrow' if spread > 0 else 'wide'}"))
    for side, toward in (("below", -1), ("above", 1)):
        if signs[side] not in (0, spread, signs["bias"] * toward):
            said.append(_tail(finding, side))
    if signs["spread"] and not said:
        said.append(_for_all("the forecast is too wide in the middle, though not in the tails"))
    if not said and (finding.misshapen or any(signs.values())):
        plain = "the chances that it gives to outcomes are off"
        said.append(Cause("the forecast has the wrong shape", plain))
    # A mean that is no total only repeats a bias.
    if finding.total is not None and (finding.total.is_amount or not signs["bias"]):
        said.append(_for_all(_total(finding.total)))
    return said


def _for_all(words: str) -> Cause:
    return Cause(words, words)


def _bias(finding: Finding, error: float) -> Cause:
    sign, size = finding.signs["bias"], abs(finding.measures.bias[0])
    if finding.signs["spread"] > 0 and size < finding.measures.spread[0] - 1:
        # A skewed forecast that is too narrow misplaces its median even where its mean is right.
        side = "above" if sign > 0 else "below"
        return Cause(f"most outcomes fall {side} the predicted median", "")
    plain = f"the model predicts too {'low' if sign > 0 else 'high'}"
    in_sds = f"{size:.1f}" if size < _GROSS_BIAS else f"over {_GROSS_BIAS}"
    agrees = np.isfinite(error) and error * sign < 0
    in_units = f" ({number(abs(error))} on average)" if agrees else ""
    return Cause(f"{plain}, by {in_sds} sd{in_units}", plain)


def _spread_sign(finding: Finding) -> int:
    """1 if the intervals are too narrow, −1 if too wide, and 0 if other faults explain them."""
    signs, measures = finding.signs, finding.measures
    # Heavy or lopsided tails also shrink the clipped scores' spread, as a gross bias does.
    if signs["bias"]:
        is_wide = abs(measures.bias[0]) < 1
    else:
        is_wide = max(measures.below[0], measures.above[0]) < _FEW_MISSES * measures.miss_rate / 2
    if signs["spread"] > 0 or (signs["spread"] < 0 and is_wide):
        return signs["spread"]
    return 0 if signs["bias"] or signs["below"] or signs["above"] else signs["misses"]


def _tail(finding: Finding, side: str) -> Cause:
    is_short, measures = finding.signs[side] > 0, finding.measures
    tail = "lower" if side == "below" else "upper"
    share, due = getattr(measures, side)[0], 50 * measures.miss_rate
    return Cause(
        f"the {tail} tail is too {'short' if is_short else 'long'} ({share:.1%} of outcomes fall "
        f"{side} the interval, not {due:.6g}%)",
        f"too {'many' if is_short else 'few'} outcomes fall {side} the interval",
    )


def _total(total: Total) -> str:
    observed, predicted = total.observed, total.predicted
    if total.is_amount:
        said = f"the predicted total is {predicted / observed:,.2f} times the outcomes'"
    else:
        said = f"the predicted mean is {predicted:,.4g}, but the outcomes' is {observed:,.4g}"
    if total.significant:
        return said
    return f"{said}, which {'may be' if total.suspect else 'is within'} chance for such outcomes"


def frosini_line(found: Search) -> str:
    p = "p < 0.001" if found.frosini.pvalue < 0.001 else f"p = {found.frosini.pvalue:.2g}"
    return (
        f"Frosini's test: B = {found.frosini.statistic:.2f}, {p}. Predicted probabilities are "
        f"off by {100 * found.gap:.1f} points on average."
    )


def allowance(dependence: Dependence, found: Search) -> str:
    whole = found.overall.measures
    return (
        f"{dependence.words}. Every test and interval allows for this: the {whole.rows[0]:,.0f} "
        f"rows are worth about {whole.tested[0]:,.0f} independent ones."
    )


def method(found: Search, recalibrated: bool) -> str:
    noise = " and for the calibration rows' own noise" if recalibrated else ""
    return (
        f"From {found.overall.measures.rows[0]:,.0f} rows. A fault counts if it is significant at "
        f"{FALSE_ALARMS:.0%}, allowing for the {found.looked_at:,} regions searched{noise}, and "
        f"exceeds a bias of {faults.LEAST_BIAS} sd, a factor of {faults.LEAST_SPREAD} in spread, "
        f"of {LEAST_TOTAL} in the total or of {faults.LEAST_TAIL} in misses, or "
        f"{100 * faults.LEAST_GAP:.0f} points in shape."
    )
