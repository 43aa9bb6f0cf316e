"""`Dependence`: how the normal scores of rows in groups or in time are correlated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from quantrecal.checks import Array
from quantrecal.dependence.components import Component, SharedVariance, positive, squared
from quantrecal.dependence.correlogram import Correlogram, candidate_components, doubling_lags
from quantrecal.sample.precision import effective_size, normal_ranks, standard_error
from quantrecal.sample.serial import BLOCKS, time_blocks

#: About the normal score that a fault must pass in a test that allows for a search.
TYPICAL_CRITICAL = 3.0
#: The most that successive blocks of time may correlate, and the fewest blocks that may remain.
_MOST_BETWEEN_BLOCKS, _FEWEST_BLOCKS = 0.1, 5


class Sizes(NamedTuple):
    """How many independent rows would tell as much about the scores' mean, and their variance."""

    centre: float
    spread: float


@dataclass(frozen=True)
class Dependence:
    """Two rows are correlated by the sum of the variance components that they share.

    Without `groups` and `time` the rows are independent. With both, the groups are series.
    Everything is estimated on first use, from the ranks of the scores.
    """

    scores: Array
    #: Positive importance weights.
    weights: Array
    groups: Array | None = None
    time: Array | None = None
    #: What was declared or found, for a report.
    words: str = ""

    @classmethod
    def estimate(
        cls,
        scores: Array,
        weights: Array,
        groups: Array | None = None,
        time: Array | None = None,
        words: str = "",
    ) -> Dependence:
        """`groups` holds any codes, and `time` any numbers."""
        if groups is not None:
            groups = renumbered(groups)
            if not 1 < groups.max() + 1 < len(groups):
                # Groups of one row share nothing, and a lone series is just its times.
                groups = None
        return cls(scores, weights, groups, time, words)

    def with_scores(self, scores: Array) -> Dependence:
        """That of other values for the same rows."""
        return self if scores is self.scores else replace(self, scores=scores)

    @cached_property
    def centre(self) -> tuple[Component, ...]:
        """The components of the scores."""
        return self.components_of(normal_ranks(self.scores))[0]

    @cached_property
    def spread(self) -> tuple[Component, ...]:
        """The components of their squares. Few groups often show less than the centre implies."""
        implied = squared(self.centre)
        measured = self.components_of(normal_ranks(self.scores) ** 2)[0]
        return max(implied, measured, key=lambda parts: self.shared(parts).of_sum(self.weights))

    def components_of(
        self, values: Array, latent: Callable[[Array], Array] = np.asarray
    ) -> tuple[tuple[Component, ...], float]:
        """The components of any `values`, and what they add to the variance of their mean.

        `latent` turns the correlations that are observed into those that are fitted.
        """
        time = self._places[1]
        steps = doubling_lags(time)
        candidates = candidate_components(steps, self.groups is not None)
        if not candidates or np.ptp(values) == 0:
            return (), 0.0
        # Each group or time counts once, so that a huge one cannot hide its own offset.
        clusters = self._places[0] if self.time is None else renumbered(time)
        weights = self.weights / np.bincount(clusters)[clusters]
        found = Correlogram.measure(values, weights, self.groups, time, steps)
        if len(found.lag) == 0:
            return (), 0.0
        return found._replace(correlation=latent(found.correlation)).fit(candidates)

    def shared(self, components: tuple[Component, ...]) -> SharedVariance:
        """Errors that cancel earn no credit: no rows count for more than independent ones."""
        return SharedVariance.of(positive(components), *self._places)

    @property
    def correlation(self) -> float:
        """That of two rows of one group at one time. Without times it is the intraclass one."""
        return float(sum(part.share for part in positive(self.centre)))

    @cached_property
    def cautious(self) -> list[SharedVariance]:
        """The centre's and the spread's shared variance, as large as few clusters leave plausible.

        A normal test that allows for it is about Student's test. A component that lasts beyond a
        block of time is cut to that length, since a slow drift is a fault and no excuse for one.
        """
        moments = self.centre, self.spread
        return [self.shared(tuple(map(self._raised, positive(parts)))) for parts in moments]

    def sizes(self, weights: Array | None = None, cautious: bool = False) -> Sizes:
        """Kish's effective sizes. Other `weights` may leave out some rows, by giving them 0."""
        weights = self.weights if weights is None else weights
        moments = self.cautious if cautious else map(self.shared, (self.centre, self.spread))
        variances = (weights @ weights + shared.of_sum(weights) for shared in moments)
        return Sizes(*(float(weights.sum() ** 2 / variance) for variance in variances))

    @cached_property
    def effective_size(self) -> float:
        """For a quantile, which rests on both the centre and the spread."""
        sizes = self.sizes()
        return 2 / (1 / sizes.centre + 1 / sizes.spread)

    @cached_property
    def partitions(self) -> list[Array]:
        """The groups, and blocks of time. Rows that share neither are about independent."""
        partitions = [] if self.groups is None else [self.groups]
        if self.time is not None:
            serial = [part for part in positive(self.centre) if 0 < part.time_scale < np.inf]
            shares = np.array([part.share for part in serial])
            scales = np.array([part.time_scale for part in serial])
            # The means of two adjacent blocks correlate by about memory / (2 × their length).
            memory = shares @ scales**2 / (shares @ scales) if serial else 0.0
            count = np.ptp(self.time) * 2 * _MOST_BETWEEN_BLOCKS / memory if serial else BLOCKS
            partitions.append(time_blocks(self.time, int(np.clip(count, _FEWEST_BLOCKS, BLOCKS))))
        return partitions

    def standard_error(self, values: Array, weights: Array, score: float = ndtri(0.975)) -> float:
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
        """Two random sets of the rows that share no group and no block of time, as masks."""
        sides = [rng.permutation(codes.max() + 1)[codes] % 2 == 0 for codes in self.partitions]
        return np.all(sides, axis=0), ~np.any(sides, axis=0)

    def _raised(self, part: Component) -> Component:
        groups, time = self._places
        clusters, scale = groups.max() + 1 if part.within_group else 1, part.time_scale
        if np.isfinite(scale):
            scale = min(scale, np.ptp(time) / BLOCKS)
            clusters *= np.ptp(time) / (2 * scale) if scale else len(np.unique(time))
        variance_of_means = part.share + (1 - part.share) * clusters / len(time)
        extra = (student_ratio(clusters, TYPICAL_CRITICAL) ** 2 - 1) * variance_of_means
        return replace(part, share=min(part.share + extra, 1), time_scale=scale)

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """Each row's group and time, with one for all the rows where there are none."""
        same = np.zeros(len(self.scores), np.intp)
        groups = same if self.groups is None else self.groups
        return groups, (same if self.time is None else self.time).astype(float)


def student_ratio(units: float, score: float) -> float:
    """How much further out than a normal `score` is the same quantile of t, for so many units."""
    return float(stdtrit(max(units - 1, 1), ndtr(score)) / score)


def renumbered(values: Array) -> Array:
    """Codes from 0 in the order of the values, and so the same for any order of the rows."""
    return np.unique(values, return_inverse=True)[1]


def crossed(first: Array, second: Array) -> Array:
    """Codes that rows share where they share both of these."""
    return renumbered(first * (second.max() + 1) + second)
