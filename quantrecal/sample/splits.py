"""Cross-fitting: every row that judges a model was left out of that model's training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from quantrecal.blocks import run_blocks, slices
from quantrecal.checks import Array

T = TypeVar("T")

_FOLDS = 5
_MOST_JUDGED = 40_000
_MOST_PROBES = 300


@dataclass(frozen=True)
class Folds:
    """Which model leaves out which rows."""

    #: Each row's fold, or −1 for a row that is only ever trained on.
    labels: Array
    #: A mask of a few rows that the next fold's model leaves out too, so two can be compared.
    probes: Array
    #: Seeds whatever the learners draw.
    seed: int
    n_jobs: Any

    @classmethod
    def draw(cls, rows: int, rng: np.random.Generator, n_jobs: Any) -> Folds:
        """Five folds, or for a large table a single one, which is enough to judge by."""
        places, seed = rng.permutation(rows), int(rng.integers(2**30))
        if rows <= _MOST_JUDGED:
            return cls(places % _FOLDS, places < min(rows // 8, _MOST_PROBES), seed, n_jobs)
        labels = np.where(places < min(rows // 3, _MOST_JUDGED), 0, -1)
        return cls(labels, np.zeros(rows, dtype=bool), seed, n_jobs)

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def judged(self) -> Array:
        """A mask of the rows that get an out-of-fold prediction."""
        return self.labels >= 0

    def training(self, fold: int) -> Array:
        """A mask of the rows that this fold's model learns from."""
        return (self.labels != fold) & ~(self.probes & ((self.labels + 1) % len(self) == fold))

    def map(self, work: Callable[[int], T]) -> list[T]:
        """`work(fold)` for each fold, in threads."""
        results = {}

        def run(block: slice) -> None:
            results[block.start] = work(block.start)

        run_blocks(run, slices(len(self), 1), self.n_jobs)
        return [results[fold] for fold in range(len(self))]

    def predict(self, model: Callable[[int, Array], Array]) -> Array:
        """One value for each judged row, from `model(its fold, a mask of that fold's rows)`."""
        result = np.empty(len(self.labels))
        for fold, part in enumerate(self.map(lambda fold: model(fold, self.labels == fold))):
            result[self.labels == fold] = part
        return result[self.judged]
