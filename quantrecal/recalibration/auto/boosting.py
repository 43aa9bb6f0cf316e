"""Grow boosted trees with LightGBM, one booster a fold."""

from typing import Any

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.blend.trees import Trees
from quantrecal.sample.splits import Folds

#: One thread a booster is repeatable, and keeps clear of OpenMP's pool, which hangs after a fork.
_REPEATABLE = {"num_threads": 1, "verbosity": -1, "force_col_wise": True, "deterministic": True}
#: Trees are added this many at a time, until `_PATIENCE` such steps bring no gain.
_STEP, _PATIENCE = 10, 3
#: The search for a split takes time for every bin, so a wide table's columns share this many.
_BINS, _FEWEST_A_COLUMN = 8000, 31


def boost(
    table: Array,
    target: Array,
    weights: Array,
    folds: Folds,
    n_jobs: int | None,
    most_trees: int,
    most_bins: int = 255,
    **options: float | str,
) -> list[Trees]:
    """Each fold's trees, stopped early by the left-out rows. `options` are LightGBM's."""
    import lightgbm

    steps, weights = most_trees // _STEP, weights / weights.mean()
    options["max_bin"] = min(most_bins, max(_FEWEST_A_COLUMN, _BINS // table.shape[1]))

    def grow(fold: int) -> tuple[Any, list[float]]:
        train, left_out = folds.training(fold), folds.labels == fold
        params = {**_REPEATABLE, **options, "seed": folds.seed + fold}
        data = lightgbm.Dataset(table[train], target[train], weight=weights[train], params=params)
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

    boosters, curves = zip(*folds.map(grow, n_jobs), strict=True)
    # One length for all folds: each fold's own best would flatter its left-out rows.
    total = sum(np.pad(losses, (0, steps - len(losses)), "edge") for losses in curves)
    length = _STEP * (1 + int(np.argmin(total)))
    return folds.map(
        lambda fold: Trees.from_lightgbm(boosters[fold].model_to_string(length)), n_jobs
    )


def out_of_fold(trees: list[Trees], table: Array, folds: Folds) -> Array:
    return folds.predict(lambda fold, rows: trees[fold].predict(table[rows]))
