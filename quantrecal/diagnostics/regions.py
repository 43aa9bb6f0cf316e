"""Each forecast's errors in the units of y: over all rows, and wherever any of them has a fault."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from quantrecal.checks import Array
from quantrecal.diagnostics import wording
from quantrecal.diagnostics.columns import Region, describe, rows_in
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import MARGIN
from quantrecal.diagnostics.search import Finding, Search, search
from quantrecal.sample.precision import standard_error

#: A part of a region is worth naming if its mean error is this many times the region's.
_MUCH_WORSE = 1.25


class Judged:
    """One forecast's evidence, and what the search found in it."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.found: Search = search(evidence)

    def error(self, region: Region) -> float:
        """The mean prediction minus the mean outcome."""
        return self.evidence.rows.average(self.evidence.errors, region)

    def bias(self, finding: Finding) -> float:
        """The `error` of a biased finding. It is NaN for others, which spares the means."""
        return self.error(finding.conditions) if finding.signs["bias"] else np.nan

    def statement(self, finding: Finding) -> str:
        """A finding's line in the verdict."""
        said = wording.sentence(finding, self.bias(finding))
        part = self.costliest_part(finding)
        return said if part is None else f"{said} {wording.worst_part(part, self.error(part))}"

    def costliest_part(self, finding: Finding) -> Region | None:
        """The `costliest` rows, if they are a part of this finding's."""
        part, holder = self.costliest or (None, None)
        return part if holder is finding and part != finding.conditions else None

    @cached_property
    def widths(self) -> Array:
        lower, upper = self.evidence.dist.interval(1 - self.evidence.rows.miss_rate)
        return upper - lower

    @cached_property
    def costliest(self) -> tuple[Region, Finding] | None:
        """The biased rows with the largest mean error, and the finding that holds them."""
        biased = [f for f in self.found.faults if self.bias(f) * f.signs["bias"] < 0]
        parts = [(self._worst_part(finding), finding) for finding in biased]
        return max(parts, key=lambda part: abs(self.error(part[0])), default=None)

    def _worst_part(self, finding: Finding) -> Region:
        """The bin of a biased run that is plainly the furthest off, or else the whole region."""
        if len(finding.conditions) != 1:
            return finding.conditions
        column, start, stop = finding.conditions[0]
        sign = finding.signs["bias"]
        strengths = sign * self.evidence.measure_bins(column).test().strength[0]
        parts = [((column, j, j + 1),) for j in range(start, stop) if strengths[j] > MARGIN]
        worst = max(parts, key=lambda part: -sign * self.error(part), default=finding.conditions)
        is_worse = self.error(worst) / self.error(finding.conditions) > _MUCH_WORSE
        return worst if is_worse else finding.conditions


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
