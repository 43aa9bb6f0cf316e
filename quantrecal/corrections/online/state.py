"""The filters' settings and their running sums, as the compiled loop takes them."""

from typing import NamedTuple, Self

import numpy as np

from quantrecal.checks import Array

#: A row has two starting forecasts: the method's, and the base's own.
STARTS = 2
#: Experts are weighed apart for the middle levels and for the tails.
ZONES = 2


class Settings(NamedTuple):
    """An expert is a start, a location filter and a scale filter. Half-lives count times."""

    #: The normal scores at which forecasts have knots, their probabilities and their zones.
    levels: Array
    probs: Array
    zones: Array
    #: This many levels at each end are extrapolated, since few outcomes fall beyond them.
    outer: int
    #: A start's width is measured between the levels this many places from the middle.
    width_places: int
    #: One row a filter: its half-life, and how many of a series' own outcomes the pool is worth.
    #: The first filter does nothing, and a pool worth 0 stands for the pool alone.
    locations: Array
    scales: Array
    #: An error moves a filter as if it were at most this many of the slowest scales.
    wildest: float
    #: A series whose errors are a smaller share of the pool's gains no more say over the experts.
    least_unit: float
    #: Residuals are counted between these edges, beside this many imagined normal ones.
    edges: Array
    prior_counts: Array
    count_half_life: float
    loss_half_life: float
    #: An expert's weight falls by a factor e where its loss exceeds the best's by one part in this.
    sharpness: float
    #: The loss that every expert but the untouched method starts with.
    handicap: float
    #: Without new outcomes, a filter's effect halves in this many of its half-lives.
    persistence: float
    #: How far a miss moves a tracked level, in normal scores.
    tracking_rate: float


class Sums(NamedTuple):
    """All that the filters of one horizon remember. A pair on the last axis is (total, weight)."""

    #: As (1 + series, starts, locations, 2). The pool comes first.
    errors: Array
    #: As (1 + series, starts, locations, scales, 2).
    sizes: Array
    #: For the pool, how many times it has seen. For a series, that number at its last outcome.
    clocks: Array
    #: As (experts, bins) and (experts, zones).
    counts: Array
    losses: Array
    #: What the coverage tracker adds to each level.
    offsets: Array

    @classmethod
    def empty(cls, settings: Settings, offsets: Array) -> Self:
        locations, scales = len(settings.locations), len(settings.scales)
        experts = STARTS * locations * scales
        losses = np.full((experts, ZONES), settings.handicap)
        losses[0] = 0
        return cls(
            errors=np.zeros((1, STARTS, locations, 2)),
            sizes=np.zeros((1, STARTS, locations, scales, 2)),
            clocks=np.zeros(1),
            counts=np.zeros((experts, len(settings.prior_counts))),
            losses=losses,
            offsets=offsets,
        )

    def writable(self, series: int) -> Self:
        """A copy with room for this many series."""

        def grown(array: Array) -> Array:
            return np.concatenate([array, np.zeros((1 + series - len(array), *array.shape[1:]))])

        return type(self)(*map(grown, self[:3]), *(array.copy() for array in self[3:]))
