"""How widely a row's normal score varies about its centre."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from quantrecal.checks import Array
from quantrecal.recalibration.auto.boosting import Trees
from quantrecal.sample.splits import Folds

_OPTIONS = {
    "objective": "gamma",
    "learning_rate": 0.05,
    "min_data_in_leaf": 20,
    "feature_fraction_bynode": 0.5,
}


@dataclass(frozen=True)
class Scale:
    """The mean absolute residual, as `unit` × exp(`power` × the trees' prediction)."""

    trees: Trees
    unit: float
    power: float

    @classmethod
    def learn(
        cls, table: Array, residuals: Array, weights: Array, folds: Folds
    ) -> tuple[Scale, Array]:
        """The model, and its scales for these rows, out of fold."""
        sizes = abs(residuals)
        sizes = sizes.clip(max=1.5 * np.sort(sizes)[-2 - len(sizes) // 500])
        unit = float(sizes.mean()) or 1.0
        sizes = (sizes / unit + 0.002).astype(np.float32)  # The Gamma loss needs them positive.
        # A scale is harder to see than a centre, so its trees grow finer only on many rows.
        detail = np.clip(len(table) / 5000, 1, 4)
        size = {"num_leaves": int(8 * detail), "max_bin": min(255, int(63 * detail**2))}
        trees, logs = Trees.learn(table, sizes, weights, folds, 30, **_OPTIONS, **size)
        centred = logs - np.average(logs, weights=weights)

        def loss(power: float) -> float:
            return weights @ (sizes * np.exp(-power * centred))

        # Stopping early leaves the trees short of the extremes, which a power above 1 restores.
        power = float(minimize_scalar(loss, bounds=(0.5, 1.5), method="bounded").x)
        return cls(trees, unit, power), unit * np.exp(power * logs)

    def predict(self, table: Array) -> Array:
        return self.unit * np.exp(self.power * self.trees.predict(table).mean(axis=0))
