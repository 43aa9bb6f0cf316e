"""Whether a forecast has become wrong over time, and when that began."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.diagnostics.evidence import Evidence
from quantrecal.diagnostics.faults import CLIP, Measures
from quantrecal.diagnostics.timeline import Timeline


class Drift(NamedTuple):
    #: The first time of the drift, as the user gave it, and the name of its column.
    onset: Any
    name: str
    before: Measures
    since: Measures


def find_drift(
    evidence: Evidence, timeline: Timeline, starts: list[int], critical: float
) -> Drift | None:
    """`starts` are the bins of time from which on, to the end, the rows have a fault.

    The fault is a drift if the earlier rows are less wrong, and differ by `critical` standard
    errors. So a drift is no further alarm, and a forecast that was always wrong has none.
    """
    changes = [_changes(*_split(evidence, timeline.column.codes >= start)) for start in starts]
    in_bias, in_spread = np.nan_to_num(np.reshape(changes, (-1, 2))).max(axis=0, initial=0)
    if max(in_bias, in_spread) <= critical:
        return None
    kept = np.flatnonzero(evidence.rows.weights)
    z, weights = evidence.scores[kept].clip(-CLIP, CLIP), evidence.rows.weights[kept]
    changing = z if in_bias > in_spread else abs(z - np.average(z, weights=weights))
    row = kept[_change_point(timeline.numbers[kept], changing, weights)]
    before, since = _split(evidence, timeline.numbers >= timeline.numbers[row])
    return Drift(timeline.values.iloc[row], timeline.column.name, before, since)


def _split(evidence: Evidence, later: Array) -> tuple[Measures, Measures]:
    return evidence.measure(~later), evidence.measure(later)


def _changes(before: Measures, since: Measures) -> Array:
    """How far the bias and the spread have moved, in standard errors. 0 unless for the worse."""
    both = (before, since)
    bias_variance = sum(np.maximum(m.spread, 1) ** 2 / m.effective_rows for m in both)
    log_spread_variance = sum(0.5 / m.coverage_rows for m in both)
    earlier, later = (np.concatenate([m.bias, np.log(m.spread)]) for m in both)
    errors = np.sqrt(np.hstack([bias_variance, log_spread_variance]))
    return np.where(abs(later) > abs(earlier), abs(later - earlier) / errors, 0)


def _change_point(time: Array, values: Array, weights: Array) -> int:
    """The row at whose time a step or a ramp begins, whichever fits `values` by least squares.

    A step alone would put the start of a gradual drift halfway along it.
    """
    times, firsts, places = np.unique(time, return_index=True, return_inverse=True)
    # Measured back from the end, so that the sums over short tails keep their digits.
    t = (times - times[-1]) / np.ptp(times)
    w = np.bincount(places, weights) / weights.sum()
    wv = np.bincount(places, weights * (values - np.average(values, weights=weights)))

    def onward(terms: Array) -> Array:
        """The sum from each time but the first to the end."""
        return terms[::-1].cumsum()[::-1][1:]

    step = onward(wv) ** 2 / (onward(w) * w.cumsum()[:-1])
    # The ramp is t − foot from that time on, where its foot is the time before.
    foot = t[:-1]
    mean = onward(w * t) - foot * onward(w)
    mean_square = onward(w * t * t) - 2 * foot * onward(w * t) + foot**2 * onward(w)
    variance = np.maximum(mean_square - mean**2, np.finfo(float).eps * mean_square)
    ramp = (onward(wv * t) - foot * onward(wv)) ** 2 / variance
    return int(firsts[1 + np.maximum(step, ramp).argmax()])
