"""One forecast with its findings, and their sizes in the units of y."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.diagnostics import wording
from quantrecal.diagnostics.columns import Region
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import MARGIN
from quantrecal.diagnostics.search import Finding, search

#: A part of a region is worth naming if its mean error is this many times the region's.
_MUCH_WORSE = 1.25


class Judged:
    """One forecast's evidence, and what the search found in it."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.found = search(evidence)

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
