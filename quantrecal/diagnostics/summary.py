"""The top of the report: answers and tables for any reader, in the response's name and units."""

from __future__ import annotations

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.diagnostics import wording
from quantrecal.diagnostics.assessment import Assessment
from quantrecal.diagnostics.columns import describe
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import MARGIN
from quantrecal.diagnostics.search import Finding
from quantrecal.diagnostics.wording import Response
from quantrecal.plots.page import Answer, Place
from quantrecal.sample.precision import standard_error

#: A smaller change in coverage is left to the table.
_LEAST_SHIFT = 0.03
_QUESTIONS = {
    "model": "Is the model right?",
    "before": "Was the model right?",
    "after": "Is it right now, after recalibration?",
}


def answer(name: str, assessment: Assessment, response: Response) -> Answer:
    """Whether one forecast is right, with its chief faults and any total."""
    found, said = assessment.found, []
    word = {True: "Yes.", None: "Undecided.", False: "No."}[found.calibrated]
    if not found.faults:
        said.append(wording.without_fault(found))
    elif not (found.overall.signs or found.spells):
        word = "Not everywhere."
    if found.spells:
        spell, error = found.spells[0], assessment.bias(found.spells[0])
        size = "" if np.isnan(error) else f", by {response.amount(abs(error))} on average"
        said.append(f"it began to go wrong {wording.dates(assessment)}: {_faults(spell)}{size}")
    if found.overall.signs:
        said.append(f"overall, {_faults(found.overall)}")
    if found.overall.measures.totals is not None:
        said.append(wording.total(assessment, found.overall, response))
    said += _worst_places(assessment, response)
    text = " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in said)
    return Answer(name, _QUESTIONS[name], word, text)


def gain(before: Assessment, after: Assessment, response: Response) -> Answer:
    if not after.evidence.rows.outcome.is_exact:
        return Answer("gain", "What was gained?", "", _gain_in_log_score(before, after))
    rmse = np.sqrt(_ratio(before.errors**2, after.errors**2, after.evidence))
    error = _change(rmse, "smaller", "about the same", "larger")
    widths = _ratio(before.widths, after.widths, after.evidence)
    width = _change(widths, "narrower", "about as wide", "wider")
    text = f"The typical error in {response.name} is {error}, and the intervals are {width}."
    old, new = (each.found.overall.measures.coverage[0] for each in (before, after))
    if abs(new - old) >= _LEAST_SHIFT:
        text += f" They now hold {new:.0%} of outcomes, against {old:.0%} before."
    return Answer("gain", "What was gained?", "", text)


def _gain_in_log_score(before: Assessment, after: Assessment) -> str:
    evidence, kept = after.evidence, after.evidence.rows.weights > 0
    if not np.isfinite([before.log_scores[kept], after.log_scores[kept]]).all():
        return "The two are not comparable, since some outcome was thought impossible."
    gains, weights = before.log_scores[kept] - after.log_scores[kept], evidence.rows.weights[kept]
    error_of = standard_error if evidence.dependence is None else evidence.dependence.standard_error
    mean = np.average(gains, weights=weights)
    ratio = np.exp(mean) if abs(mean) > MARGIN * error_of(gains, weights) else 1.0
    change = _change(ratio, "lower", "about the same", "higher")
    return f"The chance that the forecast gave to a typical row's outcome is {change}."


def scores(regions: pd.DataFrame, response: Response, level: str) -> dict[str, list[str]]:
    """Each forecast's chief figures over all rows, from `Tables.regions`."""
    whole = regions.drop_duplicates("forecast")
    return {
        "Typical error": [response.amount(value) for value in whole["rmse"]],
        f"Width of {level} intervals": [response.amount(value) for value in whole["width"]],
        f"Inside them (aim: {level})": [f"{value:.1%}" for value in whole["coverage"]],
    }


def censored_scores(regions: pd.DataFrame, level: str) -> dict[str, list[str]]:
    """`scores` for censored outcomes, which have no errors. Only some have a count of events."""
    whole = regions.drop_duplicates("forecast")
    counts = {"Events predicted": whole["predicted"], "Events seen": whole["observed"]}
    found = {
        name: [f"{value:,.0f}" for value in values]
        for name, values in counts.items()
        if values.notna().all()
    }
    return found | {f"Inside {level} intervals": [f"{value:.1%}" for value in whole["coverage"]]}


def places(
    regions: pd.DataFrame, response: Response, has_totals: bool, is_exact: bool
) -> list[Place]:
    """`Tables.regions` in words."""
    forecasts = regions["forecast"].nunique()
    faulty = set(regions["forecast"][regions["fault"] != ""])
    result = []
    for start in range(0, len(regions), forecasts):
        records = regions[start : start + forecasts].to_dict("records")
        lines = {}
        for record in records:
            error = response.error(record["error"])
            total = f"predicted total {response.amount(record['predicted'])}" if has_totals else ""
            if not is_exact:
                error, total = _events(record["predicted"], record["observed"]), ""
            fault = record["fault"] or "no fault found"
            if start == 0 and not record["fault"] and record["forecast"] in faulty:
                fault = "only those below"
            lines[record["forecast"]] = [error, total, f"{record['coverage']:.1%}", fault]
        first = records[0]
        notes = [f"{first['rows']:,} rows"]
        if has_totals and is_exact:
            notes.append(f"observed total {response.amount(first['observed'])}")
        if first["part_of"]:
            notes.append(f"the worst part of {first['part_of']}")
        result.append(Place(first["where"], ", ".join(notes), lines))
    return result


def _events(predicted: float, observed: float) -> str:
    if np.isnan(predicted):
        return "hidden by censoring"
    return f"{predicted:,.0f} events predicted, {observed:,.0f} seen"


def _worst_places(assessment: Assessment, response: Response) -> list[str]:
    """The costliest bias, or else the regions, of which those with one fault are named together."""
    if assessment.costliest is not None:
        region = assessment.costliest[0]
        where = f"for {describe(region)}, " if region else ""
        average = response.error(assessment.error(region))
        return [f"{where}predictions of {response.name} are {average} on average"]
    by_fault: dict[str, list[str]] = {}
    for finding in assessment.found.regions:
        by_fault.setdefault(_faults(finding), []).append(describe(finding.region))
    return [f"for {', for '.join(places)}, {fault}" for fault, places in by_fault.items()][:2]


def _faults(finding: Finding) -> str:
    """The first two. The table has them all."""
    return ", and ".join(cause.words for cause in wording.causes(finding)[:2])


def _ratio(before: Array, after: Array, evidence: Evidence) -> float:
    """Of the means. It is 1 if chance can explain their difference, paired row by row."""
    rows, kept = evidence.rows, evidence.rows.weights > 0
    old, new = rows.average(before), rows.average(after)
    if not (0 < old < np.inf and new < np.inf):
        return 1.0 if new == old == 0 else np.nan
    error_of = standard_error if evidence.dependence is None else evidence.dependence.standard_error
    error = error_of(after[kept] - before[kept], rows.weights[kept])
    return new / old if abs(new - old) > MARGIN * error else 1.0


def _change(ratio: float, less: str, same: str, more: str) -> str:
    if np.isnan(ratio):
        return "not comparable"
    size = f"{abs(ratio - 1):,.0%}"
    return same if size == "0%" else f"{size} {less if ratio < 1 else more}"
