"""How much of a region's variance comes from the dependence of its rows.

A region has too few clusters to show its own variance. So the scores' correlation is estimated
once from all the rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.dependence.components import Component, SharedVariance, positive
from quantrecal.dependence.model import TYPICAL_CRITICAL, Dependence, student_ratio
from quantrecal.diagnostics.columns import Binned
from quantrecal.sample.serial import BLOCKS


@dataclass(frozen=True)
class Correlation:
    """Its methods give Σ wᵢ wⱼ ρᵢⱼ over a region's pairs of different rows, as (2, regions).

    The first is for the scores, which blurs their centre, and the second for their squares.
    """

    shared: list[SharedVariance]
    #: A mask of the rows with weight, and their weights.
    kept: Array
    weights: Array

    @classmethod
    def estimate(cls, dependence: Dependence, scores: Array, weights: Array) -> Correlation | None:
        """None if no two rows are dependent."""
        if dependence.groups is None and dependence.time is None:
            return None
        kept = weights > 0
        dependence = dependence.with_scores(scores[kept])
        moments = dependence.centre, dependence.spread
        shared = [dependence.shared(_for_tests(parts, dependence)) for parts in moments]
        return cls(shared, kept, weights[kept])

    def within(self, inside: Array | slice) -> Array:
        """For one region."""
        chosen = np.zeros(len(self.kept))
        chosen[inside] = 1
        return np.array([[each.of_sum(self.weights * chosen[self.kept])] for each in self.shared])

    def along(self, column: Binned, runs: Array) -> Array:
        """For runs of a column's bins."""
        codes = column.codes[self.kept]
        by_bins = [each.between_sets(self.weights, codes, column.bins) for each in self.shared]
        if not column.ordered:
            return np.array([pairs.diagonal()[runs[0]] for pairs in by_bins])
        places = np.arange(column.bins)[:, None]
        held = ((runs[0] <= places) & (places < runs[1])).astype(float)
        return np.array([(pairs @ held * held).sum(axis=0) for pairs in by_bins])


def _for_tests(components: tuple[Component, ...], dependence: Dependence) -> tuple[Component, ...]:
    """The components, raised so that a normal test becomes Student's for the clusters behind each.

    One that lasts beyond a block of time is cut to that length. A slow drift is a fault to be
    found, and no excuse for one.
    """
    rows, time = len(dependence.scores), dependence.time
    groups = 1 if dependence.groups is None else dependence.groups.max() + 1
    raised = []
    for part in positive(components):
        clusters, scale = groups if part.within_group else 1, part.time_scale
        if time is not None and not np.isinf(scale):
            scale = min(scale, np.ptp(time) / BLOCKS)
            clusters *= np.ptp(time) / (2 * scale) if scale else len(np.unique(time))
        variance_of_means = part.share + (1 - part.share) * clusters / rows
        extra = (student_ratio(clusters, TYPICAL_CRITICAL) ** 2 - 1) * variance_of_means
        raised.append(replace(part, share=min(part.share + extra, 1), time_scale=scale))
    return tuple(raised)
