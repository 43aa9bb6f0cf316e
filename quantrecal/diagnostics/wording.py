"""Put findings into words."""

from __future__ import annotations

from quantrecal.diagnostics import faults
from quantrecal.diagnostics.dependence import Dependence
from quantrecal.diagnostics.drift import Drift
from quantrecal.diagnostics.search import FALSE_ALARMS, Finding, Search
from quantrecal.diagnostics.totals import LEAST_TOTAL, Total

#: With fewer rows than this, a clean verdict says how little it shows.
_FEW_ROWS = 200


def headline(found: Search) -> str:
    if found.overall.faulty:
        return "Not calibrated."
    if found.regions:
        return "Not calibrated: no fault overall, but wrong in places."
    if found.calibrated is None:
        return f"Undecided: {doubt(found)}."
    caveat = " So few rows can show only gross faults." if has_few_rows(found) else ""
    return f"Calibrated: no fault is both significant and large enough to matter.{caveat}"


def doubt(found: Search) -> str:
    """Why the verdict is open."""
    if found.too_few_rows:
        worth = found.overall.measures.effective_rows[0]
        return f"the evidence is worth only {worth:.0f} independent rows, too few to show a fault"
    return "the total looks wrong, but these rows cannot prove it"


def has_few_rows(found: Search) -> bool:
    return bool(found.overall.measures.effective_rows[0] < _FEW_ROWS)


def where(finding: Finding) -> str:
    return " and ".join(column.describe(*run) for column, *run in finding.conditions) or "Overall"


def sentence(finding: Finding) -> str:
    """Such as "carat above 1.8: 95% intervals cover 81% (78–84%); the model predicts too high"."""
    measures = finding.measures
    low, high = 100 * measures.coverage_interval()[:, 0]
    digits = 0 if high - low > 4 else 1
    covered = f"{measures.coverage[0]:.{digits}%} ({low:.{digits}f}–{high:.{digits}f}%)"
    cover = f"{100 * (1 - measures.miss_rate):.6g}% intervals cover {covered}"
    return "; ".join([f"{where(finding)}: {cover}", *causes(finding)]) + "."


def drift(found: Drift) -> str:
    onset, name, before, since = found
    when = str(onset).removesuffix(" 00:00:00")
    return (
        f"The model began to drift at about {name} = {when}. Coverage went from "
        f"{before.coverage[0]:.0%} to {since.coverage[0]:.0%}, and the outcomes' distance above "
        f"their forecasts from {before.bias[0]:z.1f} to {since.bias[0]:z.1f} sd."
    )


def causes(finding: Finding) -> list[str]:
    """What is wrong, leaving out a tail's fault where the bias or the spread explains it."""
    measures, bias, spread = finding.measures, finding.signs["bias"], finding.signs["spread"]
    said = []
    if bias and spread > 0 and abs(measures.bias[0]) < measures.spread[0] - 1:
        # A skewed forecast that is too narrow misplaces its median even where its mean is right.
        said.append(f"most outcomes fall {'above' if bias > 0 else 'below'} the predicted median")
    elif bias:
        # Clipped scores understate a gross bias.
        size = f"{abs(measures.bias[0]):.1f}" if abs(measures.bias[0]) < 1.5 else "over 1.5"
        said.append(f"the model predicts too {'low' if bias > 0 else 'high'}, by {size} sd")
    # Heavy or lopsided tails also shrink the clipped scores' spread, as a gross bias does.
    tails_too = abs(measures.bias[0]) < 1 if bias else _most_misses(measures) < 0.7
    if spread < 0 and not tails_too:
        spread = 0
    if not (bias or spread or finding.signs["below"] or finding.signs["above"]):
        spread = finding.signs["misses"]
    if spread:
        said.append(f"the intervals are too {'narrow' if spread > 0 else 'wide'}")
    for side, tail, toward in (("below", "lower", -1), ("above", "upper", 1)):
        sign = finding.signs[side]
        if sign and sign not in (spread, bias * toward):
            share = getattr(measures, side)[0]
            said.append(
                f"the {tail} tail is too {'short' if sign > 0 else 'long'} ({share:.1%} of "
                f"outcomes fall {side} the interval, not {50 * measures.miss_rate:.6g}%)"
            )
    if finding.signs["spread"] and not said:
        said.append("the forecast is too wide in the middle, though not in the tails")
    if not said and (finding.misshapen or any(finding.signs.values())):
        said.append("the forecast has the wrong shape")
    # A mean that is no total only repeats a bias.
    if finding.total is not None and (finding.total.is_amount or not bias):
        said.append(_total(finding.total))
    return said


def _total(total: Total) -> str:
    observed, predicted = total.observed, total.predicted
    if total.is_amount:
        said = f"the predicted total is {predicted / observed:,.2f} times the outcomes'"
    else:
        said = f"the predicted mean is {predicted:,.4g}, but the outcomes' is {observed:,.4g}"
    if total.significant:
        return said
    return f"{said}, which {'may be' if total.suspect else 'is within'} chance for such outcomes"


def _most_misses(measures: faults.Measures) -> float:
    """The misses in the worse tail, over their due."""
    return max(measures.below[0], measures.above[0]) / (measures.miss_rate / 2)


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
