"""Set rows aside, so that a guarantee ranks only rows from which nothing was learned."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from quantrecal.checks import Array
from quantrecal.sample.calibration import Sample
from quantrecal.sample.order import canonical_order
from quantrecal.sample.splits import Seed

#: With one row fewer than a multiple of this, a 95% interval falls exactly on two ranks.
_RANKS = 40
#: More ranks than this would sharpen the guarantee less than they cost the learners.
_MOST_RANKED = 10_000
#: A dispersion alone is learned from one row in this many, and never needs more than this many.
_ROWS_PER_SPARE, _MOST_SPARE = 5, 100


def set_aside(sample: Sample, ties: Sequence[Array], seed: Seed) -> Array | None:
    """A mask of about a third of the rows or groups, for a guarantee to rank.

    A stratum too small to split is ranked whole. None where that leaves too few to learn from.
    The rows' order does not matter: `ties` orders those that are alike in y and features.
    """
    aside, units = _draw_ranked(sample, ties, seed, _ranked_among)
    return aside[units] if np.count_nonzero(~aside) >= _RANKS else None


def spare_rows(sample: Sample, ties: Sequence[Array]) -> Array:
    """A mask of a few rows or groups, for a guarantee that ranks all the others."""
    ranked, units = _draw_ranked(sample, ties, None, _ranked_beside_spare)
    return ~ranked[units]


def _draw_ranked(
    sample: Sample, ties: Sequence[Array], seed: Seed, how_many: Callable[[int], int]
) -> tuple[Array, Array]:
    """A mask of the units to rank, `how_many` of those in each stratum, and each row's unit."""
    strata = np.zeros(len(sample), np.intp) if sample.strata is None else sample.strata
    order = canonical_order(sample.y, *sample.features.T, *ties, strata)
    units = order.argsort() if sample.groups is None else sample.groups
    unit_strata = np.zeros(units.max() + 1, np.intp)
    unit_strata[units] = strata
    if (unit_strata[units] != strata).any():
        # Groups that span strata must all have the same chance.
        unit_strata[:] = 0
    # A seed alone would set aside the same ranks of y in every sample, and such rows are not
    # exchangeable with a new one.
    salt = _fingerprint(sample.y[order], sample.features[order])
    rng = np.random.default_rng([seed if isinstance(seed, int) else 0, salt])
    aside = np.empty(len(unit_strata), dtype=bool)
    by_stratum = unit_strata.argsort(kind="stable")
    for members in np.split(by_stratum, np.bincount(unit_strata).cumsum()[:-1]):
        aside[members] = rng.permutation(len(members)) < how_many(len(members))
    return aside, units


def _ranked_beside_spare(units: int) -> int:
    """At least one, and where one can still be spared, enough for a finite 95% or 90% interval."""
    ranked = units - min(max(1, units // _ROWS_PER_SPARE), _MOST_SPARE)
    enough = (needed for needed in (_RANKS - 1, _RANKS // 2 - 1) if needed < units)
    return max(ranked, next(enough, 1))


def _ranked_among(units: int) -> int:
    """All of them, unless half are enough for a finite 95% interval."""
    if units < 2 * _RANKS:
        return units
    return min(_MOST_RANKED, _RANKS * round(units / 3 / _RANKS)) - 1


def _fingerprint(y: Array, features: Array) -> int:
    """A number that differs between sorted samples, but not between their units."""
    distinct = np.unique(y)
    low, high = distinct[[len(distinct) // 4, 3 * len(distinct) // 4]]
    # Coarse values survive rounding errors, and π keeps a grid of y off the points where they tip.
    coarse = (np.pi * (y - low) / (high - low or 1)).clip(-1e4, 1e4).astype(np.float16)
    return zlib.crc32(coarse.tobytes() + (features[1:] > features[:-1]).tobytes())
