"""How much of a region's variance comes from the dependence of its rows.

A region has too few clusters to show its own variance. So the scores' correlation is estimated
once from all rows, as variance components: one for the clusters, and one for blocks of time of
each of several lengths. Two rows are correlated by the sum of the components that they share.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.diagnostics.columns import Binned
from quantrecal.diagnostics.dependence import (
    TYPICAL_CRITICAL,
    Dependence,
    between_neighbours,
    crossed,
    student_ratio,
)
from quantrecal.sample.precision import intraclass_correlation, normal_ranks
from quantrecal.sample.serial import time_blocks

#: Each length of block is this many times the next shorter one.
_BLOCK_RATIO = 4


@dataclass(frozen=True)
class Correlation:
    """Its methods give Σ wᵢ wⱼ ρᵢⱼ over a region's pairs of different rows, as (2, regions).

    The first is for the scores, which blurs their centre, and the second for their squares.
    """

    #: Every set of rows that has a component, with the weights of its rows: (sets, rows).
    members: sparse.csr_array
    #: Each set's component: (2, sets).
    components: Array

    @classmethod
    def estimate(cls, dependence: Dependence, scores: Array, weights: Array) -> Correlation | None:
        """None if no two rows are dependent."""
        kept = np.flatnonzero(weights)
        partitions = _partitions(dependence)
        if not partitions:
            return None
        z = normal_ranks(scores[kept])
        shared_pairs = np.array([[_pairs(crossed(a, b)) for a in partitions] for b in partitions])
        centre, spread = (_fit(v, partitions, shared_pairs, dependence) for v in (z, z * z))
        # Normal scores with correlation ρ have squares with correlation ρ².
        components = np.array([centre, np.maximum(spread, centre * min(centre.sum(), 1))])
        members = [
            sparse.csr_array((weights[kept], (codes, kept)), (codes.max() + 1, len(weights)))
            for codes in partitions
        ]
        sets = [part.shape[0] for part in members]
        return cls(sparse.vstack(members, "csr"), components.repeat(sets, axis=1))

    def within(self, inside: Array | slice) -> Array:
        """For one region."""
        chosen = np.zeros((self.members.shape[1], 1))
        chosen[inside] = 1
        return self.components @ (self.members @ chosen) ** 2 - self._own_terms() @ chosen

    def along(self, column: Binned, runs: Array) -> Array:
        """For runs of a column's bins."""
        rows = np.arange(len(column.codes))
        bins = sparse.csr_array(
            (np.ones(len(rows)), (rows, column.codes)), (len(rows), column.bins)
        )
        totals = self.members @ bins
        own = self._own_terms() @ bins
        if not column.ordered:
            return (self.components @ totals.power(2) - own)[:, runs[0]]
        places = np.arange(column.bins)[:, None]
        held = ((runs[0] <= places) & (places < runs[1])).astype(float)
        by_two_bins = [totals.T @ totals.multiply(part[:, None]) for part in self.components]
        return np.array([(pairs @ held * held).sum(axis=0) for pairs in by_two_bins]) - own @ held

    def _own_terms(self) -> Array:
        """What each row's pair with itself adds to the sets' squared totals."""
        return self.components @ self.members.power(2)


def _partitions(dependence: Dependence) -> list[Array]:
    """Each way in which rows may share a component, with none twice."""
    found = dependence.partitions
    if dependence.copies is not None:
        found.append(dependence.copies)
    if dependence.time is not None and dependence.blocks is not None:
        in_time = [dependence.blocks]
        count, times = dependence.blocks.max() + 1, len(np.unique(dependence.time))
        while count < times:
            count *= _BLOCK_RATIO
            in_time.append(time_blocks(dependence.time, count))
        found += in_time[1:]
        if dependence.clusters is not None:
            found += [crossed(dependence.clusters, blocks) for blocks in in_time]
    distinct: list[Array] = []
    for codes in found:
        if _pairs(codes) and not any(_are_same(codes, other) for other in distinct):
            distinct.append(codes)
    return distinct


def _fit(values: Array, partitions: list[Array], shared: Array, dependence: Dependence) -> Array:
    """The components that best give each partition's mean correlation, and none below 0."""
    drift = 0.0
    if dependence.blocks is not None:
        # A slow drift is a fault to be found, and no excuse for one.
        drift = intraclass_correlation(values, dependence.blocks)
        drift -= between_neighbours(values, dependence.blocks)
    means = np.array(
        [
            _cluster_correlation(values, codes)
            if codes is dependence.clusters
            else (intraclass_correlation(values, codes) - drift) / max(1 - drift, 1e-12)
            for codes in partitions
        ]
    )
    components = nnls(shared / shared.diagonal()[:, None], means)[0]
    for place, codes in enumerate(partitions):
        if any(codes is outer for outer in dependence.partitions):
            sizes, mean = np.bincount(codes), max(means[place], 0)
            variance_of_means = mean + (1 - mean) * np.mean(1 / sizes)
            # Few clusters leave the component uncertain, so a normal test must become Student's.
            raised = student_ratio(len(sizes), TYPICAL_CRITICAL) ** 2
            components[place] += (raised - 1) * variance_of_means
    return components.clip(max=1)


def _cluster_correlation(values: Array, clusters: Array) -> float:
    """The greater of the mean over clusters and the mean over pairs, which favours large ones."""
    sizes = np.bincount(clusters)
    deviations = values - np.mean(np.bincount(clusters, values) / sizes)
    squares = deviations @ deviations
    products = np.square(np.bincount(clusters, deviations)).sum() - squares
    by_pairs = products / _pairs(clusters) / max(squares / len(values), 1e-12)
    return max(intraclass_correlation(values, clusters), min(by_pairs, 1))


def _pairs(codes: Array) -> float:
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1.0))


def _are_same(first: Array, second: Array) -> bool:
    return _pairs(first) == _pairs(second) == _pairs(crossed(first, second))
