"""The filters that a new stream gets."""

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.corrections.online.state import (
    ALARM,
    FAST,
    LOG_WIDTH,
    MISS,
    SCALE_PREDICTORS,
    SIGNALS,
    SLOW,
    WIDTH_OVER_USUAL,
    Settings,
)
from quantrecal.sample.precision import design_effect
from quantrecal.sample.serial import HUGE

#: The knots' probabilities below the median. They hold the ends of the usual intervals.
_LOWER_PROBS = np.array([0.0001, 0.001, 0.005, 0.025, 0.05, 0.1, 0.175, 0.25, 0.375])
#: Levels this far out are the tails, and those this far out are extrapolated.
_TAIL, _OUTER = 0.05, 0.001
#: A start's width is that of its 80% interval, which spans both of two humps.
_WIDTH = 0.1
#: In times: from following the last error alone to following the long run. A size needs more.
_LEVEL_HALF_LIVES = (0.3, 3, 20, 150)
_SIZE_HALF_LIVES = (2, 8, 40, 150)
#: The pool counts as this many of a series' own outcomes, for its level and for its sizes.
_POOL_FOR_LEVEL, _POOL_FOR_SIZE = 1.0, 4.0
#: A series' widths are its own, so only one without outcomes needs a stand-in.
_POOL_FOR_WIDTH = 0.01
#: The scale follows the fast and the slow filter in part, and an alarm in full, at first.
_PRIOR_SCALE = (0.2, 0.3, 1.0)
#: Bins that are fine in the middle and reach 27 scales out.
_EDGES = np.sinh(np.linspace(-4, 4, 129))
#: Until there are about this many residuals, they are taken to be normal.
_PRIOR_ROWS = 100
#: The mean square by which the filters move a right start, times the outcomes that they have seen.
_CHANCE_MOVE = 30.0
#: That of a series' own filters, which see one outcome a time.
_CHANCE_MOVE_OF_A_SERIES = 3.0


def choose_settings(is_panel: bool, rows_a_time: float, correlation: float) -> Settings:
    """For a stream whose usual time has this many rows, with this intraclass correlation."""
    independent_rows = float(rows_a_time / design_effect(rows_a_time, correlation))
    probs = np.concatenate([_LOWER_PROBS, [0.5], 1 - _LOWER_PROBS[::-1]])
    is_tail = _LOWER_PROBS <= _TAIL
    is_size = np.arange(SIGNALS) >= MISS
    half_lives = np.where(is_size[:, None], _SIZE_HALF_LIVES, _LEVEL_HALF_LIVES)
    half_lives[LOG_WIDTH] = _SIZE_HALF_LIVES
    pool_worth = np.where(is_size, _POOL_FOR_SIZE, _POOL_FOR_LEVEL)
    pool_worth[LOG_WIDTH] = _POOL_FOR_WIDTH
    prior_scale = np.zeros(SCALE_PREDICTORS)
    prior_scale[[FAST, SLOW, ALARM]] = _PRIOR_SCALE
    # A refit may learn a series' size, which its filters hold already. It must not count twice.
    prior_scale[WIDTH_OVER_USUAL] = -1 if is_panel else 0
    return Settings(
        levels=ndtri(probs),
        probs=probs,
        zones=np.concatenate([is_tail, [False], is_tail[::-1]]).astype(np.int64),
        outer=int(np.count_nonzero(_LOWER_PROBS <= _OUTER)),
        width_places=int(np.count_nonzero(_LOWER_PROBS >= _WIDTH)),
        is_panel=is_panel,
        half_lives=half_lives,
        pool_worth=pool_worth,
        maturity=3.0,
        prior_sizes=3.0,
        prior_scale=prior_scale,
        alarm=0.2,
        penalty=15.0,
        regression_half_life=600.0,
        wildest=5.0,
        most_leverage=20.0,
        edges=_EDGES,
        prior_counts=_PRIOR_ROWS * np.diff(ndtr(_EDGES)),
        count_half_life=200.0,
        loss_half_life=200.0,
        sharpness=60.0,
        prior_losses=np.array([5.0, 5.5, 7.0]),
        persistence=4.0,
        drift_steps=30.0,
        largest_time=np.inf if is_panel else HUGE * rows_a_time,
        chance_move=_CHANCE_MOVE / independent_rows + is_panel * _CHANCE_MOVE_OF_A_SERIES,
        free_reach=0.5,
        slow_reach=0.125,
        tracking_rate=0.01,
    )
