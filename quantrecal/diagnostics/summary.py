"""The top of the report: plain answers and tables, in the response's own name and units."""

from __future__ import annotations

import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal.diagnostics import wording
from quantrecal.diagnostics.columns import describe
from quantrecal.diagnostics.judged import Judged
from quantrecal.diagnostics.regions import Gain
from quantrecal.diagnostics.search import Finding
from quantrecal.plots.page import Answer, Place

#: A smaller change in a score is no gain or loss to speak of.
_LEAST_CHANGE = 0.01
#: A smaller change in coverage is left to the table.
_LEAST_SHIFT = 0.03
_QUESTIONS = {
    "model": "Is the model right?",
    "before": "Was the model right?",
    "after": "Is it right now, after recalibration?",
}


class Response(NamedTuple):
    given_name: str | None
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
        number, unit = wording.number(value), str(self.unit)
        if unit and unicodedata.category(unit[-1]) == "Sc":
            # Money has two decimals or none.
            return unit + (f"{value:,.0f}" if abs(value) >= 10 else number)
        return number + unit if unit in ("", "%") else f"{number} {unit}"

    def error(self, value: float) -> str:
        if value == 0 or not np.isfinite(value):
            return self.amount(value)
        return f"{self.amount(abs(value))} too {'high' if value > 0 else 'low'}"


def answer(name: str, judged: Judged, response: Response) -> Answer:
    """Whether one forecast is right, with its chief faults."""
    found = judged.found
    if found.calibrated is None:
        word, sentences = "Cannot tell.", [wording.doubt(found)]
    elif found.calibrated:
        word, sentences = "Yes.", ["no fault was found that is large enough to matter"]
        if wording.has_few_rows(found):
            sentences.append("so little evidence can show only gross faults, though")
    else:
        word = "No." if found.overall.faulty else "Not everywhere."
        sentences = _chief_faults(judged, response)
    if not found.overall.faulty:
        # A total that is far off is worth knowing, even where it is no proven fault.
        sentences += wording.plain_causes(found.overall)
    return Answer(name, _QUESTIONS[name], word, _joined(sentences))


def gain(before: Judged, after: Judged, response: Response) -> Answer:
    ratios = Gain.between(before, after)
    error = _change(ratios.rmse, "smaller", "about the same", "larger")
    width = _change(ratios.width, "narrower", "about as wide", "wider")
    text = f"The typical error in {response.name} is {error}, and the intervals are {width}."
    old, new = (each.found.overall.measures.coverage[0] for each in (before, after))
    if abs(new - old) >= _LEAST_SHIFT:
        text += f" They now hold {new:.0%} of outcomes, against {old:.0%} before."
    return Answer("gain", "What was gained?", "", text)


def scores(regions: pd.DataFrame, response: Response, level: str) -> dict[str, list[str]]:
    """Each forecast's chief figures over all rows, from `Tables.regions`."""
    whole = regions.drop_duplicates("forecast")
    return {
        "Typical error": [response.amount(value) for value in whole["rmse"]],
        f"Width of {level} intervals": [response.amount(value) for value in whole["width"]],
        f"Inside them (aim: {level})": [f"{value:.1%}" for value in whole["coverage"]],
    }


def places(regions: pd.DataFrame, response: Response) -> list[Place]:
    """`Tables.regions` in words."""
    forecasts = regions["forecast"].nunique()
    result = []
    for start in range(0, len(regions), forecasts):
        records = regions[start : start + forecasts].to_dict("records")
        where, part_of, rows = (records[0][key] for key in ("where", "part_of", "rows"))
        lines = {
            record["forecast"]: [
                response.error(record["error"]),
                f"{record['coverage']:.1%}",
                "" if part_of else record["fault"] or "no fault found",
            ]
            for record in records
        }
        note = f"{rows:,} rows" + (f", the worst part of {part_of}" if part_of else "")
        result.append(Place(where, note, lines))
    return result


def _chief_faults(judged: Judged, response: Response) -> list[str]:
    """The fault of the whole, the costliest bias or else the first region's fault, and a drift."""
    found, said = judged.found, []
    region, biased = judged.costliest or ((), None)
    if found.overall.faulty:
        said.append(f"overall, {_faults(found.overall)}")
    if biased is not None:
        where = f"for {describe(region)}, " if region else ""
        error = response.error(judged.error(region))
        said.append(f"{where}predictions of {response.name} are {error} on average")
    elif found.regions:
        said.append(f"for {describe(found.regions[0].conditions)}, {_faults(found.regions[0])}")
    if found.drift is not None:
        said.append(f"it began to go wrong at about {wording.onset(found.drift)}")
    return said


def _faults(finding: Finding) -> str:
    """The first two. The table has them all."""
    return ", and ".join(wording.plain_causes(finding)[:2])


def _change(ratio: float, less: str, same: str, more: str) -> str:
    if np.isnan(ratio):
        return "not comparable"
    if abs(ratio - 1) < _LEAST_CHANGE:
        return same
    return f"{abs(ratio - 1):,.0%} {less if ratio < 1 else more}"


def _joined(sentences: list[str]) -> str:
    return " ".join(f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences)
