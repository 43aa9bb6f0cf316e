"""Look for faults overall, along each column and in boxes, allowing for every look."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.checks import Array
from quantrecal.diagnostics.boxes import find_boxes
from quantrecal.diagnostics.columns import Region, rows_in
from quantrecal.diagnostics.drift import Drift, find_drift
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import (
    FAULTS,
    FEWEST_ROWS,
    LEAST_GAP,
    SCORE_TERMS,
    Measures,
    Tests,
)
from quantrecal.diagnostics.totals import TOTAL_TESTS, Total, wrong_total
from quantrecal.scores.frosini import FrosiniResult, frosini_test

#: The chance of calling a right forecast wrong is at most this. The whole, the runs of bins
#: and the boxes get a third each, which Bonferroni's rule divides among their tests. Half of
#: the whole's third goes to its total.
FALSE_ALARMS = 0.05
MOST_FINDINGS = 5

#: Fewer effective rows would miss a bias of 0.7 sd on every row, so they clear no forecast.
_FEWEST_TO_CLEAR = 20
#: The faults and the shape, which share half of the whole's error rate.
_WHOLE_TESTS = 2 * (len(FAULTS) + 1)
_MOST_A_COLUMN = 3
#: A fault is no echo of others if it stays significant without them, or keeps this much strength.
_NO_ECHO = 0.8
#: Columns that are this alike tell the same story.
_TWINS = 0.95
#: The search for boxes can find the calibration rows' noise, which both halves of the test
#: rows share. So a box allows for this many times the noise of other regions.
_SEARCHED_NOISE = 2.0
#: In the ranking, a box makes up for having half its rows, and a feature tells the user more than
#: the prediction does.
_BOX_BONUS, _PREDICTION_PENALTY = 1.3, 0.8


@dataclass(frozen=True)
class Finding:
    """A region, its measures, and the sign of each of `FAULTS` that it has (0 for none)."""

    conditions: Region
    measures: Measures
    signs: dict[str, int]
    #: Whether Frosini's test finds a fault of some size beyond bias. Only the whole has one.
    misshapen: bool = False
    #: The total, if it is far off. Likewise only the whole has one.
    total: Total | None = None

    @property
    def faulty(self) -> bool:
        wrong_in_total = self.total is not None and self.total.significant
        return self.misshapen or wrong_in_total or any(self.signs.values())


@dataclass(frozen=True)
class Search:
    frosini: FrosiniResult
    #: The mean distance between the calibration curve and the diagonal.
    gap: float
    overall: Finding
    #: Faulty regions, each of which adds something to those before it.
    regions: list[Finding]
    #: How many regions were judged.
    looked_at: int
    drift: Drift | None
    #: The strength that a fault must pass along one column.
    critical: float

    @property
    def calibrated(self) -> bool | None:
        """None if no fault was found, but the rows cannot clear the forecast either."""
        if self.faults:
            return False
        return None if self.too_few_rows or self.total_in_doubt else True

    @property
    def faults(self) -> list[Finding]:
        """The whole if it is faulty, and then the regions."""
        return [finding for finding in [self.overall, *self.regions] if finding.faulty]

    def look_at(self, evidence: Evidence, region: Region) -> Finding:
        """What this search found in any region, or would have."""
        for finding in [self.overall, *self.regions]:
            if finding.conditions == region:
                return finding
        measures = evidence.measure(rows_in(region))
        # A box that it never tested may not contradict a search that found nothing.
        critical = self.critical if self.faults else np.inf
        return Finding(region, measures, _signs(measures.test(), critical))

    @property
    def too_few_rows(self) -> bool:
        return bool(self.overall.measures.effective_rows[0].round() < _FEWEST_TO_CLEAR)

    @property
    def total_in_doubt(self) -> bool:
        return self.overall.total is not None and self.overall.total.suspect


def search(evidence: Evidence) -> Search:
    overall, frosini, gap = _judge_whole(evidence)
    candidates = _Candidates(evidence)
    strengths = candidates.faults()
    drift = candidates.drift(strengths.any(axis=0))
    # Mending the whole, and each region in turn, keeps their echoes from being reported.
    rest, to_mend = evidence, [overall] if overall.faulty else []
    regions: list[Finding] = []
    while strengths.any() and len(regions) < MOST_FINDINGS:
        for finding in to_mend:
            rest = rest.mended(finding.conditions)
        priority = candidates.remaining(strengths, rest).max(axis=0) * candidates.importance
        if priority.max() <= 0:
            break
        to_mend = [candidates.finding(int(priority.argmax()))]
        regions += to_mend
        strengths[:, candidates.repeats(regions)] = 0
    return Search(frosini, gap, overall, regions, candidates.judged, drift, candidates.run_critical)


def _judge_whole(evidence: Evidence) -> tuple[Finding, FrosiniResult, float]:
    """The finding for all rows, with Frosini's test and its effect size."""
    whole = evidence.measure()
    critical = _critical(_WHOLE_TESTS)
    scores = evidence.quantiles(round(whole.weighted[0]))
    # Frosini's test sees as many quantiles as independent rows of the same worth would give.
    worth = evidence.quantiles(round(whole.tested[0]))
    calibration_size = whole.calibrated_on[0] if any(evidence.noise) else None
    misshapen = _gap(scores - whole.bias) > LEAST_GAP and frosini_test(
        ndtr(worth - whole.bias), calibration_size
    ).pvalue < 2 * ndtr(-critical)
    total = wrong_total(evidence, _critical(2 * TOTAL_TESTS))
    overall = Finding((), whole, _signs(whole.test(), critical), bool(misshapen), total)
    return overall, frosini_test(ndtr(worth), calibration_size), _gap(scores)


class _Candidates:
    """Every run of bins, and then the boxes, which are scored on rows that did not choose them."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, rows = evidence, evidence.rows
        self.columns = rows.columns
        self.boxes = find_boxes(evidence)
        self.conditions = [
            ((column, start, stop),)
            for column in self.columns
            for start, stop in column.runs.T.tolist()
        ] + self.boxes
        self.is_box = np.array([len(conditions) > 1 for conditions in self.conditions])
        self.in_boxes = [rows_in(box) & evidence.halves[1] for box in self.boxes]
        self.sums = self._sum(evidence.terms)
        self.pairs = np.hstack(
            [evidence.pairs_along(column, column.runs) for column in self.columns]
            + [evidence.pairs(inside) for inside in self.in_boxes]
        )
        measures = self._measure(self.sums)
        self.open = (measures.weighted >= FEWEST_ROWS) & (measures.rows < evidence.sums()[0])
        self.judged = int(self.open.sum())
        self.run_critical = _critical(len(FAULTS) * self.judged)
        box_critical = _critical(len(FAULTS) * len(self.boxes))
        self.critical = np.where(self.is_box, box_critical, self.run_critical)

    def faults(self) -> Array:
        """Each fault's signed strength in each region; 0 unless it is significant and large."""
        strength, large = self._measure(self.sums).test()
        return strength * (large & (abs(strength) > self.critical) & self.open)

    def remaining(self, faults: Array, mended: Evidence) -> Array:
        """The strength that each of `faults` keeps once others are mended; 0 if it was an echo."""
        sums, faulty = self.sums.copy(), np.flatnonzero(faults.any(axis=0))
        if mended is not self.evidence:
            sums[SCORE_TERMS] = self._sum(mended.terms[SCORE_TERMS])
        strength, large = self._measure(sums, faulty).test()
        left = np.zeros(faults.shape)
        left[:, faulty] = np.sign(faults[:, faulty]) * strength * large
        return left * (left > np.minimum(self.critical, _NO_ECHO * abs(faults)))

    def drift(self, faulty: Array) -> Drift | None:
        """From the `faulty` regions that run from some time to the end."""
        timeline = self.evidence.rows.timeline
        if timeline is None:
            return None
        time = timeline.column
        runs = [self.conditions[index][0] for index in np.flatnonzero(faulty & ~self.is_box)]
        end = len(time.labels)
        starts = [start for column, start, stop in runs if column is time and stop == end]
        # Each boundary between two bins may show a change in bias or in spread.
        return find_drift(self.evidence, timeline, starts, _critical(2 * end))

    def repeats(self, reported: list[Finding]) -> Array:
        """The regions that would add little to the last one `reported`.

        They share bins with it, or lie along a column that moves with its own, or along its own
        once that has had its share of the findings.
        """
        last = reported[-1].conditions
        spent = set()
        if len(last) == 1:
            own = last[0][0]
            spent = {c for c in self.columns if own.likeness(c) > _TWINS} - {own}
            if sum(finding.conditions[0][0] is own for finding in reported) >= _MOST_A_COLUMN:
                spent.add(own)
        along_spent = np.array([conditions[0][0] in spent for conditions in self.conditions])
        return along_spent & ~self.is_box | [_overlap(last, other) for other in self.conditions]

    def finding(self, index: int) -> Finding:
        measures = self._measure(self.sums, slice(index, index + 1))
        return Finding(
            self.conditions[index], measures, _signs(measures.test(), self.critical[index])
        )

    @cached_property
    def importance(self) -> Array:
        """The factor that turns a fault's strength into its rank.

        A fault adds about its squared strength times the rows' sd to the total CRPS, in the units
        of y. So the dearest faults come first, and not those of many cheap rows.
        """
        rows = self.evidence.rows
        spread = np.where(np.isfinite(rows.spread), rows.spread, 0)
        weight, total = self.sums[1], self._sum((rows.weights * spread)[None])[0]
        tiny = np.finfo(float).tiny
        cost = np.sqrt(np.maximum(total / np.maximum(weight, tiny), tiny))
        by_model = np.array([region[0][0] in rows.predicted for region in self.conditions])
        return cost * np.select([self.is_box, by_model], [_BOX_BONUS, _PREDICTION_PENALTY], 1.0)

    def _sum(self, terms: Array) -> Array:
        """The sum of each of `terms` over every region."""
        along = [column.sum_runs(terms) for column in self.columns]
        in_boxes = [terms[:, inside].sum(axis=1, keepdims=True) for inside in self.in_boxes]
        return np.hstack(along + in_boxes)

    def _measure(self, sums: Array, regions: Array | slice = slice(None)) -> Measures:
        measures = self.evidence.measure_sums(sums[:, regions], self.pairs[:, regions])
        # Half of a box's rows stand for all of its share of the calibration rows.
        factor = np.where(
            self.is_box[regions] & (self.evidence.noise[1] > 0), 2 / _SEARCHED_NOISE, 1
        )
        return replace(measures, calibrated_on=measures.calibrated_on * factor)


def _overlap(first: Region, second: Region) -> bool:
    return len(first) == len(second) and all(
        a is b and max(a_start, b_start) < min(a_stop, b_stop)
        for (a, a_start, a_stop), (b, b_start, b_stop) in zip(first, second, strict=True)
    )


def _critical(tests: int) -> float:
    """The strength that each of so many two-sided tests must pass, within their family's third."""
    return float(-ndtri(FALSE_ALARMS / 3 / max(tests, 1) / 2))


def _signs(tests: Tests, critical: float) -> dict[str, int]:
    signs = np.sign(tests.strength) * (tests.large & (abs(tests.strength) > critical))
    return dict(zip(FAULTS, signs[:, 0].astype(int).tolist(), strict=True))


def _gap(sorted_scores: Array) -> float:
    evenly = (np.arange(len(sorted_scores)) + 0.5) / len(sorted_scores)
    return float(abs(ndtr(sorted_scores) - evenly).mean())
