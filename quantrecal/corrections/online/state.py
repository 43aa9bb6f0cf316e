"""The filters' settings, and the layout of the arrays that their compiled loop reads and writes.

The layouts are part of the file format. They are also compiled into `filters`, whose cache does
not watch this file, so after changing one, touch that file too.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.checks import Array

#: The probabilities at which a forecast has knots. They hold the ends of the usual intervals.
_LOWER_PROBS = np.array([0.001, 0.005, 0.025, 0.05, 0.1, 0.175, 0.25, 0.375])
PROBS = np.concatenate([_LOWER_PROBS, [0.5], 1 - _LOWER_PROBS[::-1]])
LEVELS = ndtri(PROBS)
#: The histogram of standardised errors has fine bins in the middle, and reaches 10 scales out.
_EDGES = np.sinh(np.linspace(-3, 3, 97))

#: The experts differ in their centre: the base's own, one with its lasting errors corrected, one
#: that also follows the recent errors, and the base's recent mean, which is quickest after a break.
BASE, LASTING, RECENT, LATEST = range(4)
EXPERTS = 4
#: Each signal has four discounted means, from the longest memory to the shortest.
SLOWEST, SLOW, FAST, FASTEST = range(4)
FILTERS = 4
#: The log of an error's size is linear in these terms. The last two serve the regressions' centres.
INTERCEPT, LOG_HORIZON, LOG_LEVEL, LOG_SPREAD, LOG_WIDTH, YOUTH = range(6)
TERMS = 6
#: The tracker's bands of horizons. The first half of them have one horizon each.
BANDS = 48
#: A shift is regressed on the method's shift and on three signals' filters. A change of scale is
#: regressed on the faster filters of the series and of the pool, and on an alarm.
_SHIFT_PREDICTORS = 1 + 3 * FILTERS
_SCALE_PREDICTORS = 2 * (FILTERS - 1) + 1


class Settings(NamedTuple):
    """Counts and half-lives are in independent times, of which each time is worth `tempo`."""

    #: Less than 1 for forecasts of several steps, whose errors at nearby times are much the same.
    tempo: float
    #: A series' mean error is shrunk to zero by this many times, since new series may come.
    prior_errors: float
    #: The prior coefficient of the method's shift and of its log width.
    trust_in_method: float
    #: The variance of a log scale that is estimated from one time.
    scale_variance: float
    #: A time counts as at most this many rows, since a huge one's may share most of their error.
    largest_time: float
    #: Whether a narrower forecast closes in on the base's mean, rather than on its median.
    pivots_on_mean: bool
    #: For each term, as (3, terms): its mean in calibration, and the limits to which it is held.
    term_ranges: Array

    probs: Array = PROBS
    levels: Array = LEVELS
    edges: Array = _EDGES
    #: Before any outcome, the histogram holds 200 normal errors.
    prior_counts: Array = 200 * np.diff(ndtr(_EDGES))
    level_half_lives: Array = np.array([150, 20, 3, 0.3])
    size_half_lives: Array = np.array([150.0, 40, 8, 2])
    #: Of the regressions and the histogram, and of the experts' record.
    long_half_life: float = 600.0
    record_half_life: float = 200.0
    #: Ahead of the last outcome, a filter's effect halves in this many of its half-lives.
    persistence: float = 4.0
    #: The ridge penalty of all the regressions, and that of the one intercept.
    penalty: float = 30.0
    intercept_penalty: float = 5.0
    #: The prior coefficients of the change of scale.
    prior_change: Array = np.array([0.25, 0.25, 0, 0, 0, 0, 1])
    #: The alarm is the amount by which the fast filter's log size exceeds the slowest's and this.
    alarm: float = 0.1
    #: A mean of sizes is shrunk to the usual size by this many times.
    prior_sizes: float = 3.0
    #: A series' size is shrunk to the pool's by this many times, or fewer if they differ greatly.
    pool_worth: float = 8.0
    #: After n times, a log scale whose square is this over n may be chance, and is halved.
    chance_scale: float = 2.0
    #: An error is winsorised at this many scales, and a shift's predictor at this many.
    outlier: float = 5.0
    leverage: float = 1e4
    #: A usual size that is this many times the recent one belongs to a time that is over.
    bygone: float = 3.0
    #: An expert gets half the weight when its gain is this many standard errors.
    needed_gain: float = 1.0
    #: The prior sum of squares of its gains.
    prior_squares: float = 0.1
    #: Without outcomes, the variance grows as the log of the steps over the second number. It grows
    #: by its own size if the slow means have wandered by one part in the first number of an error.
    drift: float = 2.1
    drift_steps: float = 30.0
    #: How far a miss moves a tracked level, in normal scores.
    tracking_rate: float = 0.01
    #: Each later band of horizons ends this many times as far ahead as the one before.
    band_growth: float = 1.25


#: One row of a stream. All but the first four fields are free of y's units, or logs.
ROW = np.dtype(
    [
        ("time", "f8"),
        # The latest time whose outcomes the row's forecast may use.
        ("cutoff", "f8"),
        ("y", "f8"),
        # The base's `BaseSummary`, and the normal score of its mean.
        ("centre", "f8"),
        ("log_spread", "f4"),
        ("pivot", "f4"),
        # The series' place among the stream's names. Unnamed rows come after those.
        ("series", "i4"),
        # The outcome's normal score under the base, randomised at atoms.
        ("score", "f4"),
        # How the method moves and stretches the base's scores, by its last fit before the cutoff.
        ("shift", "f4"),
        ("log_width", "f4"),
        ("weight", "f4"),
    ]
)

#: What a row's forecast was made from, which is needed again when its outcome is learned.
FORECAST = np.dtype(
    [
        ("terms", "f4", TERMS),
        ("shift_predictors", "f4", _SHIFT_PREDICTORS),
        ("scale_predictors", "f4", (EXPERTS, _SCALE_PREDICTORS)),
        # For each expert: its usual scale, the regression's part of the log change from that,
        # and its shift and scale.
        ("usual", "f4", EXPERTS),
        ("change", "f4", EXPERTS),
        ("shift", "f4", EXPERTS),
        ("scale", "f4", EXPERTS),
        # The average of each expert with those before it. The last is the forecast.
        ("mixed_shift", "f4", EXPERTS),
        ("mixed_scale", "f4", EXPERTS),
        # From 0 to 1: how much was known of the series, and so how typical this forecast is.
        ("maturity", "f4"),
        ("band", "i4"),
        # How many knots lay below the outcome, and the CRPS of the forecast and of the base.
        ("rank", "f4"),
        ("losses", "f4", 2),
    ]
)

#: The discounted sums of one series. The pool of all series has such sums too.
SERIES = np.dtype(
    [
        ("last_time", "f8"),
        # The log size that is expected before any outcome. Only a retrained base has one.
        ("prior_size", "f8"),
        # Of the method's errors and of the base's, and their weights.
        ("errors", "f8", (2, FILTERS)),
        ("error_weights", "f8", FILTERS),
        # Of each expert's absolute errors, over the size that the terms predict.
        ("sizes", "f8", (EXPERTS, FILTERS)),
        ("size_weights", "f8", (EXPERTS, FILTERS)),
    ]
)

#: What all series share. A regression's sums are XᵀX, with Xᵀy as a last row.
SHARED = np.dtype(
    [
        ("last_step", "f8"),
        # How many independent outcomes all those so far are worth.
        ("evidence", "f8"),
        ("prior_terms", "f8", TERMS),
        ("size_products", "f8", (EXPERTS, TERMS + 1, TERMS)),
        ("change_products", "f8", (EXPERTS, _SCALE_PREDICTORS + 1, _SCALE_PREDICTORS)),
        ("shift_products", "f8", (_SHIFT_PREDICTORS + 1, _SHIFT_PREDICTORS)),
        # The slowest `sizes` of the typical series.
        ("typical_sizes", "f8", EXPERTS),
        # The number, the sum and the sum of squares of each expert's gains over those before it.
        ("gains", "f8", (EXPERTS, 3)),
        # Each expert's absolute errors, in the lasting expert's scales.
        ("misses", "f8", EXPERTS),
        # How far the slow mean of the base's errors strays, in the same scales.
        ("wandering", "f8"),
        ("counts", "f8", len(_EDGES) - 1),
        # What the tracker adds to each level, for each band of horizons.
        ("offsets", "f8", (BANDS, len(PROBS))),
        ("losses", "f8", 2),
    ]
)
