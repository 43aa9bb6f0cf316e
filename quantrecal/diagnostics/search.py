"""Look for faults overall, along each column and in boxes, allowing for every look."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned
from quantrecal.diagnostics.drift import Drift, find_drift
from quantrecal.diagnostics.evidence import Evidence, sum_by_bin
from quantrecal.diagnostics.faults import FAULTS, FEWEST_ROWS, LEAST_GAP, Measures, Tests
from quantrecal.diagnostics.totals import TOTAL_TESTS, Total, wrong_total
from quantrecal.scores.frosini import FrosiniResult, frosini_test

#: The chance of calling a right forecast wrong is at most this. The whole, the runs of bins
#: and the boxes get a third each, which Bonferroni's rule divides among their tests. Half of
#: the whole's third goes to its total.
FALSE_ALARMS = 0.05
MOST_FINDINGS = 5

#: Fewer effective rows would miss a bias of 0.7 sd on every row, so they clear no forecast.
_FEWEST_TO_CLEAR = 20
_MOST_A_COLUMN = 3
#: Columns that are this alike tell the same story.
_TWINS = 0.95
_MOST_CONDITIONS = 3
#: A box takes a further condition only if its squared statistic gains this much.
_CONDITION_COST = 10.0
#: The search for boxes can find the calibration rows' noise, which both halves of the test
#: rows share. So a box allows for this many times the noise of other regions.
_SEARCHED_NOISE = 2.0

Condition = tuple[Binned, int, int]


@dataclass(frozen=True)
class Finding:
    """A region, its measures, and the sign of each of `FAULTS` that it has (0 for none)."""

    conditions: tuple[Condition, ...]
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

    @property
    def calibrated(self) -> bool | None:
        """None if no fault was found, but the rows cannot clear the forecast either."""
        if self.overall.faulty or self.regions:
            return False
        return None if self.too_few_rows or self.total_in_doubt else True

    @property
    def too_few_rows(self) -> bool:
        return bool(self.overall.measures.effective_rows[0].round() < _FEWEST_TO_CLEAR)

    @property
    def total_in_doubt(self) -> bool:
        return self.overall.total is not None and self.overall.total.suspect


def search(evidence: Evidence) -> Search:
    whole = evidence.measure()
    scores = evidence.quantiles(round(whole.weighted[0]))
    # Frosini's test sees as many quantiles as independent rows of the same worth would give.
    worth = evidence.quantiles(round(whole.tested[0]))
    calibration_size = whole.calibrated_on[0] if any(evidence.noise) else None
    frosini = frosini_test(ndtr(worth), calibration_size)
    tests = 2 * (len(FAULTS) + 1)
    misshapen = (
        _gap(scores - whole.bias) > LEAST_GAP
        and frosini_test(ndtr(worth - whole.bias), calibration_size).pvalue
        < FALSE_ALARMS / 3 / tests
    )
    total = wrong_total(evidence, _critical(2 * TOTAL_TESTS))
    overall = Finding((), whole, _signs(whole.test(), _critical(tests)), bool(misshapen), total)

    candidates = _Candidates(evidence)
    rest = evidence.mended(np.ones(len(evidence.scores), bool)) if overall.faulty else evidence
    signs = np.sign(candidates.faults(evidence))
    drift = candidates.drift(signs.any(axis=0))
    regions: list[Finding] = []
    while signs.any() and len(regions) < MOST_FINDINGS:
        # Mending each region in turn keeps its echoes in related columns from being reported.
        priority = (signs * candidates.faults(rest)).max(axis=0) * candidates.preference
        if priority.max() <= 0:
            break
        regions.append(candidates.finding(int(priority.argmax())))
        rest = rest.mended(_inside(regions[-1].conditions))
        signs[:, candidates.repeats(regions)] = 0
    return Search(frosini, _gap(scores), overall, regions, candidates.judged, drift)


class _Candidates:
    """Every run of bins, and then the boxes, which are scored on rows that did not choose them."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, rows = evidence, evidence.rows
        self.runs = [(column, column.runs()) for column in rows.columns]
        self.boxes = _find_boxes(evidence)
        self.conditions = [
            ((column, start, stop),)
            for column, runs in self.runs
            for start, stop in runs.T.tolist()
        ] + self.boxes
        self.is_box = np.array([len(conditions) > 1 for conditions in self.conditions])
        self.in_boxes = [_inside(box) & evidence.halves[1] for box in self.boxes]
        self.sums = self._sums(evidence)
        self.pairs = np.hstack(
            [evidence.pairs_along(column, runs) for column, runs in self.runs]
            + [evidence.pairs(inside) for inside in self.in_boxes]
        )
        measures = self._measure(self.sums)
        self.open = (measures.weighted >= FEWEST_ROWS) & (measures.rows < evidence.sums()[0])
        self.judged = int(self.open.sum())
        tests = len(FAULTS) * np.where(self.is_box, len(self.boxes), max(1, self.judged))
        self.critical = _critical(tests)
        # A feature tells the user more than the prediction does, and a box has half its rows.
        by_model = [conditions[0][0] in rows.predicted for conditions in self.conditions]
        self.preference = np.select([self.is_box, np.array(by_model)], [1.3, 0.8], 1.0)

    def faults(self, evidence: Evidence) -> Array:
        """Each fault's signed strength in each region; 0 unless it is significant and large."""
        sums = self.sums if evidence is self.evidence else self._sums(evidence)
        strength, large = self._measure(sums).test()
        counted = large & (abs(strength) > self.critical) & self.open
        return strength * counted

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
            spent = {c for c in self.evidence.rows.columns if own.likeness(c) > _TWINS} - {own}
            if sum(finding.conditions[0][0] is own for finding in reported) >= _MOST_A_COLUMN:
                spent.add(own)
        along_spent = np.array([conditions[0][0] in spent for conditions in self.conditions])
        return along_spent & ~self.is_box | [_overlap(last, other) for other in self.conditions]

    def finding(self, index: int) -> Finding:
        measures = self._measure(self.sums, slice(index, index + 1))
        return Finding(
            self.conditions[index], measures, _signs(measures.test(), self.critical[index])
        )

    def _sums(self, evidence: Evidence) -> Array:
        terms = evidence.terms
        along = [_sum_runs(sum_by_bin(terms, c.codes, c.bins), runs) for c, runs in self.runs]
        return np.hstack(along + [evidence.sums(inside) for inside in self.in_boxes])

    def _measure(self, sums: Array, regions: slice = slice(None)) -> Measures:
        measures = self.evidence.measure_sums(sums[:, regions], self.pairs[:, regions])
        # Half of a box's rows stand for all of its share of the calibration rows.
        factor = np.where(
            self.is_box[regions] & (self.evidence.noise[1] > 0), 2 / _SEARCHED_NOISE, 1
        )
        return replace(measures, calibrated_on=measures.calibrated_on * factor)


def _find_boxes(evidence: Evidence) -> list[tuple[Condition, ...]]:
    """The boxes with the most bias and the most wrong spread, either way, in the searched half."""
    rows = evidence.rows
    half = np.flatnonzero(evidence.halves[0] & (rows.weights > 0))
    if len(half) < 4 * FEWEST_ROWS or len(rows.given) < 2:
        return []
    columns = [replace(column, codes=column.codes[half]) for column in rows.given]
    weights, z = rows.weights[half], evidence.terms[3, half] / rows.weights[half]
    boxes = []
    for target in (z, abs(z - np.average(z, weights=weights))):
        target = (target - np.average(target, weights=weights)) / max(target.std(), 1e-9)
        for sign in (1, -1):
            box = _grow_box(columns, np.array([sign * target * weights, weights**2]))
            boxes.append(tuple((rows.given[j], start, stop) for j, start, stop in sorted(box)))
    return [box for box in dict.fromkeys(boxes) if len(box) > 1]


def _grow_box(columns: list[Binned], terms: Array) -> list[tuple[int, int, int]]:
    """Choose each condition as the best one given the others, twice over."""
    box: list[tuple[int, int, int] | None] = [None] * _MOST_CONDITIONS
    for slot in [*range(_MOST_CONDITIONS)] * 2:
        box[slot] = None
        others = {c[0]: (columns[c[0]], c[1], c[2]) for c in box if c is not None}
        inside = np.flatnonzero(_inside(others.values())) if others else slice(None)
        kept = terms[:, inside]
        best = _squared_excess(kept.sum(axis=1)) + _CONDITION_COST if others else 0.0
        for j, column in enumerate(columns):
            if j not in others:
                runs = column.runs()
                sums = _sum_runs(sum_by_bin(kept, column.codes[inside], column.bins), runs)
                gains = _squared_excess(sums)
                if gains.max() > best:
                    start, stop = runs[:, gains.argmax()].tolist()
                    best, box[slot] = gains.max(), (j, start, stop)
    return [condition for condition in box if condition is not None]


def _squared_excess(sums: Array) -> Array:
    return sums[0].clip(min=0) ** 2 / np.maximum(sums[1], 1e-12)


def _sum_runs(by_bin: Array, runs: Array) -> Array:
    running = np.hstack([np.zeros((len(by_bin), 1)), by_bin.cumsum(axis=1)])
    return running[:, runs[1]] - running[:, runs[0]]


def _inside(conditions: Any) -> Array:
    return np.all([column.holds(start, stop) for column, start, stop in conditions], axis=0)


def _overlap(first: tuple[Condition, ...], second: tuple[Condition, ...]) -> bool:
    return len(first) == len(second) and all(
        a is b and max(a_start, b_start) < min(a_stop, b_stop)
        for (a, a_start, a_stop), (b, b_start, b_stop) in zip(first, second, strict=True)
    )


def _critical(tests: Any) -> Any:
    return -ndtri(FALSE_ALARMS / 3 / tests / 2)


def _signs(tests: Tests, critical: float) -> dict[str, int]:
    signs = np.sign(tests.strength) * (tests.large & (abs(tests.strength) > critical))
    return dict(zip(FAULTS, signs[:, 0].astype(int).tolist(), strict=True))


def _gap(sorted_scores: Array) -> float:
    evenly = (np.arange(len(sorted_scores)) + 0.5) / len(sorted_scores)
    return float(abs(ndtr(sorted_scores) - evenly).mean())
