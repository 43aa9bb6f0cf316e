"""The two ways in which a fit limits what an outlier can do."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.location import Winsoriser

#: One row adds at most this much to a log likelihood ratio, or takes it away (Huber, 1965).
MOST_EVIDENCE = 4.0
#: One row in this many, at each end, may be an outlier.
_ROWS_AN_OUTLIER = 500
#: Among fewer rows, none stands out enough to be called an outlier.
_FEWEST_ROWS = 10


def learn_winsoriser(values: Array) -> Winsoriser:
    """Its limits lie a quarter of the bulk's range beyond the bulk, or at the extremes."""
    ranked, outliers = np.sort(values), 1 + len(values) // _ROWS_AN_OUTLIER
    low, middle, high = ranked[[outliers, len(values) // 2, -1 - outliers]].tolist()
    margin = (high - low) / 4
    unit = float(np.std(values.clip(low, high))) or 1.0
    return Winsoriser(middle, unit, max(low - margin, ranked[0]), min(high + margin, ranked[-1]))


def winsorised(values: Array) -> Array:
    if len(values) < _FEWEST_ROWS:
        return values
    limits = learn_winsoriser(values)
    return values.clip(limits.low, limits.high)
