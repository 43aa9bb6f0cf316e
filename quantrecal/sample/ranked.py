"""Choose the rows that a guarantee ranks. Nothing that orders their scores is learned from them."""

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
#: The base's parameters are estimated from one row in this many, and from at most this many.
_ROWS_PER_SPARE, _MOST_SPARE = 5, 100


def ranked_rows(
    sample: Sample, ties: Sequence[Array], seed: Seed, method_learns: bool, base_learns: bool
) -> Array:
    """A mask of the rows to rank. Groups stay whole, and each stratum is split on its own.

    If the method learns from the other rows, about a third are ranked. If it does not, or the rows
    are too few for that, all are ranked but for a few that the base's parameters may need.

    The rows' order does not matter: `ties` orders those that are alike in y and features.
    """
    if method_learns:
        ranked = _draw(sample, ties, seed, _a_third)
        if can_learn_beside(ranked, sample):
            return ranked
    if base_learns:
        return _draw(sample, ties, seed, _all_but_a_few)
    return np.ones(len(sample), dtype=bool)


def can_learn_beside(ranked: Array, sample: Sample) -> bool:
    """Whether enough rows or groups are left unranked to learn a correction from."""
    units = sample.position if sample.groups is None else sample.groups
    return len(np.unique(units[~ranked])) >= _RANKS


def _draw(
    sample: Sample, ties: Sequence[Array], seed: Seed, how_many: Callable[[int], int]
) -> Array:
    """A random mask of `how_many` of the rows or groups in each stratum."""
    labels = sample.labels.strata
    strata = np.zeros(len(sample), np.intp) if labels is None else labels.codes
    order = canonical_order(sample.y, *sample.features.T, *ties, strata)
    units = order.argsort() if sample.groups is None else sample.groups
    unit_strata = np.zeros(units.max() + 1, np.intp)
    unit_strata[units] = strata
    if (unit_strata[units] != strata).any():
        # Groups that span strata must all have the same chance.
        unit_strata[:] = 0
    # A seed alone would pick the same ranks of y in every sample, and such rows are not
    # exchangeable with a new one.
    salt = _fingerprint(sample.y[order], sample.features[order])
    rng = np.random.default_rng([seed if isinstance(seed, int) else 0, salt])
    is_ranked = np.empty(len(unit_strata), dtype=bool)
    by_stratum = unit_strata.argsort(kind="stable")
    for members in np.split(by_stratum, np.bincount(unit_strata).cumsum()[:-1]):
        is_ranked[members] = rng.permutation(len(members)) < how_many(len(members))
    return is_ranked[units]


def _all_but_a_few(units: int) -> int:
    """At least one, and where one can still be spared, enough for a finite 95% or 90% interval."""
    ranked = units - min(max(1, units // _ROWS_PER_SPARE), _MOST_SPARE)
    enough = (needed for needed in (_RANKS - 1, _RANKS // 2 - 1) if needed < units)
    return max(ranked, next(enough, 1))


def _a_third(units: int) -> int:
    """All of them, unless half are enough for a finite 95% interval."""
    if units < 2 * _RANKS:
        return units
    return min(_MOST_RANKED, _RANKS * round(units / 3 / _RANKS)) - 1


def _fingerprint(y: Array, features: Array) -> int:
    """A number that differs between sorted samples, but not between their units of measurement."""
    distinct = np.unique(y)
    low, high = distinct[[len(distinct) // 4, 3 * len(distinct) // 4]]
    # Coarse values survive rounding errors, and π keeps a grid of y off the points where they tip.
    coarse = (np.pi * (y - low) / (high - low or 1)).clip(-1e4, 1e4).astype(np.float16)
    return zlib.crc32(coarse.tobytes() + (features[1:] > features[:-1]).tobytes())
