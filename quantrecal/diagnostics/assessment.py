"""One forecast with its findings, and their sizes in the units of y."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Region
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import MARGIN
from quantrecal.diagnostics.search import Finding, search
from quantrecal.scores.proper import log_score

#: A part of a region is worth naming if its mean error is this many times the region's.
_MUCH_WORSE = 1.25


class Assessment:
    """One forecast's evidence, and what the search found in it."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.found = search(evidence)

    @cached_property
    def errors(self) -> Array:
        """Each row's predicted mean minus its outcome. NaN where some outcomes are censored."""
        if not self.evidence.rows.outcome.is_exact:
            return np.full(len(self.evidence.scores), np.nan)
        return self.evidence.dist.mean() - self.evidence.rows.y

    @cached_property
    def widths(self) -> Array:
        lower, upper = self.evidence.dist.interval(1 - self.evidence.rows.miss_rate)
        # A survival curve without a tail may have both ends at infinity.
        return upper - np.where(lower < np.inf, lower, 0)

    @cached_property
    def log_scores(self) -> Array:
        return log_score(self.evidence.rows.outcome, self.evidence.dist)

    def error(self, region: Region) -> float:
        """The mean prediction minus the mean outcome."""
        return self.evidence.rows.average(self.errors, region)

    def bias(self, finding: Finding) -> float:
        """The `error` of a finding whose scores are biased the same way, and otherwise NaN."""
        error = self.error(finding.region) if finding.sign("bias") else np.nan
        return error if np.isfinite(error) and error * finding.sign("bias") < 0 else np.nan

    @cached_property
    def costliest(self) -> tuple[Region, Finding] | None:
        """The biased rows with the largest mean error, and the finding that holds them."""
        findings = [self.found.overall, *self.found.regions]
        parts = [(self._worst_part(each), each) for each in findings if abs(self.bias(each)) > 0]
        return max(parts, key=lambda part: abs(self.error(part[0])), default=None)

    def costliest_part(self, finding: Finding) -> Region | None:
        """The `costliest` rows, if they are a part of this finding's."""
        part, holder = self.costliest or (None, None)
        return part if holder is finding and part != finding.region else None

    def _worst_part(self, finding: Finding) -> Region:
        """The bin of a biased run that is clearly the furthest off, or else the whole region."""
        if len(finding.region) != 1:
            return finding.region
        column, start, stop = finding.region[0]
        sign = finding.sign("bias")
        strengths = sign * self.evidence.measure_bins(column).test().strength[0]
        parts = [((column, j, j + 1),) for j in range(start, stop) if strengths[j] > MARGIN]
        worst = max(parts, key=lambda part: -sign * self.error(part), default=finding.region)
        is_worse = self.error(worst) / self.error(finding.region) > _MUCH_WORSE
        return worst if is_worse else finding.region
