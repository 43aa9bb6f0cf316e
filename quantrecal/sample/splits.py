"""Split the calibration rows, so that each row that judges a model was left out of its training."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from quantrecal.blocks import run_blocks, slices
from quantrecal.checks import Array
from quantrecal.sample.calibration import Sample
from quantrecal.sample.order import canonical_order

T = TypeVar("T")
Seed: TypeAlias = int | np.random.Generator | None

#: For the learners, which are costly to fit, and for quantiles, which are not.
_FOLDS, _CHEAP_FOLDS = 5, 10
#: Beyond this many rows, one fold is enough to judge by.
_MOST_JUDGED = 40_000
#: Enough rows to compare two folds' models on.
_MOST_PROBES = 300

#: With one row fewer than a multiple of this, a 95% interval falls exactly on two ranks.
_RANKS = 40
#: More ranks than this would sharpen the guarantee less than they cost the learners.
_MOST_RANKED = 10_000


@dataclass(frozen=True)
class Folds:
    """Which model leaves out which rows."""

    #: Each row's fold, or −1 for a row that is only ever trained on.
    labels: Array
    #: A mask of a few rows that the next fold's model leaves out too, so two can be compared.
    probes: Array
    #: Seeds whatever the learners draw.
    seed: int = 0

    @classmethod
    def draw(cls, sample: Sample, rng: np.random.Generator) -> Folds:
        """Five folds at random, or for a large table a single one."""
        rows = len(sample)
        places, seed = rng.permutation(rows), int(rng.integers(2**30))
        if rows <= _MOST_JUDGED:
            return cls(places % _FOLDS, places < min(rows // 8, _MOST_PROBES), seed)
        labels = np.where(places < min(rows // 3, _MOST_JUDGED), 0, -1)
        return cls(labels, np.zeros(rows, dtype=bool), seed)

    @classmethod
    def deal(cls, sample: Sample) -> Folds:
        """Ten folds, dealt in the rows' order."""
        return cls(np.arange(len(sample)) % _CHEAP_FOLDS, np.zeros(len(sample), dtype=bool))

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    def __getitem__(self, rows: Array) -> Folds:
        return replace(self, labels=self.labels[rows], probes=self.probes[rows])

    @property
    def judged(self) -> Array:
        """A mask of the rows that get an out-of-fold prediction."""
        return self.labels >= 0

    def training(self, fold: int) -> Array:
        """A mask of the rows that this fold's model learns from."""
        return (self.labels != fold) & ~self.probed_by(fold)

    def probed_by(self, fold: int) -> Array:
        """A mask of the probes that this fold's model leaves out besides its own rows."""
        return self.probes & ((self.labels + 1) % len(self) == fold)

    def map(self, work: Callable[[int], T], n_jobs: int | None = 1) -> list[T]:
        """`work(fold)` for each fold, in threads."""
        results = {}

        def run(block: slice) -> None:
            results[block.start] = work(block.start)

        run_blocks(run, slices(len(self), 1), n_jobs)
        return [results[fold] for fold in range(len(self))]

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
    """A mask of about a third of the rows for a guarantee to rank, whatever their order.

    None where half of the rows would be too few for a finite 95% interval. `ties` orders the rows
    that are alike in y and features.
    """
    if len(sample) < 2 * _RANKS:
        return None
    count = min(_MOST_RANKED, _RANKS * round(len(sample) / 3 / _RANKS)) - 1
    order = canonical_order(sample.y, *sample.features.T, *ties)
    # A seed alone would set aside the same ranks of y in every sample, and such rows are not
    # exchangeable with a new one.
    salt = _fingerprint(sample.y[order], sample.features[order])
    rng = np.random.default_rng([seed if isinstance(seed, int) else 0, salt])
    aside = np.empty(len(sample), dtype=bool)
    aside[order] = rng.permutation(len(sample)) < count
    return aside


def _fingerprint(y: Array, features: Array) -> int:
    """A number that differs between sorted samples, but not between their units."""
    distinct = np.unique(y)
    low, high = distinct[[len(distinct) // 4, 3 * len(distinct) // 4]]
    # Coarse values survive rounding errors, and π keeps a grid of y off the points where they tip.
    coarse = (np.pi * (y - low) / (high - low or 1)).clip(-1e4, 1e4).astype(np.float16)
    return zlib.crc32(coarse.tobytes() + (features[1:] > features[:-1]).tobytes())
