"""Cross-fitted boosted trees."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.recalibration.base import without_caches
from quantrecal.recalibration.folds import Folds

#: One thread a booster is repeatable, and keeps clear of OpenMP's pool, which hangs after a fork.
_QUIET = {"num_threads": 1, "verbosity": -1}
#: Trees are added this many at a time, until `_PATIENCE` such steps bring no gain.
_STEP, _PATIENCE = 10, 3


@dataclass(frozen=True)
class Trees:
    """The average of one LightGBM booster a fold, each held as its model string."""

    models: tuple[str, ...]

    @classmethod
    def learn(
        cls, table: Array, target: Array, weights: Array, folds: Folds, steps: int, **options: Any
    ) -> tuple[Trees, Array]:
        """The trees and their out-of-fold predictions. `options` are LightGBM's parameters."""
        import lightgbm

        options = {"force_col_wise": True, "deterministic": True, **_QUIET, **options}

        def grow(train: Array, test: Array, seed: int) -> tuple[Any, Array, list[float]]:
            params = {**options, "seed": seed}
            data = lightgbm.Dataset(
                table[train], target[train], weight=weights[train], params=params
            )
            booster = lightgbm.Booster(params, data)
            booster.add_valid(data.create_valid(table[test], target[test], weights[test]), "test")
            losses: list[float] = []
            while len(losses) < steps and (
                not losses or np.argmin(losses) + _PATIENCE >= len(losses)
            ):
                for _ in range(_STEP):
                    booster.update()
                losses.append(booster.eval_valid()[0][2])
            return booster.free_dataset(), test, losses

        grown = folds.map(grow)
        # One length for all folds: each fold's own best would flatter its left-out rows.
        curves = [np.pad(losses, (0, steps - len(losses)), "edge") for *_, losses in grown]
        length = _STEP * (1 + int(np.sum(curves, axis=0).argmin()))
        left_out = [_predict(booster, table[test], length) for booster, test, _ in grown]
        models = tuple(booster.model_to_string(length) for booster, *_ in grown)
        return cls(models), folds.gather(left_out)

    def predict(self, table: Array) -> Array:
        return np.mean([_predict(booster, table) for booster in self._boosters], axis=0)

    @cached_property
    def _boosters(self) -> list[Any]:
        import lightgbm

        return [lightgbm.Booster(model_str=model) for model in self.models]

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)


def _predict(booster: Any, table: Array, length: int | None = None) -> Array:
    return booster.predict(table, num_iteration=length, raw_score=True, **_QUIET)
