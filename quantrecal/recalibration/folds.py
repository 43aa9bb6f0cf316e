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


@dataclass(frozen=True)
class Folds:
    """Each row's fold. A row in fold −1 is only ever trained on."""

    labels: Array
    #: Seeds whatever the learners draw.
    seed: int
    n_jobs: Any

    @classmethod
    def draw(cls, rows: int, rng: np.random.Generator, n_jobs: Any) -> Folds:
        return cls(rng.permutation(rows) % _FOLDS, int(rng.integers(2**30)), n_jobs)

    @property
    def judged(self) -> Array:
        """A mask of the rows that get an out-of-fold prediction."""
        return self.labels >= 0

    def map(self, work: Callable[[Array, Array, int], T]) -> list[T]:
        """`work(training rows, left-out rows, seed)` for each fold, in threads."""
        results = {}

        def run(block: slice) -> None:
            out = self.labels == block.start
            results[block.start] = work(
                np.flatnonzero(~out), np.flatnonzero(out), self.seed + block.start
            )

        run_blocks(run, slices(self.labels.max() + 1, 1), self.n_jobs)
        return [results[fold] for fold in sorted(results)]

    def gather(self, parts: list[Array]) -> Array:
        """The folds' predictions for their left-out rows, as one value for each judged row."""
        merged = np.empty(self.judged.sum())
        merged[self.labels[self.judged].argsort(kind="stable")] = np.concatenate(parts)
        return merged
