"""Which test rows may be dependent, and the standard error of a mean over them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from quantrecal.checks import Array
from quantrecal.diagnostics.faults import MARGIN
from quantrecal.sample.labels import read_labels, read_times, require_two_values
from quantrecal.sample.precision import (
    effective_size,
    intraclass_correlation,
    normal_ranks,
    standard_error,
    within_clusters,
)
from quantrecal.sample.serial import BLOCKS, time_blocks

#: About the score that a fault must pass in the verdict's tests.
TYPICAL_CRITICAL = 3.0

#: Time is cut into the first of these numbers of blocks that outlast the dependence.
_BLOCK_COUNTS = (BLOCKS, BLOCKS // 2, BLOCKS // 4)
#: Blocks are too short for the dependence if more of the variance than this lies between them.
_MOST_BETWEEN = 0.3


class Declared(NamedTuple):
    """The user's `clusters` as codes and `time` as numbers, for the rows with weight."""

    clusters: Array | None
    time: Array | None

    @classmethod
    def read(cls, weights: Array, clusters: Any = None, time: Any = None) -> Declared | None:
        if clusters is None and time is None:
            return None
        rows, kept = len(weights), weights > 0
        if clusters is not None:
            clusters = renumbered(read_labels("clusters", clusters, rows).codes[kept])
        if time is not None:
            time = read_times("time", time, rows)[kept]
        name, labels = ("clusters", clusters) if time is None else ("time", time)
        reason = "Such rows cannot tell a fault from what they share by chance."
        require_two_values(name, labels, reason)
        return cls(clusters, time)

    def dependence(self, scores: Array) -> Dependence:
        said = []
        if self.clusters is not None:
            kind = "clusters" if self.time is None else "series"
            said.append(f"{self.clusters.max() + 1:,} {kind}")
        if self.time is not None:
            said.append(f"{len(np.unique(self.time)):,} times")
        words = f"The rows come in {' and '.join(said)}"
        return Dependence.of(scores, words, clusters=self.clusters, time=self.time)


@dataclass(frozen=True)
class Dependence:
    """Rows are dependent if they share a cluster or a block of time.

    Each array has one value for each row with weight, or is None. Codes count from 0.
    """

    #: What was declared or found, as a sentence without its stop.
    words: str
    clusters: Array | None
    #: Sets of identical rows, which may lie within the clusters.
    copies: Array | None
    time: Array | None
    blocks: Array | None

    @classmethod
    def of(
        cls,
        scores: Array,
        words: str,
        clusters: Array | None = None,
        copies: Array | None = None,
        time: Array | None = None,
    ) -> Dependence:
        if clusters is None:
            clusters, copies = copies, None
        if clusters is not None and not 1 < clusters.max() + 1 < len(clusters):
            # Clusters of one row share nothing, and a lone series is just its times.
            clusters = None
        blocks = None if time is None else _long_blocks(normal_ranks(scores), time)
        return cls(words, clusters, copies, time, blocks)

    @property
    def partitions(self) -> list[Array]:
        """The clusters and the blocks. Rows that share neither are taken as independent."""
        return [codes for codes in (self.clusters, self.blocks) if codes is not None]

    def standard_error(self, values: Array, weights: Array, score: float = MARGIN) -> float:
        """That of a weighted mean, clustered one way or two (Cameron, Gelbach and Miller, 2011).

        It is widened so that a normal interval of ±`score` errors is that of Student's t.
        """
        if not self.partitions:
            return float(standard_error(values, weights, np.arange(len(values))))
        variances = [standard_error(values, weights, codes) ** 2 for codes in self.partitions]
        variance = sum(variances)
        if len(variances) == 2:
            variance -= standard_error(values, weights, crossed(*self.partitions)) ** 2
        units = min(effective_size(np.bincount(codes, weights)) for codes in self.partitions)
        return float(np.sqrt(np.max([variance, *variances])) * student_ratio(units, score))

    def design_effect(self, values: Array, weights: Array) -> float:
        """How many times as large the variance of a weighted mean is for the dependence."""
        independent = float(standard_error(values, weights))
        if independent == 0:
            return 1.0
        return max(self.standard_error(values, weights, TYPICAL_CRITICAL) / independent, 1) ** 2

    def halves(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Two random sets of the rows that share no cluster and no block, as masks."""
        sides = [rng.permutation(codes.max() + 1)[codes] % 2 == 0 for codes in self.partitions]
        return np.all(sides, axis=0), ~np.any(sides, axis=0)


def student_ratio(units: float, score: float) -> float:
    """How much further out than a normal `score` is the same quantile of t, for so many units."""
    return float(stdtrit(max(units - 1, 1), ndtr(score)) / score)


def between_neighbours(values: Array, blocks: Array) -> float:
    """The intraclass correlation by successive blocks' differences, which a trend hardly moves."""
    sizes = np.bincount(blocks)
    if len(sizes) == len(values):
        return 0.0
    means, within = within_clusters(values, blocks, sizes)
    between = np.square(np.diff(means)).mean() / 2 - within * np.mean(1 / sizes)
    if between <= 0:
        return 0.0
    return min(float(between / (between + within)), intraclass_correlation(values, blocks))


def crossed(first: Array, second: Array) -> Array:
    """Codes that rows share where they share both of these."""
    return renumbered(first * (second.max() + 1) + second)


def renumbered(values: Array) -> Array:
    """Codes from 0 in the order of the values, and so the same for any order of the rows."""
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]


def _long_blocks(values: Array, time: Array) -> Array:
    for count in _BLOCK_COUNTS:
        blocks = time_blocks(time, count)
        if between_neighbours(values, blocks) <= _MOST_BETWEEN:
            break
    return blocks
