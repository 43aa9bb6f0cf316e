"""How much of a region's variance comes from the dependence of its rows.

A region has too few clusters to show its own variance. So the scores' correlation is estimated
once from all the rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.dependence.components import SharedVariance
from quantrecal.dependence.model import Dependence
from quantrecal.diagnostics.columns import Binned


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
        return cls(dependence.with_scores(scores[kept]).cautious, kept, weights[kept])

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
