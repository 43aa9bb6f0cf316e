"""Where a row's normal score is centred, and how widely it varies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quantrecal.checks import Array
from quantrecal.recalibration.folds import Folds
from quantrecal.recalibration.trees import Trees


@dataclass(frozen=True)
class LocationScale:
    middle: float
    unit: float
    location: Trees
    scale: Trees

    @classmethod
    def learn(
        cls, table: Array, scores: Array, weights: Array, folds: Folds
    ) -> tuple[LocationScale, Array, Array]:
        low, middle, high = np.quantile(scores, [0.02, 0.5, 0.98])
        unit = (high - low) / 4 or 1.0
        target = ((scores - middle) / unit).clip(-8, 8)
        location, shift = Trees.learn(
            table, target, weights, folds, 30, objective="huber", num_leaves=16, learning_rate=0.1
        )
        sizes = abs(target - shift)
        sizes += 0.01 * sizes.mean() + 1e-9
        scale, stretch = Trees.learn(
            table, sizes, weights, folds, 20, objective="gamma", num_leaves=6, learning_rate=0.05
        )
        return cls(middle, unit, location, scale), middle + unit * shift, unit * np.exp(stretch)

    def predict(self, table: Array) -> tuple[Array, Array]:
        shift = self.middle + self.unit * self.location.predict(table)
        return shift, self.unit * np.exp(self.scale.predict(table))
