"""The filters' settings, their running sums and what a row teaches them, for the compiled loop.

The constants are compiled into `filters`, whose cache does not watch this file. After changing one,
touch that file too.
"""

from typing import NamedTuple, Self

import numpy as np

from quantrecal.checks import Array

#: What the filters average: a row's score, the log of its start's width, and its error in widths.
SCORE, LOG_WIDTH, ERROR = range(3)
#: Then four sizes, in widths: of the error after the shift, after the series' slowest filter alone
#: and after the pool's filters alone, and of the pool's slowest filter.
MISS, STALE_MISS, NEWCOMER_MISS, DRIFT = range(3, 7)
#: Last, the size of the score's distance from its own fast filter.
PLAIN_MISS = 7
SIGNALS = 8
#: Each signal has four filters, by how long they remember.
LAST, FAST, SLOW, SLOWEST = range(4)
FILTERS = 4
#: A forecast is an average of experts, which are weighed apart for the middle and for the tails.
EXPERTS, ZONES = 3, 2
#: The scale's predictors start with three filters' sizes for the series, and three for the pool.
POOL_SIZES, INTERCEPT = 3, 6
USUAL_SIZE, WIDTH_OVER_RECENT, WIDTH_OVER_USUAL, SHIFT_SIZE, TREND, ALARM = range(7, 13)
SCALE_PREDICTORS = 13

#: A lesson is one row of numbers. After the signals, its parts are at these places.
OUTCOME, RESIDUAL, WEIGHT, RANK, BINS = range(SIGNALS, SIGNALS + 5)
LOSSES = BINS + EXPERTS
#: A regression's part holds its predictors and then its response.
SCALE_ROW = LOSSES + ZONES * EXPERTS
SHIFT_ROW = SCALE_ROW + SCALE_PREDICTORS + 1


class Settings(NamedTuple):
    """Half-lives count the times that have outcomes."""

    #: The normal scores at which forecasts have knots, their probabilities and their zones.
    levels: Array
    probs: Array
    zones: Array
    #: This many levels at each end are extrapolated, since few outcomes fall beyond them.
    outer: int
    #: A start's width is measured between the levels this many places from the middle.
    width_places: int
    #: Whether each series has filters of its own.
    is_panel: bool
    #: As (signals, filters).
    half_lives: Array
    #: For each signal, how many of a series' own outcomes the pool is worth.
    pool_worth: Array
    #: A series with fewer outcomes than this has little to teach about the others.
    maturity: float
    #: Before any outcome, sizes are as if this many had confirmed the start's width.
    prior_sizes: float
    #: The scale's coefficients, to which its regression adds.
    prior_scale: Array
    #: The fast filter's log size is beyond chance where it exceeds the slowest's by this much.
    alarm: float
    #: The regressions' ridge penalty, in outcomes, and their memory.
    penalty: float
    regression_half_life: float
    #: An error counts as at most this many scales.
    wildest: float
    #: A row whose predictors exceed this many scales is given less weight.
    most_leverage: float
    #: Residuals are counted between these edges, beside this many imagined normal ones.
    edges: Array
    prior_counts: Array
    count_half_life: float
    loss_half_life: float
    #: An expert's weight falls by a factor e where its loss exceeds the best's by one part in this.
    sharpness: float
    #: The losses that the experts begin with, which favour the start's own shape.
    prior_losses: Array
    #: Without new outcomes, a filter's effect halves in this many of its half-lives.
    persistence: float
    #: After this many steps without an outcome, the level may have moved by the drift's size again.
    drift_steps: float
    #: A time counts as at most this many rows. A huge one's may share most of their error, and
    #: would teach too narrow a shape.
    largest_time: float
    #: After one time, chance alone moves a start's knots by about this mean square, in its widths.
    chance_move: float
    #: In ranges of the scores so far: how far beyond those a tail may reach freely, and the unit of
    #: its logarithmic growth from there.
    free_reach: float
    slow_reach: float
    #: How far a miss moves a tracked level, in normal scores.
    tracking_rate: float

    @property
    def shift_predictors(self) -> int:
        return FILTERS * (3 if self.is_panel else 2)

    def blank_lessons(self, rows: int) -> Array:
        """In single precision, since a window holds one for each row."""
        return np.zeros((rows, SHIFT_ROW + self.shift_predictors + 1), np.float32)


class Sums(NamedTuple):
    """All that the filters of one horizon remember."""

    #: The discounted totals of the signals and of their weights, as (1 + series, signals, filters).
    #: The pool comes first.
    totals: Array
    weights: Array
    #: For the pool, how many times it has seen. For a series, that number at its last outcome.
    clocks: Array
    #: Each regression's discounted XᵀX, with Xᵀy as a last row.
    shift_products: Array
    scale_products: Array
    #: As (experts, bins) and (zones, experts).
    counts: Array
    losses: Array
    #: What the coverage tracker adds to each level.
    offsets: Array
    #: The least and the greatest score so far.
    extremes: Array

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        totals, weights = np.zeros((2, 1, SIGNALS, FILTERS))
        weights[:, MISS:] = settings.prior_sizes
        totals[:, [MISS, STALE_MISS, NEWCOMER_MISS, PLAIN_MISS]] = settings.prior_sizes
        return cls(
            totals=totals,
            weights=weights,
            clocks=np.zeros(1),
            shift_products=np.zeros((settings.shift_predictors + 1, settings.shift_predictors)),
            scale_products=np.zeros((SCALE_PREDICTORS + 1, SCALE_PREDICTORS)),
            counts=np.zeros((EXPERTS, len(settings.prior_counts))),
            losses=np.tile(settings.prior_losses, (ZONES, 1)),
            offsets=np.zeros(len(settings.levels)),
            extremes=np.array([np.inf, -np.inf]),
        )

    def writable(self, series: int) -> Self:
        """A copy with room for at least this many series."""

        def grown(array: Array) -> Array:
            result = np.zeros((max(1 + series, len(array)), *array.shape[1:]))
            result[: len(array)] = array
            return result

        return type(self)(*map(grown, self[:3]), *(array.copy() for array in self[3:]))

    def of_series(self, chosen: Array) -> Self:
        """These sums for the pool and for the series in the mask `chosen`."""
        rows = np.flatnonzero(np.append(True, chosen)[: len(self.clocks)])
        return self._replace(
            totals=self.totals[rows], weights=self.weights[rows], clocks=self.clocks[rows]
        )
