"""A stream without one of its parts, for the ablations of streams.py and panels.py."""

from copy import copy
from dataclasses import replace

import numpy as np

from quantrecal.corrections.online.state import LOG_HORIZON, LOG_LEVEL, LOG_SPREAD


def _fixed_terms(settings, *terms):
    ranges = settings.term_ranges.copy()
    ranges[1:, terms] = ranges[0, terms]
    return {"term_ranges": ranges}


#: For each part, the settings that switch it off.
PARTS = {
    "the horizon in the spread": lambda old: _fixed_terms(old, LOG_HORIZON),
    "the base's level and sd in the spread": lambda old: _fixed_terms(old, LOG_LEVEL, LOG_SPREAD),
    "shrinking each series' size": lambda _: {"pool_worth": 0.0},
    "recent changes of size": lambda old: {"size_half_lives": old.size_half_lives.max().repeat(4)},
    "shrinking the scale to the base's": lambda _: {"chance_scale": 1e-12},
    "moving the centre": lambda _: {"needed_gain": np.inf},
    "the standard error for a move": lambda _: {"needed_gain": 0.0},
    "counting windows, not times": lambda _: {"tempo": 1.0},
    "the errors' own shape": lambda old: {"prior_counts": 1e9 * old.prior_counts},
    "the tracker": lambda _: {"tracking_rate": 0.0},
}


def without(part, recalibrator):
    """A copy that replays the same rows and the same fits of the method, without that part."""
    fitted, result = recalibrator.fitted_, copy(recalibrator)
    window = fitted.stream.window
    window = replace(window, tuning=window.tuning | PARTS[part](window.settings))
    result.fitted_ = replace(fitted, stream=replace(fitted.stream, window=window))
    return result
