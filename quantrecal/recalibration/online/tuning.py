"""The filters that a new stream gets."""

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal.corrections.online.state import Settings

#: The knots' probabilities below the median. They hold the ends of the usual intervals.
_LOWER_PROBS = np.array([0.0001, 0.001, 0.005, 0.025, 0.05, 0.1, 0.175, 0.25, 0.375])
#: Levels this far out are the tails, and those this far out are extrapolated.
_TAIL, _OUTER = 0.05, 0.001
#: A start's width is that of its 80% interval, which spans both of two humps.
_WIDTH = 0.1
#: In times: from following the last error alone to following a season's.
_LOCATION_HALF_LIVES = (1, 6, 40)
_SCALE_HALF_LIVES = (2, 8, 40)
_SERIES_HALF_LIVES = (1, 6, 40)
#: The pool counts as this many of a series' own outcomes, for its location and for its scale.
_POOL_FOR_LOCATION, _POOL_FOR_SCALE = 1, 4
#: How long residuals and losses are remembered.
_LONG_HALF_LIFE = 300.0
#: Bins that are fine in the middle and reach 27 scales out.
_EDGES = np.sinh(np.linspace(-4, 4, 129))
#: Until it has about this many residuals, an expert takes them to be normal.
_PRIOR_ROWS = 300


def choose_settings(is_panel: bool) -> Settings:
    nothing = [(_LONG_HALF_LIFE, 0)]
    locations = [(half_life, 0) for half_life in _LOCATION_HALF_LIVES]
    if is_panel:
        locations += [(half_life, _POOL_FOR_LOCATION) for half_life in _SERIES_HALF_LIVES]
    scales = [(half_life, _POOL_FOR_SCALE if is_panel else 0) for half_life in _SCALE_HALF_LIVES]
    probs = np.concatenate([_LOWER_PROBS, [0.5], 1 - _LOWER_PROBS[::-1]])
    is_tail = _LOWER_PROBS <= _TAIL
    return Settings(
        levels=ndtri(probs),
        probs=probs,
        zones=np.concatenate([is_tail, [False], is_tail[::-1]]).astype(np.int64),
        outer=int(np.count_nonzero(_LOWER_PROBS <= _OUTER)),
        width_places=int(np.count_nonzero(_LOWER_PROBS >= _WIDTH)),
        locations=np.array(nothing + locations),
        scales=np.array(nothing + scales),
        wildest=8.0,
        least_unit=0.01,
        edges=_EDGES,
        prior_counts=_PRIOR_ROWS * np.diff(ndtr(_EDGES)),
        count_half_life=_LONG_HALF_LIFE,
        loss_half_life=_LONG_HALF_LIFE,
        sharpness=20.0,
        handicap=1.0,
        persistence=3.0,
        tracking_rate=0.01,
    )
