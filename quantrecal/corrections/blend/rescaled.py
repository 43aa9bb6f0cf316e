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


@dataclass(frozen=True, eq=False)
class Rescaled(Correction):
    """Multiplies the base's scores by each row's size, and applies `inner` to what that gives."""

    kind = "rescaled/1"
    #: A correction that returns a `Warped`.
    inner: Correction
    inputs: Inputs
    #: They predict the log of the size.
    trees: Trees

    def apply(self, dist: Distribution, rows: NewRows, n_jobs: int | None) -> Warped:
        table = self.inputs.table(rows.features, BaseSummary.by(self.inputs.rule, dist))
        sizes = np.exp(self.trees.predict(table))
        forecast = cast(Warped, self.inner.apply(rescaled(dist, sizes), rows, n_jobs))
        return Warped(dist, forecast.levels, sizes * forecast.knots, n_jobs=n_jobs)


def rescaled(dist: Distribution, sizes: Array) -> Warped:
    levels = np.array([-1.0, 0.0, 1.0])
    return Warped(dist, levels, levels[:, None] * sizes)
