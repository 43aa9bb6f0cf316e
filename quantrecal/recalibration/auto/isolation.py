"""How far each calibration row lies from the others, in a metric that brings twins together."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from quantrecal.blocks import thread_count
from quantrecal.checks import Array
from quantrecal.corrections.blend.familiarity import DIMENSIONS, NearestPoint
from quantrecal.sample.splits import Folds, evenly_spaced

#: A feature's first stretch is this power of the reliance on it.
_RELIANCE_POWER = 0.6
#: More rounds, or less of a ridge, would leave all the stretch to a single feature.
_ROUNDS, _RIDGE = 3, 0.1
#: Enough pairs of nearest rows to show in which features they differ.
_PAIRS = 1000
#: A point's spacing is the mean gap of this many points around it.
_AROUND = 12
#: No spacing is less than this share of the usual distance to the last of those points.
_LEAST_SPACING = 1e-3
#: Units show as scores that are more alike between nearest rows than this many rows apart.
_BEYOND_A_UNIT = 30
#: Stands for the share of twins where that cannot be measured.
_UNKNOWN_SHARE = 0.5
#: Rows that fall at random have a median isolation of 0.7 or more, and repeated ones have none.
_LEAST_RANDOM_ISOLATION = 0.3


def learn_projection(coordinates: Array, reliance: Array, n_jobs: int | None) -> Array:
    """A matrix that stretches the features, and then maps them to a few dimensions.

    Rows of one unit differ least in the unit's own traits. Scaling each feature by how much
    nearest rows differ in it therefore moves other units away.
    """
    first, width = reliance**_RELIANCE_POWER, len(reliance)
    turn = np.eye(width)
    if width > DIMENSIONS:
        # A random projection keeps distances roughly, and keeps distinct rows apart.
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(width, DIMENSIONS)))[0]
    distinct, counts = np.unique(coordinates * first, axis=0, return_counts=True)
    single = np.flatnonzero(counts == 1)
    some, stretch = single[evenly_spaced(len(single), _PAIRS)], np.ones(width)
    for _ in range(_ROUNDS if len(some) > 1 else 0):
        points = distinct * stretch @ turn
        nearest = cKDTree(points).query(points[some], k=[2], workers=thread_count(n_jobs))[1]
        differences = abs(distinct[some] - distinct[nearest[:, 0]]).mean(axis=0)
        stretch = 1 / (differences / differences.mean() + _RIDGE)
    # Single precision hides the rounding that a change of units brings.
    return (first * stretch).astype(np.float32)[:, None] * turn


class Isolation(NamedTuple):
    """A local outlier factor: the gap to the nearest point, over the gaps that are usual there."""

    #: The distinct points, and the spacing around each.
    points: Array
    spacing: Array
    #: Each row's own isolation, when it is left out.
    own: Array

    @classmethod
    def measure(cls, rows: Array, folds: Folds | None, n_jobs: int | None) -> Isolation:
        """`folds` is None where leaving out a single row is enough."""
        points, places, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
        if len(points) == 1:
            return cls(points, np.ones(1), np.zeros(len(rows)))
        workers, around = thread_count(n_jobs), min(_AROUND, len(points))
        distances, nearest = cKDTree(points).query(points, around, workers=workers)
        gaps = np.where(counts > 1, 0, distances[:, 1])
        least = _LEAST_SPACING * distances[:, -1].mean()

        def mean_gap(among: Array) -> Array:
            return np.average(gaps[among], axis=1, weights=counts[among]) + least

        spacing = mean_gap(nearest)
        if folds is None:
            # Seen from outside, the nearest point's spacing would not hold this row's own gap.
            return cls(points, spacing, (gaps / mean_gap(nearest[:, 1:]))[places])

        def left_out(fold: int, own: Array) -> Array:
            known = np.unique(places[folds.training(fold)])
            found, among = NearestPoint(points[known]).nearest(rows[own])
            return found / spacing[known[among]]

        return cls(points, spacing, folds.predict(left_out, n_jobs))


def share_of_twins(points: Array, scores: Array, isolation: Isolation, n_jobs: int | None) -> float:
    """How much of the scores' local variance the nearest rows share, as a variogram shows it.

    If those rows are one unit's, the learners have memorised that much, and a new unit lacks it.
    """
    if np.median(isolation.own) < _LEAST_RANDOM_ISOLATION or len(points) < 4 * _BEYOND_A_UNIT:
        return _UNKNOWN_SHARE
    some, ranks = evenly_spaced(len(points), 2 * _PAIRS), scores.argsort().argsort()
    others = cKDTree(points).query(points[some], [2, _BEYOND_A_UNIT], workers=thread_count(n_jobs))
    near, far = np.square(ranks[others[1].T] - ranks[some]).mean(axis=1)
    return float(max(0, 1 - near / far))
