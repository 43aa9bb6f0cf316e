"""Each forecast's errors in the units of y: over all rows, and wherever any of them has a fault."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.diagnostics import wording
from quantrecal.diagnostics.columns import Region, describe, rows_in
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import MARGIN
from quantrecal.diagnostics.judged import Judged
from quantrecal.sample.precision import standard_error


def region_table(forecasts: dict[str, Judged]) -> pd.DataFrame:
    """See `Tables.regions`."""
    records = []
    for region, parent in _listed(forecasts).items():
        for name, judged in forecasts.items():
            evidence, rows = judged.evidence, judged.evidence.rows
            measures = evidence.measure((rows.weights > 0) & rows_in(region))
            finding = judged.found.look_at(evidence, parent)
            causes = wording.plain_causes(finding) if finding.faulty else []
            record = {
                "forecast": name,
                "where": describe(region),
                "part_of": "" if region == parent else describe(parent),
                "rows": int(measures.rows[0]),
                "error": judged.error(region),
                "rmse": np.sqrt(rows.average(evidence.errors**2, region)),
                "coverage": measures.coverage[0],
                "width": rows.average(judged.widths, region),
                "fault": "; ".join(causes),
            }
            records.append(record)
    return pd.DataFrame(records)


def _listed(forecasts: dict[str, Judged]) -> dict[Region, Region]:
    """Each region of the table, and the one that was tested for it: itself, or one around it."""
    listed: dict[Region, Region] = {(): ()}
    for judged in forecasts.values():
        for finding in judged.found.regions:
            listed[finding.conditions] = finding.conditions
            if (part := judged.costliest_part(finding)) is not None:
                listed.setdefault(part, finding.conditions)
    return listed


class Gain(NamedTuple):
    """After over before. Each is 1 where chance could explain the difference, or NaN."""

    rmse: float
    width: float

    @classmethod
    def between(cls, before: Judged, after: Judged) -> Gain:
        squares = _ratio(before.evidence.errors**2, after.evidence.errors**2, after.evidence)
        return cls(np.sqrt(squares), _ratio(before.widths, after.widths, after.evidence))


def _ratio(before: Array, after: Array, evidence: Evidence) -> float:
    """Of the means, if the difference, paired row by row, is beyond chance."""
    rows, kept = evidence.rows, evidence.rows.weights > 0
    old, new = rows.average(before), rows.average(after)
    if not (0 < old < np.inf and new < np.inf):
        return 1.0 if new == old == 0 else np.nan
    error_of = standard_error if evidence.dependence is None else evidence.dependence.standard_error
    error = error_of(after[kept] - before[kept], rows.weights[kept])
    return new / old if abs(new - old) > MARGIN * error else 1.0
