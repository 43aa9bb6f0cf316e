"""Point predictions, and the families that make distributions of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.normal import Normal


@dataclass(frozen=True)
class PointPrediction:
    """A model's predicted means, which lack a dispersion."""

    mean: Array

    def estimate_dispersion(self, family: str, y: Array, weights: Array) -> float:
        """The dispersion under `family`, from the rows with positive weight."""
        return float(np.average(np.square(y - self.mean), weights=weights))

    def distribution(self, family: str, dispersion: float | None) -> Distribution:
        checks.choice("family", family, ["normal"])
        return Normal(mean=self.mean, sd=np.sqrt(dispersion))
