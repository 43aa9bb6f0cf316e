"""How precise an average over the rows is, where those of one cluster may be dependent."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr, ndtri, stdtrit

from quantrecal.checks import Array

#: Student's t needs more than one row, and is wider than any use below this many.
_FEWEST_ROWS = 2.0
#: A variance from few clusters usually falls short, which would feign independence. So it is
#: taken at its upper confidence limit of this level.
_CONFIDENCE = 0.7
#: Fewer effective rows than this say nothing of the tails.
_ROWS_FOR_TAILS = 20
#: From this many effective rows on, Student's t has nearly a normal's shape within its 95% range.
_ROWS_FOR_NORMAL_SHAPE = 4.0
#: A normal's 95% range, in units of its sd when winsorised there.
_NORMAL_RANGE = 4.10


def effective_size(weights: Array, clusters: Array | None = None, correlation: float = 0) -> float:
    """The number of independent, equally weighted rows that would be as informative (Kish).

    `correlation` is that of two rows of one cluster.
    """
    variance = np.square(weights).sum()
    if clusters is not None:
        shared = np.square(np.bincount(clusters, weights)).sum()
        variance += correlation * (shared - variance)
    return float(weights.sum() ** 2 / variance)


def design_effect(sizes: Array | float, correlation: float) -> Array | float:
    """How many rows of a cluster of each size are worth one independent row (Kish)."""
    return 1 + (sizes - 1) * correlation


def standard_error(values: Array, weights: Array, clusters: Array | None = None) -> Array:
    """That of the weighted mean along the last axis of `values`, robust to clustering."""
    shares = weights / weights.sum()
    terms = (values - (values @ shares)[..., None]) * shares
    if clusters is None:
        return np.sqrt(np.square(terms).sum(axis=-1))
    totals = np.apply_along_axis(lambda row: np.bincount(clusters, row), -1, terms)
    # Deviations from an estimated mean are too small, and much so with few clusters.
    left = max(1 - np.square(np.bincount(clusters, shares)).sum(), 1e-12)
    return np.sqrt(np.square(totals).sum(axis=-1) / left)


def intraclass_correlation(values: Array, clusters: Array, cautious: bool = False) -> float:
    """The share of the variance that lies between clusters, by their unweighted means.

    Each cluster counts once, so that a huge one cannot hide its own offset.
    """
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(values):
        return 0.0
    means, within = within_clusters(values, clusters, sizes)
    freedom = len(sizes) - 1
    divisor = chdtri(freedom, _CONFIDENCE) if cautious else freedom
    between = np.square(means - means.mean()).sum() / divisor - within * np.mean(1 / sizes)
    return float(between / (between + within)) if between > 0 else 0.0


def within_clusters(values: Array, clusters: Array, sizes: Array) -> tuple[Array, float]:
    """Each cluster's mean, and the pooled variance about those means, as in a one-way ANOVA."""
    means = np.bincount(clusters, values) / sizes
    return means, np.square(values - means[clusters]).sum() / (len(values) - len(sizes))


def normal_ranks(values: Array) -> Array:
    """Normal scores with the ranks of `values`, in which no outlier counts for much."""
    ranks, places = midranks(values)
    return ndtri(ranks)[places]


def midranks(values: Array) -> tuple[Array, Array]:
    """The middle rank of each distinct value, from 0 to 1, and each value's place among those."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2) / len(values), places


class Likeness(NamedTuple):
    """The intraclass correlations of scores, which blurs their centre, and of their squares."""

    centre: float = 0.0
    spread: float = 0.0

    @classmethod
    def measure(cls, scores: Array, clusters: Array | None) -> Likeness:
        if clusters is None:
            return cls()
        z = normal_ranks(scores)
        centre = intraclass_correlation(z, clusters, cautious=True)
        # Offsets that groups share make their squares alike too, which few groups cannot show.
        spread = intraclass_correlation(z**2, clusters, cautious=True)
        return cls(centre, max(centre**2, spread))

    def effective_size(self, weights: Array, clusters: Array | None) -> float:
        """For a quantile, which rests on both the centre and the spread."""
        return effective_size(weights, clusters, (self.centre + self.spread) / 2)

    def widening(self, scores: Array, weights: Array, clusters: Array) -> float:
        """How much wider than these rows' own quantiles a new cluster's interval must be.

        It is Student's allowance for their effective number. A few tight clusters also show no
        tails, so it makes up the shortfall from a normal's.
        """
        rows = effective_size(weights)
        for_centre, for_spread = (effective_size(weights, clusters, each) for each in self)
        student = _half_width(for_centre, for_spread) / _half_width(rows, rows)
        distrust = (1 - for_spread / rows) * min(1, _ROWS_FOR_TAILS / for_spread)
        return student * _tail_shortfall(scores) ** distrust

    def taper(self, levels: Array, weights: Array, clusters: Array) -> Array:
        """The share of `widening` that the quantile at each of the normal scores `levels` needs.

        With two or three clusters, Student's allowance lies mostly in the tails: at one degree of
        freedom it is 6.5 times for the 95% interval, but 1.5 times for the quartiles.
        """
        enough = min(effective_size(weights), _ROWS_FOR_NORMAL_SHAPE)
        for_spread = min(effective_size(weights, clusters, self.spread), enough)
        # The median does not move, and the tails beyond the 95% interval keep its factor.
        probs = ndtr(abs(levels)).clip(0.51, 0.975)
        return _student_shape(for_spread, probs) / _student_shape(enough, probs)


def _student_shape(rows: float, probs: Array) -> Array:
    """The quantiles of Student's t, as shares of the end of its 95% interval."""
    freedom = max(rows, _FEWEST_ROWS) - 1
    return stdtrit(freedom, probs) / stdtrit(freedom, 0.975)


def _tail_shortfall(values: Array) -> float:
    """A normal's 95% range over that of `values`, at equal winsorised sd, or 1 if that is more."""
    low, high = np.quantile(values, [0.025, 0.975])
    if high == low:
        return 1.0
    return max(1.0, _NORMAL_RANGE * values.clip(low, high).std() / (high - low))


def _half_width(for_centre: float, for_spread: float) -> float:
    """In units of the rows' root mean square deviation, given two effective sizes."""
    centre, spread = max(for_centre, _FEWEST_ROWS), max(for_spread, _FEWEST_ROWS)
    return float(stdtrit(spread - 1, 0.975) * np.sqrt((centre + 1) / (centre - 1)))
