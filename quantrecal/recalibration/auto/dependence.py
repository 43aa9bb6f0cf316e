"""Notice dependence that the user did not declare, and learn as if they had."""

from dataclasses import replace

import numpy as np

from quantrecal.blocks import one_blas_thread
from quantrecal.recalibration.auto.blend import LearnedBlend, learn_blend
from quantrecal.recalibration.base import Learned
from quantrecal.recalibration.scoring import ScoredSample, score
from quantrecal.sample.copies import copy_labels
from quantrecal.sample.serial import Serial, is_sorted, serial_dependence
from quantrecal.sample.splits import Seed


def learn_default(rows: ScoredSample, seed: Seed, n_jobs: int | None) -> Learned:
    findings = []
    with one_blas_thread():
        blend: LearnedBlend | None = None
        if rows.groups is None and rows.time is None:
            merged = _merge_copies(rows, seed)
            if copies := len(rows) - len(merged):
                findings.append(f"{copies:,} copies merged")
            rows, serial = merged, _serial(merged)
            if serial and _sorted_by_a_feature(rows):
                # Sorting by a feature that the base gets wrong looks alike, until it is mended.
                blend = learn_blend(rows, seed, n_jobs)
                serial = serial if _serial(blend.residuals) else None
            if serial:
                findings.append(f"serial dependence, lag-1 correlation {serial.correlation:.2f}")
                rows, blend = rows.relabelled(time=rows.position, time_is_order=True), None
        blend = blend or learn_blend(rows, seed, n_jobs)
    return Learned(blend.correction, blend.steps, tuple(findings), rows, blend.residuals)


def _merge_copies(rows: ScoredSample, seed: Seed) -> ScoredSample:
    """Each set of copies as its first row, with the weight of all."""
    # Rows whose bases differ are no copies, and any one y tells nearly all bases apart.
    base = rows.dist.to_scores(np.full(len(rows), np.median(rows.y)))
    labels = copy_labels(rows.features, base, rows.y)
    if labels is None:
        return rows
    by_position = rows.position.argsort()
    firsts = by_position[np.unique(labels[by_position], return_index=True)[1]]
    weights = np.bincount(labels, rows.weights)
    merged = replace(rows[firsts], weights=weights / weights.max())
    return score(merged, merged.dist, seed, plain=False)


def _serial(rows: ScoredSample) -> Serial | None:
    order = rows.position.argsort()
    return serial_dependence(rows.scores[order], rows.y[order])


def _sorted_by_a_feature(rows: ScoredSample) -> bool:
    order = rows.position.argsort()
    columns = [*rows.features[order].T, rows.dist[order].from_scores(np.zeros(1))]
    return any(is_sorted(column) for column in columns)
