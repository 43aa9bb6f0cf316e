"""Split the calibration rows, so that each model is validated on rows that it never saw."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np

from quantrecal.blocks import in_threads
from quantrecal.checks import Array
from quantrecal.sample.calibration import Sample
from quantrecal.sample.serial import BLOCKS, time_blocks

T = TypeVar("T")
Seed: TypeAlias = int | np.random.Generator | None

#: For the learners, which are costly to fit, and for quantiles, which are not.
_FOLDS, _CHEAP_FOLDS = 5, 10
#: Fewer groups or times leave the folds too little to validate on.
FEWEST_CLUSTERS = 8
#: Beyond this many rows, one fold is enough to validate on.
_MOST_VALIDATED = 40_000


@dataclass(frozen=True)
class Folds:
    """Which model leaves out which rows."""

    #: Each row's fold, or −1 for a row that is only ever trained on.
    labels: Array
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
        return cls(places % _FOLDS, seed=seed)

    @classmethod
    def for_learners(cls, sample: Sample, rng: np.random.Generator) -> Folds:
        """Those of `draw`, or for a large table a single fold."""
        rows, wanted = len(sample), min(len(sample) // 3, _MOST_VALIDATED)
        if rows <= _MOST_VALIDATED:
            return cls.draw(sample, rng)
        if sample.time is not None:
            units = np.unique(-sample.time, return_inverse=True)[1]
        elif sample.clusters is not None:
            units = rng.permutation(sample.clusters.max() + 1)[sample.clusters]
        else:
            units = rng.permutation(rows)
        # The first units, which in time are the latest, until they hold enough rows.
        count = np.bincount(units).cumsum().searchsorted(wanted, "right")
        if count < BLOCKS:
            return cls.draw(sample, rng)
        labels = np.where(units < count, 0, -1)
        return cls(labels, seed=int(rng.integers(2**30)))

    @classmethod
    def deal(cls, sample: Sample) -> Folds:
        """Ten folds. Independent rows are dealt in their order."""
        if sample.clusters is not None:
            return cls._dependent(sample, _CHEAP_FOLDS, np.random.default_rng(0))
        return cls(np.arange(len(sample)) % _CHEAP_FOLDS)

    @classmethod
    def _dependent(cls, sample: Sample, folds: int, rng: np.random.Generator) -> Folds:
        if sample.time is not None:
            return cls(time_blocks(sample.time, folds), in_time=True)
        # Dealing the groups from the largest down keeps the folds about equal.
        sizes = np.bincount(np.asarray(sample.clusters))
        places = np.lexsort([rng.random(len(sizes)), -sizes]).argsort()
        return cls(places[sample.clusters] % folds)

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def validated(self) -> Array:
        """A mask of the rows that get an out-of-fold prediction."""
        return self.labels >= 0

    def training(self, fold: int) -> Array:
        """A mask of the rows that this fold's model learns from."""
        if not self.in_time:
            return self.labels != fold
        # A model that saw both sides of a stretch would interpolate, as no forecast can. So the
        # later stretches are forecast from their past, and the earlier ones from their future.
        before, after = self.labels < fold, self.labels > fold
        return before if before.sum() >= after.sum() else after

    def map(self, work: Callable[[int], T], n_jobs: int | None = 1) -> list[T]:
        """`work(fold)` for each fold, in threads."""
        return in_threads(work, len(self), n_jobs)

    def predict(self, model: Callable[[int, Array], Array], n_jobs: int | None = 1) -> Array:
        """Values for the validation rows, from `model(a fold, a mask of that fold's rows)`.

        Rows lie along the last axis.
        """
        parts = self.map(lambda fold: model(fold, self.labels == fold), n_jobs)
        result = np.empty((*parts[0].shape[:-1], len(self.labels)))
        for fold, part in enumerate(parts):
            result[..., self.labels == fold] = part
        return result[..., self.validated]


def evenly_spaced(rows: int, most: int) -> Array:
    """The positions of a systematic sample of at most `most` of `rows`."""
    return ((np.arange(min(rows, most)) + 0.5) * max(1, rows / most)).astype(np.intp)
