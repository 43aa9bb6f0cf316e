"""Propose regions of two or three features, from the half of the rows that will not test them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned, Region, rows_in
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import CLIP, FEWEST_ROWS

_MOST_CONDITIONS = 3
#: A box takes a further condition only if its squared statistic gains this much.
_CONDITION_COST = 10.0


def find_boxes(evidence: Evidence) -> list[Region]:
    """The boxes with the most bias and the most wrong spread, either way, in the first half."""
    rows = evidence.rows
    half = np.flatnonzero(evidence.halves[0] & (rows.weights > 0))
    if len(half) < 4 * FEWEST_ROWS or len(rows.given) < 2:
        return []
    columns = [replace(column, codes=column.codes[half]) for column in rows.given]
    weights, z = rows.weights[half], evidence.scores[half].clip(-CLIP, CLIP)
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
        inside = np.flatnonzero(rows_in(others.values())) if others else slice(None)
        kept = terms[:, inside]
        best = _squared_excess(kept.sum(axis=1)) + _CONDITION_COST if others else 0.0
        for j, column in enumerate(columns):
            if j not in others:
                gains = _squared_excess(column.sum_runs(kept, inside))
                if gains.max() > best:
                    start, stop = column.runs[:, gains.argmax()].tolist()
                    best, box[slot] = gains.max(), (j, start, stop)
    return [condition for condition in box if condition is not None]


def _squared_excess(sums: Array) -> Array:
    return sums[0].clip(min=0) ** 2 / np.maximum(sums[1], 1e-12)
