"""How far a new row is from those that the calibration rows can vouch for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from quantrecal.checks import Array
from quantrecal.records import Record
from quantrecal.storage.legacy.fallback.known_values import KnownReader, KnownValues

#: The most dimensions in which features are taken together.
DIMENSIONS = 8
#: Near points are searched in blocks of this many.
_BLOCK = 64
#: Its square is far inside what single precision holds.
_FARTHEST = 1e15


@dataclass(frozen=True, eq=False)
class Familiarity(Record):
    """Distances to the nearest calibration row, along each feature and along several together."""

    kind = "familiarity/1"

    features: tuple[KnownValues, ...]
    #: Maps their coordinates to the space in which they are taken together.
    projection: Array
    #: The distinct calibration rows there, and how far apart the rows around each one lie.
    points: Array
    spacing: Array
    #: In spacings from the nearest point: where doubt begins, and where it is complete.
    usual: float
    strange: float

    def doubt(self, table: Array) -> Array:
        """From 0 for a row like the calibration rows, to 1 for one that is unlike them all."""
        coordinates, gaps = self._reader.read(table)
        usual_gaps, weights = self._tolerances
        alone = (weights * ramp(gaps, usual_gaps, 2 * usual_gaps)).sum(axis=0)
        distances, nearest = self._search.nearest(project(coordinates, self.projection))
        together = ramp(distances / self.spacing[nearest], self.usual, self.strange)
        return np.minimum(together + alone, 1)

    @cached_property
    def _reader(self) -> KnownReader:
        return KnownReader(self.features)

    @cached_property
    def _tolerances(self) -> Array:
        return np.array([(each.usual_gap, each.weight) for each in self.features]).T[..., None]

    @cached_property
    def _search(self) -> "NearestPoint":
        return NearestPoint(self.points)


class NearestPoint:
    """An exact search among `project`ed points, in the boxed leaves of a k-d tree."""

    def __init__(self, points: Array) -> None:
        order = cKDTree(points, leafsize=_BLOCK // 2, compact_nodes=False).indices
        # The tree halves its points again and again. Repeating some fills each part's block.
        count = 2 ** int(np.log2(max(1, 2 * (len(points) - 1) // _BLOCK)))
        self.order = order[np.arange(count * _BLOCK) * len(points) // (count * _BLOCK)]
        self.blocks = _padded(points[self.order]).reshape(count, _BLOCK, -1).swapaxes(1, 2).copy()
        self.boxes = self.blocks.min(axis=2).T.copy(), self.blocks.max(axis=2).T.copy()

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        """Each query's distance to the nearest point, and that point's position."""
        from quantrecal.storage.legacy.fallback.familiarity_kernel import nearest_points

        distances, places = nearest_points(_padded(queries), self.blocks, *self.boxes)
        return distances, self.order[places]


def _padded(points: Array) -> Array:
    full = np.zeros((len(points), DIMENSIONS), np.float32)
    full[:, : points.shape[1]] = points
    return full


def project(coordinates: Array, projection: Array) -> Array:
    """Their matrix product, summed in a fixed order so that equal rows stay equal."""
    points = np.einsum("rf,fd->rd", coordinates, projection)
    return points.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


def ramp(values: Array, start: Array | float, end: Array | float) -> Array:
    return ((values - start) / (end - start)).clip(0, 1)
