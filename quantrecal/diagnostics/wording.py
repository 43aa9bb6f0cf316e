"""Put findings into words."""

from __future__ import annotations

import unicodedata
from typing import NamedTuple

import numpy as np

from quantrecal.diagnostics import faults
from quantrecal.diagnostics.assessment import Assessment
from quantrecal.diagnostics.columns import describe
from quantrecal.diagnostics.faults import FAULTS, LEAST_RATIO, LEAST_TAIL, MARGIN
from quantrecal.diagnostics.search import Finding, Search
from quantrecal.diagnostics.timeline import time_text
from quantrecal.plots.page import Verdict

#: With fewer rows than this, a clean verdict says how little it shows.
_FEW_ROWS = 200
#: Clipped scores understate a bias beyond this many sds.
_GROSS_BIAS = 1.5


class Response(NamedTuple):
    """The outcome's name, if it has one, and its unit."""

    given_name: str | None = None
    unit: str = ""

    @property
    def name(self) -> str:
        return self.given_name or "the outcome"

    def amount(self, value: float) -> str:
        """With a currency's sign in front, and any other unit behind.

        >>> [Response("y", unit).amount(971.5) for unit in ("R$", "kWh", "%", "")]
        ['R$972', '972 kWh', '972%', '972']
        """
        if not np.isfinite(value):
            return "undefined" if np.isnan(value) else "unbounded"
        text, unit = _number(value), str(self.unit)
        if unit and unicodedata.category(unit[-1]) == "Sc":
            # Money has two decimals or none.
            return unit + (f"{value:,.0f}" if abs(value) >= 10 else text)
        return text + unit if unit in ("", "%") else f"{text} {unit}"

    def error(self, value: float) -> str:
        if value == 0 or not np.isfinite(value):
            return self.amount(value)
        return f"{self.amount(abs(value))} too {'high' if value > 0 else 'low'}"


class Cause(NamedTuple):
    """One fault for a statistician, and in other words for anyone where those differ."""

    exact: str
    simply: str = ""

    @property
    def words(self) -> str:
        return self.simply or self.exact


def verdict(assessment: Assessment, response: Response, notes: list[str]) -> Verdict:
    """`notes` say how the model was read."""
    evidence, found = assessment.evidence, assessment.found
    findings = [found.overall, *found.spells, *found.regions]
    statements = [_statement(assessment, finding, response) for finding in findings]
    if evidence.spells:
        statements.insert(1, f"The model began to drift {dates(assessment)}.")
    whole, pvalue = found.overall.measures, found.frosini.pvalue
    frosini = (
        f"Frosini's test: B = {found.frosini.statistic:.2f}, "
        f"{'p < 0.001' if pvalue < 0.001 else f'p = {pvalue:.2g}'}. Predicted probabilities are "
        f"off by {100 * found.gap:.1f} points on average."
    )
    noise = "" if evidence.dist.origin is None else " and for the calibration rows' own noise"
    method = (
        f"From {whole.rows[0]:,.0f} rows. A fault counts if it is significant at "
        f"{faults.FALSE_ALARMS:.0%}, allowing for the {found.tested:,} regions searched{noise}, "
        f"and exceeds a bias of {faults.LEAST_BIAS} sd, a factor of {LEAST_RATIO} in spread, total "
        f"or zeros, of {LEAST_TAIL} in misses, or {100 * faults.LEAST_GAP:.0f} points in shape."
    )
    notes = [frosini, *notes, method]
    if censored := evidence.rows.outcome.is_censored.sum():
        notes.append(
            f"{censored:,} outcomes are censored, and their PITs are drawn under the forecast. "
            "The tests hold, but coverage, bias and spread understate a fault."
        )
    if evidence.dependence is not None:
        allowance = (
            f"{evidence.dependence.words}. Every test and interval allows for this: the "
            f"{whole.rows[0]:,.0f} rows are worth about {whole.tested[0]:,.0f} independent ones."
        )
        notes.insert(0, allowance)
    return Verdict(_headline(found), statements, notes)


def _headline(found: Search) -> str:
    if found.overall.signs or found.spells:
        return "Not calibrated."
    if found.regions:
        return "Not calibrated: no fault overall, but wrong in places."
    return f"{'Calibrated' if found.calibrated else 'Undecided'}: {without_fault(found)}."


def without_fault(found: Search) -> str:
    """What can be said where no fault is proven."""
    worth = found.overall.measures.effective_rows[0]
    if found.too_few_rows:
        return f"the evidence is worth only {worth:.0f} independent rows, too few to prove a fault"
    if found.suspected.signs:
        return f"it appears that {causes(found.suspected)[0].words}, but that is not proven"
    caveat = ", though so little evidence can show only gross faults" if worth < _FEW_ROWS else ""
    return f"no fault is both significant and large enough to matter{caveat}"


def dates(assessment: Assessment) -> str:
    """When the latest spell began, and whether it has ended."""
    spell = assessment.evidence.spells[-1]
    name = spell.region[0][0].name
    ending = "continues" if spell.end is None else f"ended at about {time_text(spell.end)}"
    return f"at about {name} = {time_text(spell.start)}, and the fault {ending}"


def _statement(assessment: Assessment, finding: Finding, response: Response) -> str:
    """Such as "carat above 1.8: 95% intervals cover 81% (78–84%); the model predicts too high"."""
    measures, error = finding.measures, assessment.bias(finding)
    low, high = 100 * measures.coverage_interval()[:, 0]
    digits = 0 if high - low > 4 else 1
    covered = f"{measures.coverage[0]:.{digits}%} ({low:.{digits}f}–{high:.{digits}f}%)"
    level = f"{100 * (1 - measures.miss_rate):.6g}%"
    clauses = [f"{describe(finding.region)}: {level} intervals cover {covered}"]
    clauses += [cause.exact for cause in causes(finding, error)]
    sentences = ["; ".join(clauses)]
    if (part := assessment.costliest_part(finding)) is not None:
        worst = response.error(assessment.error(part))
        sentences.append(f"It is worst for {describe(part)}: {worst} on average")
    if measures.totals is not None and (finding.region == () or abs(measures.total_size[0]) > 1):
        sentences.append(total(assessment, finding, response))
    return ". ".join(sentences) + "."


def total(assessment: Assessment, finding: Finding, response: Response) -> str:
    """Such as "Predicted 616 claims in total; 822 happened: 25% too few, beyond chance"."""
    measures, evidence = finding.measures, assessment.evidence
    assert measures.totals is not None
    scale = 1 / evidence.rows.mean_weight
    predicted, observed = scale * measures.totals.predicted[0], scale * measures.totals.observed[0]
    amounts = [response.amount(predicted), response.amount(observed)]
    words = ("little", "much")
    if measures.counts_events:
        response = Response("events")
    if measures.counts_events or (evidence.dist.is_count and not response.unit):
        words = ("few", "many")
        amounts = [
            f"{value:,.0f}" if value >= 10 else f"{value:.2g}" for value in (predicted, observed)
        ]
        amounts[0] += f" {response.given_name}" if response.given_name else ""
    if observed <= 0:
        gap = f"too {words[1]}"
    elif predicted >= 2 * observed:
        gap = f"{predicted / observed:,.1f} times as {words[1]}"
    else:
        share = abs(predicted / observed - 1)
        gap = f"{share:.{0 if share >= 0.01 else 1}%} too {words[int(predicted > observed)]}"
    # A noisy total is no accident if it is far off, and its zeros or sizes are proven to be so.
    parts = finding.sign("total") + finding.sign("sizes") - finding.sign("zeros")
    strength = measures.test().strength[FAULTS.index("total"), 0]
    size = measures.total_size[0]
    is_beyond = abs(strength) > MARGIN or (abs(size) > 1 and parts * np.sign(size) > 0)
    chance = f"which chance {'cannot' if is_beyond else 'can'} explain"
    return f"Predicted {amounts[0]} in total; {amounts[1]} happened: {gap}, {chance}"


def causes(finding: Finding, error: float = np.nan) -> list[Cause]:
    """What is wrong, leaving out each fault that another explains.

    `error` is the region's mean prediction minus its mean outcome, where that is to be told.
    """
    sign, measures = finding.sign, finding.measures
    spread = _spread_sign(finding)
    # More events than predicted mean shorter times.
    level = sign("bias") or (-sign("total") if measures.counts_events else sign("total"))
    said = _zeros(finding)
    if sign("bias"):
        said.append(_bias(finding, error))
    elif sign("total") and measures.counts_events:
        said.append(Cause(f"the model predicts too {'many' if level > 0 else 'few'} events"))
    elif sign("total"):
        said.append(Cause(f"the predicted total is too {'low' if level > 0 else 'high'}"))
    if spread:
        said.append(Cause(f"the intervals are too {'narrow' if spread > 0 else 'wide'}"))
    for side, tail, toward in (("below", "lower", -1), ("above", "upper", 1)):
        if sign(side) not in (0, spread, level * toward):
            amount, length = ("many", "short") if sign(side) > 0 else ("few", "long")
            share, due = getattr(measures, side)[0], 50 * measures.miss_rate
            where = f"outcomes fall {side} the interval"
            exact = f"the {tail} tail is too {length} ({share:.1%} of {where}, not {due:.6g}%)"
            said.append(Cause(exact, f"too {amount} {where}"))
    if sign("sizes") not in (0, level) and not spread:
        size = "larger" if sign("sizes") > 0 else "smaller"
        said.append(Cause(f"the outcomes above zero are {size} than predicted"))
    if sign("spread") and not said:
        said.append(Cause("the forecast is too wide in the middle, though not in the tails"))
    if finding.signs and not said:
        simply = "the chances that it gives to outcomes are off"
        said.append(Cause("the forecast has the wrong shape", simply))
    return said


def _zeros(finding: Finding) -> list[Cause]:
    """Too many or too few zeros, unless that follows from a wrong level."""
    sign, measures = finding.sign, finding.measures
    if measures.totals is None or not sign("zeros") or sign("sizes") == -sign("zeros"):
        return []
    observed = (measures.totals.zeros / measures.weight)[0]
    expected = (measures.totals.expected_zeros / measures.weight)[0]
    if sign("total") == -sign("zeros") and expected > 0.5:
        return []
    words = f"there are too {'many' if sign('zeros') > 0 else 'few'} zeros"
    return [Cause(f"{words} ({observed:.1%} of outcomes, not {expected:.1%})", words)]


def _bias(finding: Finding, error: float) -> Cause:
    sign, size = finding.sign("bias"), abs(finding.measures.bias[0])
    if finding.sign("spread") > 0 and size < finding.measures.spread[0] - 1:
        # A skewed forecast that is too narrow misplaces its median even where its mean is right.
        return Cause(f"most outcomes fall {'above' if sign > 0 else 'below'} the predicted median")
    in_sds = f"{size:.1f}" if size < _GROSS_BIAS else f"over {_GROSS_BIAS}"
    in_units = "" if np.isnan(error) else f" ({_number(abs(error))} on average)"
    words = f"the model predicts too {'low' if sign > 0 else 'high'}"
    return Cause(f"{words}, by {in_sds} sd{in_units}", words)


def _spread_sign(finding: Finding) -> int:
    """1 if the intervals are too narrow, −1 if too wide, and 0 if other faults explain them."""
    sign, measures = finding.sign, finding.measures
    # Heavy or lopsided tails also shrink the clipped scores' spread, as a gross bias does.
    if sign("bias"):
        is_wide = abs(measures.bias[0]) < 1
    else:
        is_wide = max(measures.below[0], measures.above[0]) < measures.miss_rate / 2 / LEAST_TAIL
    if sign("spread") > 0 or (sign("spread") < 0 and is_wide):
        return sign("spread")
    return 0 if sign("bias") or sign("below") or sign("above") else sign("misses")


def _number(value: float) -> str:
    """Three significant digits, or every digit before the point.

    >>> _number(971.49), _number(12345.6), _number(0.012345), _number(2.5)
    ('971', '12,346', '0.0123', '2.50')
    """
    if value == 0 or not 1e-6 <= abs(value) < 1e15:
        return f"{value:.3g}"
    decimals = (
        0 if round(value, 9) == round(value) else max(2 - int(np.floor(np.log10(abs(value)))), 0)
    )
    return f"{value:,.{decimals}f}"
