"""A correction for errors whose sizes span decades."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.blend.inputs import BaseSummary, Inputs
from quantrecal.corrections.blend.trees import Trees
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Sizes(Record):
    """The sd of each row's score: a power of the model's prediction, times what the trees add."""

    kind = "sizes/1"
    power: float
    #: The range of the prediction's absolute value, beyond which the power does not extrapolate.
    limits: tuple[float, float]
    inputs: Inputs
    #: They predict on a log scale.
    trees: Trees

    def predict(self, dist: Distribution, features: Array) -> Array:
        table = self.inputs.table(features, BaseSummary.by(self.inputs.rule, dist))
        return np.exp(self.power * log_levels(dist, self.limits) + self.trees.predict(table))


@dataclass(frozen=True, eq=False)
class Rescaled(Correction):
    """Stretches the base's scores by each row's size, and applies `inner` to what that gives."""

    kind = "rescaled/1"
    #: A correction that returns a `Warped`.
    inner: Correction
    sizes: Sizes

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        stretched = rescaled(dist, self.sizes.predict(dist, rows.features))
        return flattened(cast(Warped, self.inner.apply(stretched, rows, n_jobs)))


def rescaled(dist: Distribution, sizes: Array) -> Warped:
    levels = np.array([-1.0, 0.0, 1.0])
    return Warped(dist, levels, predicted_scores(dist) + levels[:, None] * sizes)


def flattened(forecast: Warped) -> Warped:
    """A warp of a `rescaled` base, as one of the base itself."""
    stretched = cast(Warped, forecast.base)
    knots = stretched.unwarp(forecast.knots)
    return Warped(stretched.base, forecast.levels, knots, n_jobs=forecast.n_jobs)


def predictions(dist: Distribution) -> Array:
    """The model's own medians. Truncation, which may have come afterwards, would move them."""
    return (dist.base if isinstance(dist, Truncated) else dist).ppf(0.5)


def predicted_scores(dist: Distribution) -> Array:
    """The scores of the `predictions`."""
    if not isinstance(dist, Truncated):
        return np.zeros(len(dist))
    return np.nan_to_num(dist.to_scores(predictions(dist)), posinf=0, neginf=0)


def log_levels(dist: Distribution, limits: tuple[float, float]) -> Array:
    return np.log(abs(predictions(dist)).clip(*limits) / limits[0])
