"""Split conformal prediction on the PIT: intervals with a finite-sample coverage guarantee."""

import zlib
from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.recalibration.scoring import canonical_order

#: With one row fewer than a multiple of this, a 95% interval falls exactly on two ranks.
_RANKS = 40
#: The fewest rows that are split: half of them give a finite 95% interval.
FEWEST_TO_SPLIT = 2 * _RANKS


def set_aside(y: Array, features: Array, ties: list[Array], random_state: Any) -> Array:
    """A mask of about a third of the rows, drawn at random whatever their order.

    `ties` orders the rows that are alike in y and features.
    """
    count = _RANKS * min(250, round(len(y) / 3 / _RANKS)) - 1
    order = canonical_order(y, *features.T, *ties)
    # The split is drawn twice, before and after a dispersion is estimated, and must come out
    # the same even where `random_state` is None or a generator.
    seed = random_state if isinstance(random_state, int) else 0
    # A seed alone would set aside the same ranks of y in every sample, and such rows are not
    # exchangeable with a new one.
    rng = np.random.default_rng([seed, _fingerprint(y[order], features[order])])
    aside = np.empty(len(y), dtype=bool)
    aside[order] = rng.permutation(len(y)) < count
    return aside


def _fingerprint(y: Array, features: Array) -> int:
    """A number that differs between sorted samples, but not between their units."""
    distinct = np.unique(y)
    low, high = distinct[[len(distinct) // 4, 3 * len(distinct) // 4]]
    # Coarse values survive rounding errors, and π keeps a grid of y off the points where they tip.
    coarse = (np.pi * (y - low) / (high - low or 1)).clip(-1e4, 1e4).astype(np.float16)
    return zlib.crc32(coarse.tobytes() + (features[1:] > features[:-1]).tobytes())
