"""The mean of a sparse Gaussian process: kernel ridge regression on anchor rows, plus a plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantrecal.checks import Array
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class GaussianProcess(Record):
    """Σⱼ aⱼ / √(1 + |(x − anchorⱼ)·metric|²) + b·x + c, where x is a row's `columns`."""

    kind = "gaussian_process/1"

    columns: Array
    metric: Array
    #: Their type is the precision in which the sum is taken.
    anchors: Array
    #: a, b and c, end to end.
    coefficients: Array

    def predict(self, points: Array) -> Array:
        from quantrecal.corrections.blend.process_kernel import kernel_sums

        own, (anchors, weights) = points[:, self.columns].astype(float), self._bumps
        bumps = kernel_sums((own @ self.metric).astype(anchors.dtype), anchors, weights)
        return bumps + own @ self.coefficients[len(self.anchors) : -1] + self.coefficients[-1]

    @cached_property
    def _bumps(self) -> tuple[Array, Array]:
        """The anchors in the metric's space, by column, and their coefficients, both padded."""
        from quantrecal.corrections.blend.process_kernel import LANES

        count, kind = len(self.anchors), self.anchors.dtype
        anchors = np.pad((self.anchors @ self.metric).T, ((0, 0), (0, -count % LANES)))
        weights = np.pad(self.coefficients[:count], (0, -count % LANES))
        return np.ascontiguousarray(anchors, kind), weights.astype(kind)


def mean_of(processes: Sequence[GaussianProcess], points: Array) -> Array:
    return np.add.reduce([process.predict(points) for process in processes]) / len(processes)


def basis(points: Array, metric: Array, anchors: Array) -> Array:
    """For each point: its kernel value at each anchor, its own coordinates, and 1."""
    result = np.empty((len(points), len(anchors) + points.shape[1] + 1))
    kernel(points, metric, anchors, out=result[:, : len(anchors)])
    result[:, len(anchors) : -1] = points
    result[:, -1] = 1
    return result


def kernel(points: Array, metric: Array, anchors: Array, out: Array) -> None:
    """The inverse multiquadric kernel. One matrix product gives 1 + each squared distance."""
    points, anchors = points @ metric, anchors @ metric
    left = np.column_stack([points, 1 + np.square(points).sum(axis=1), np.ones(len(points))])
    right = np.column_stack([-2 * anchors, np.ones(len(anchors)), np.square(anchors).sum(axis=1)])
    squares = left @ right.T
    np.reciprocal(np.sqrt(squares, out=squares), out=out)
