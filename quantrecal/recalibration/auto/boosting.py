"""Cross-fitted boosted trees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.recalibration.base import without_caches
from quantrecal.sample.splits import Folds

#: One thread a booster is repeatable, and keeps clear of OpenMP's pool, which hangs after a fork.
_QUIET = {"num_threads": 1, "verbosity": -1}
#: Trees are added this many at a time, until `_PATIENCE` such steps bring no gain.
_STEP, _PATIENCE = 10, 3


@dataclass(frozen=True)
class Trees:
    """One LightGBM booster a fold, each held as its model string."""

    models: tuple[str, ...]

    @classmethod
    def learn(
        cls, table: Array, target: Array, weights: Array, folds: Folds, steps: int, **options: Any
    ) -> tuple[Trees, Array]:
        """The trees and their out-of-fold predictions. `options` are LightGBM's parameters."""
        import lightgbm

        options = {"force_col_wise": True, "deterministic": True, **_QUIET, **options}
        weights = weights / weights.mean()

        def grow(fold: int) -> tuple[Any, list[float]]:
            train, left_out = folds.training(fold), folds.labels == fold
            params = {**options, "seed": folds.seed + fold}
            data = lightgbm.Dataset(
                table[train], target[train], None, weights[train], params=params
            )
            booster = lightgbm.Booster(params, data)
            test = table[left_out], target[left_out], weights[left_out]
            booster.add_valid(data.create_valid(*test, params=params), "left out")
            losses: list[float] = []
            for step in range(steps):
                for _ in range(_STEP):
                    booster.update()
                losses.append(booster.eval_valid()[0][2])
                if step - np.argmin(losses) >= _PATIENCE:
                    break
            return booster.free_dataset(), losses

        boosters, curves = zip(*folds.map(grow), strict=True)
        # One length for all folds: each fold's own best would flatter its left-out rows.
        total = sum(np.pad(losses, (0, steps - len(losses)), "edge") for losses in curves)
        length = _STEP * (1 + int(np.argmin(total)))
        left_out = folds.predict(lambda fold, rows: _predict(boosters[fold], table[rows], length))
        return cls(tuple(booster.model_to_string(length) for booster in boosters)), left_out

    def predict(self, table: Array) -> Array:
        """Every fold's predictions, as (folds, rows)."""
        return np.array([_predict(booster, table) for booster in self._boosters])

    @cached_property
    def _boosters(self) -> list[Any]:
        import lightgbm

        # Reading a model uses the thread count of the last call that gave one, so this gives it.
        lightgbm.Dataset(np.eye(2), params=_QUIET).construct()
        return [lightgbm.Booster(model_str=model) for model in self.models]

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def _predict(booster: Any, table: Array, length: int | None = None) -> Array:
    return booster.predict(table, num_iteration=length, raw_score=True, **_QUIET)
