"""Search for faults overall, over time, along each column and in boxes, allowing for every test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from quantrecal.checks import Array
from quantrecal.diagnostics.boxes import find_boxes
from quantrecal.diagnostics.columns import Binned, Region, rows_in
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import (
    FALSE_ALARMS,
    FAULTS,
    FEWEST_ROWS,
    LEAST_BIAS,
    LEAST_GAP,
    LEAST_RATIO,
    LEAST_TAIL,
    MOST_FINDINGS,
    Measures,
    critical_value,
)
from quantrecal.diagnostics.timeline import Spell
from quantrecal.scores.frosini import FrosiniResult, frosini_test

#: Fewer effective rows would miss a bias of 0.7 sd on every row, so they clear no forecast.
_FEWEST_TO_CLEAR = 20
#: A feature tells the user more than the prediction does, so the prediction ranks this much lower.
_PREDICTION_PENALTY = 0.5
#: Columns that are this alike tell the same story, so only one of them is reported.
_TWINS = 0.95


@dataclass(frozen=True)
class Finding:
    """A region, its measures, and the sign of each fault that it has.

    The faults are those of `FAULTS`, and for the whole also "shape".
    """

    region: Region
    measures: Measures
    signs: dict[str, int]

    def sign(self, fault: str) -> int:
        return self.signs.get(fault, 0)


@dataclass(frozen=True)
class Search:
    frosini: FrosiniResult
    #: The mean distance between the calibration curve and the diagonal.
    gap: float
    overall: Finding
    #: The whole, with the faults that are estimated at over twice their least size.
    suspected: Finding
    #: The faulty spells of time, the latest first, and then the other faulty regions. Each of
    #: those adds something to the ones before it.
    spells: list[Finding]
    regions: list[Finding]
    #: How many regions were tested, and the largest critical value among them.
    tested: int
    critical: float

    @property
    def calibrated(self) -> bool | None:
        """None if no fault was found, but the rows cannot clear the forecast either."""
        if self.faults:
            return False
        return None if self.too_few_rows or self.suspected.signs else True

    @property
    def faults(self) -> list[Finding]:
        return [each for each in [self.overall, *self.spells, *self.regions] if each.signs]

    @property
    def too_few_rows(self) -> bool:
        return bool(self.overall.measures.effective_rows[0].round() < _FEWEST_TO_CLEAR)

    def look_at(self, evidence: Evidence, region: Region) -> Finding:
        """What this search found in any region, or would have."""
        for finding in [self.overall, *self.faults]:
            if finding.region == region:
                return finding
        measures = evidence.measure(rows_in(region))
        # A region that was never tested may not contradict a search that found nothing.
        critical = self.critical if self.faults and self.tested else np.inf
        return Finding(region, measures, _signs(measures.test().proven(critical)))


def search(evidence: Evidence) -> Search:
    """Each fault that is reported is mended before the next is chosen, so none is told twice."""
    spells = [_spell_finding(evidence, spell) for spell in reversed(evidence.spells)]
    spells = spells[:MOST_FINDINGS]
    rest = evidence.mended(*(spell.region for spell in evidence.spells))
    overall, suspected = _test_whole(evidence, rest)
    if overall.signs:
        rest = rest.mended(())
    candidates = _Candidates(evidence)
    faults = candidates.measure(evidence).test().proven(candidates.critical)
    if evidence.timeline is not None and spells:
        faults[:, candidates.along(evidence.timeline.column)] = 0
    regions: list[Finding] = []
    while faults.any() and len(regions) < MOST_FINDINGS:
        left = candidates.remaining(rest)
        priority = (np.sign(faults) * left).max(axis=0) * candidates.importance()
        if priority.max() <= 0:
            break
        best = int(priority.argmax())
        region = candidates.regions[best]
        regions.append(Finding(region, evidence.measure(rows_in(region)), _signs(faults[:, best])))
        faults[:, candidates.repeats(region)] = 0
        rest = rest.mended(region)
    frosini, gap = _test_uniformity(evidence, shift=0)
    tested = candidates.critical[np.isfinite(candidates.critical)]
    critical = tested.max(initial=0)
    return Search(frosini, gap, overall, suspected, spells, regions, len(tested), critical)


def _spell_finding(evidence: Evidence, spell: Spell) -> Finding:
    measures = evidence.measure(rows_in(spell.region))
    others = _signs(measures.test().proven(critical_value(len(FAULTS))))
    return Finding(spell.region, measures, others | {spell.found.fault: spell.found.sign})


def _test_whole(evidence: Evidence, mended: Evidence) -> tuple[Finding, Finding]:
    """The whole with its proven faults, and with its suspected ones. `mended` lacks the spells."""
    whole, rest = evidence.measure(), mended.measure()
    critical = critical_value(len(FAULTS) + 2)
    proven = whole.test().proven(critical)
    signs = _signs(proven * (proven * rest.test().proven(critical) > 0))
    frosini, gap = _test_uniformity(mended, shift=rest.bias[0])
    if gap > LEAST_GAP and frosini.pvalue < 2 * ndtr(-critical):
        signs["shape"] = 1
    if whole.total_size[0] > 1 and _extremes(mended) > critical:
        signs["total"] = 1

    # Each estimate is in multiples of its least size. Too few misses are left to the spread,
    # since a small sample often has none.
    sizes = {
        "bias": whole.bias[0] / LEAST_BIAS,
        "spread": np.emath.logn(LEAST_RATIO, whole.spread[0]),
        "shape": gap / LEAST_GAP,
    }
    for side, share in (("below", whole.below[0]), ("above", whole.above[0])):
        sizes[side] = np.emath.logn(LEAST_TAIL, max(2 * share / whole.miss_rate, 1))
    # No outcome at all is no sign of a fault where none was likely.
    if whole.test().strength[FAULTS.index("total"), 0] or np.isfinite(whole.total_size[0]):
        sizes["total"] = whole.total_size[0]
    suspected = {fault: int(np.sign(size)) for fault, size in sizes.items() if abs(size) > 2}
    return Finding((), whole, signs), Finding((), whole, suspected)


def _extremes(evidence: Evidence) -> float:
    """The strength of an excess of scores so high that half a row is due to have one.

    A forecast whose tail is cut short may miss much of the total through a handful of rows.
    """
    whole = evidence.measure()
    due = 0.5 / whole.effective_rows[0]
    share = evidence.rows.average(evidence.scores > -ndtri(due))
    return float(whole.share_against(np.array([share]), due)[0])


def _test_uniformity(evidence: Evidence, shift: float) -> tuple[FrosiniResult, float]:
    """Frosini's test of the scores less `shift`, and the mean gap that goes with it."""
    whole = evidence.measure()
    pits = ndtr(evidence.quantiles(round(whole.weighted[0])) - shift)
    gap = abs(pits - (np.arange(len(pits)) + 0.5) / len(pits)).mean()
    # The test sees as many quantiles as independent rows of the same worth would give.
    thinned = ndtr(evidence.quantiles(round(whole.tested[0])) - shift)
    calibration_size = None if evidence.dist.origin is None else whole.calibrated_on[0]
    return frosini_test(thinned, calibration_size), float(gap)


class _Candidates:
    """Every run of bins, and then the boxes, which are tested on rows that did not choose them."""

    def __init__(self, evidence: Evidence) -> None:
        self.rows = evidence.rows
        self.columns = self.rows.columns
        boxes = find_boxes(evidence)
        self.in_boxes = [rows_in(box) & evidence.halves[1] for box in boxes]
        runs = [
            ((column, start, stop),)
            for column in self.columns
            for start, stop in column.runs.T.tolist()
        ]
        self.regions: list[Region] = [*runs, *boxes]
        self.pairs = np.hstack(
            [evidence.pairs_along(column, column.runs) for column in self.columns]
            + [evidence.pairs(inside) for inside in self.in_boxes]
        )
        # The columns get equal shares of the error rate, so one with many levels costs no other.
        counts = [column.runs.shape[1] for column in self.columns]
        shares = np.repeat(counts, counts) * len(self.columns)
        self.tests = np.append(shares, np.full(len(boxes), len(boxes)))
        measures = self.measure(evidence)
        is_part = (measures.weighted >= FEWEST_ROWS) & (measures.rows < evidence.measure().rows)
        applicable = measures.test().strength.any(axis=1).sum()
        self.critical = np.where(is_part, critical_value(applicable * self.tests), np.inf)

    def measure(self, evidence: Evidence) -> Measures:
        return evidence.measure_sums(self._sum(evidence.terms), self.pairs)

    def remaining(self, mended: Evidence) -> Array:
        """The strength that each fault keeps once others are `mended`, or 0 if it was their echo.

        To repeat a fault is no false alarm, so the bar is lower than that for proving one. Where
        a column's categories differ beyond chance, by a chi-squared test, there is no bar: the
        few that are wrong may well be what makes the whole wrong.
        """
        tests = self.measure(mended).test()
        left = tests.proven(critical_value(self.tests, FALSE_ALARMS))
        for column in self.columns:
            if column.edges is None:
                squares = np.square(mended.measure_bins(column).test().strength).sum(axis=1)
                varies = chdtrc(len(column.labels), squares) < FALSE_ALARMS / len(self.columns)
                left = np.where(np.outer(varies, self.along(column)), tests.strength, left)
        return left

    def repeats(self, reported: Region) -> Array:
        """A mask of the regions that overlap this one, or lie along a near copy of its column."""
        repeats = np.array([_overlap(reported, other) for other in self.regions])
        for column in self.columns:
            own = reported[0][0]
            if len(reported) == 1 and column is not own and own.likeness(column) > _TWINS:
                repeats |= self.along(column)
        return repeats

    def along(self, column: Binned) -> Array:
        """A mask of the regions that are runs of this column."""
        return np.array([len(region) == 1 and region[0][0] is column for region in self.regions])

    def importance(self) -> Array:
        """The factor that turns a fault's strength into its rank.

        A fault adds about its squared strength times the rows' sd to the total CRPS, in the units
        of y. So the dearest faults come first, and not those of many cheap rows.
        """
        spread = np.where(np.isfinite(self.rows.spread), self.rows.spread, 0)
        weight, total = self._sum(np.array([self.rows.weights, self.rows.weights * spread]))
        tiny = np.finfo(float).tiny
        cost = np.maximum(total / np.maximum(weight, tiny), tiny)
        by_model = [region[0][0] in self.rows.predicted for region in self.regions]
        return np.sqrt(cost) * np.where(by_model, _PREDICTION_PENALTY, 1)

    def _sum(self, terms: Array) -> Array:
        """The sum of each of `terms` over every region."""
        along = [column.sum_runs(terms) for column in self.columns]
        in_boxes = [terms[:, inside].sum(axis=1, keepdims=True) for inside in self.in_boxes]
        return np.hstack(along + in_boxes)


def _overlap(first: Region, second: Region) -> bool:
    return len(first) == len(second) and all(
        a is b and max(a_start, b_start) < min(a_stop, b_stop)
        for (a, a_start, a_stop), (b, b_start, b_stop) in zip(first, second, strict=True)
    )


def _signs(strengths: Array) -> dict[str, int]:
    """From one region's strengths, which are 0 for the faults that it lacks."""
    signs = np.sign(strengths).ravel().astype(int).tolist()
    return {fault: sign for fault, sign in zip(FAULTS, signs, strict=True) if sign}
