"""Split the calibration rows, so that each row that judges a model was left out of its training."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from quantrecal.blocks import in_threads
from quantrecal.checks import Array
from quantrecal.sample.calibration import Sample
from quantrecal.sample.order import canonical_order
from quantrecal.sample.serial import BLOCKS, time_blocks

T = TypeVar("T")
Seed: TypeAlias = int | np.random.Generator | None

#: For the learners, which are costly to fit, and for quantiles, which are not.
_FOLDS, _CHEAP_FOLDS = 5, 10
#: Fewer groups or times leave the folds too little to judge by.
FEWEST_CLUSTERS = 8
#: Beyond this many rows, one fold is enough to judge by.
_MOST_JUDGED = 40_000
#: Enough rows to compare two folds' models on.
_MOST_PROBES = 300

#: With one row fewer than a multiple of this, a 95% interval falls exactly on two ranks.
_RANKS = 40
#: More ranks than this would sharpen the guarantee less than they cost the learners.
_MOST_RANKED = 10_000
#: A dispersion alone is learned from one row in this many, and never needs more than this many.
_ROWS_PER_SPARE, _MOST_SPARE = 5, 100


@dataclass(frozen=True)
class Folds:
    """Which model leaves out which rows."""

    #: Each row's fold, or −1 for a row that is only ever trained on.
    labels: Array
    #: A mask of a few rows that the next fold's model leaves out too, so two can be compared.
    probes: Array
    #: Whether the folds are stretches of time, in order.
    in_time: bool = False
    #: Seeds whatever the learners draw.
    seed: int = 0

    @classmethod
    def draw(cls, sample: Sample, rng: np.random.Generator) -> Folds:
        """Five folds: of rows at random, of whole groups, or of stretches of time."""
        places, seed = rng.permutation(len(sample)), int(rng.integers(2**30))
        if sample.clusters is not None:
            return replace(cls._dependent(sample, _FOLDS, rng), seed=seed)
        return cls(places % _FOLDS, places < min(len(sample) // 8, _MOST_PROBES), seed=seed)

    @classmethod
    def for_learners(cls, sample: Sample, rng: np.random.Generator) -> Folds:
        """Those of `draw`, or for a large table a single fold."""
        rows, judged = len(sample), min(len(sample) // 3, _MOST_JUDGED)
        if rows <= _MOST_JUDGED:
            return cls.draw(sample, rng)
        if sample.time is not None:
            units = np.unique(-sample.time, return_inverse=True)[1]
        elif sample.clusters is not None:
            units = rng.permutation(sample.clusters.max() + 1)[sample.clusters]
        else:
            units = rng.permutation(rows)
        # The first units, which in time are the latest, until they hold enough rows.
        count = np.bincount(units).cumsum().searchsorted(judged, "right")
        if count < BLOCKS:
            return cls.draw(sample, rng)
        labels = np.where(units < count, 0, -1)
        return cls(labels, np.zeros(rows, dtype=bool), seed=int(rng.integers(2**30)))

    @classmethod
    def deal(cls, sample: Sample) -> Folds:
        """Ten folds. Independent rows are dealt in their order."""
        if sample.clusters is not None:
            return cls._dependent(sample, _CHEAP_FOLDS, np.random.default_rng(0))
        return cls(np.arange(len(sample)) % _CHEAP_FOLDS, np.zeros(len(sample), dtype=bool))

    @classmethod
    def _dependent(cls, sample: Sample, folds: int, rng: np.random.Generator) -> Folds:
        no_probes = np.zeros(len(sample), dtype=bool)
        if sample.time is not None:
            return cls(time_blocks(sample.time, folds), no_probes, in_time=True)
        # Dealing the groups from the largest down keeps the folds about equal.
        sizes = np.bincount(np.asarray(sample.clusters))
        places = np.lexsort([rng.random(len(sizes)), -sizes]).argsort()
        return cls(places[sample.clusters] % folds, no_probes)

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def judged(self) -> Array:
        """A mask of the rows that get an out-of-fold prediction."""
        return self.labels >= 0

    def training(self, fold: int) -> Array:
        """A mask of the rows that this fold's model learns from."""
        if not self.in_time:
            return (self.labels != fold) & ~self.probed_by(fold)
        # A model that saw both sides of a stretch would interpolate, as no forecast can. So the
        # later stretches are forecast from their past, and the earlier ones from their future.
        before, after = self.labels < fold, self.labels > fold
        return before if before.sum() >= after.sum() else after

    def probed_by(self, fold: int) -> Array:
        """A mask of the probes that this fold's model leaves out besides its own rows."""
        return self.probes & ((self.labels + 1) % len(self) == fold)

    def map(self, work: Callable[[int], T], n_jobs: int | None = 1) -> list[T]:
        """`work(fold)` for each fold, in threads."""
        return in_threads(work, len(self), n_jobs)

    def predict(self, model: Callable[[int, Array], Array], n_jobs: int | None = 1) -> Array:
        """Values for the judged rows, from `model(a fold, a mask of that fold's rows)`.

        Rows lie along the last axis.
        """
        parts = self.map(lambda fold: model(fold, self.labels == fold), n_jobs)
        result = np.empty((*parts[0].shape[:-1], len(self.labels)))
        for fold, part in enumerate(parts):
            result[..., self.labels == fold] = part
        return result[..., self.judged]


def evenly_spaced(rows: int, most: int) -> Array:
    """The positions of a systematic sample of at most `most` of `rows`."""
    return ((np.arange(min(rows, most)) + 0.5) * max(1, rows / most)).astype(np.intp)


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
