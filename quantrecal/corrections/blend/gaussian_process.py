"""The mean of a sparse Gaussian process: kernel ridge regression on anchor rows, plus a plane."""

from dataclasses import dataclass

import numpy as np

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class GaussianProcess(Record):
    """Σⱼ aⱼ / √(1 + |(x − anchorⱼ)·metric|²) + b·x + c, where x is a row's `columns`."""

    kind = "gaussian_process/1"

    columns: Array
    metric: Array
    anchors: Array
    #: a, b and c, end to end.
    coefficients: Array

    def predict(self, points: Array) -> Array:
        result = np.empty(len(points))
        for rows in row_blocks(len(points), len(self.anchors)):
            part = points[rows, self.columns].astype(float)
            result[rows] = basis(part, self.metric, self.anchors) @ self.coefficients
        return result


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
