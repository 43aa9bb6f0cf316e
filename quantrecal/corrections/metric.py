"""The metric in which the local method measures distances."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.records import Record


@dataclass(frozen=True, eq=False)
class Metric(Record):
    """Centres and scales features so that single precision resolves their distances."""

    kind = "metric/1"

    centre: Array
    scale: Array
    #: Rows are pulled in to this many units from the centre, so no squared distance overflows.
    farthest: float

    def place(
        self, table: Array, dtype: DTypeLike, order: Array | None = None, n_jobs: int | None = 1
    ) -> Array:
        """The points for `table`, or for `table[order]`."""
        points = np.empty((len(table if order is None else order), table.shape[1]), dtype)

        def fill(rows: slice) -> None:
            part = table[rows].copy() if order is None else table.take(order[rows], axis=0)
            part -= self.centre
            part *= self.scale
            part.clip(-self.farthest, self.farthest, out=points[rows])

        run_blocks(fill, row_blocks(*points.shape), n_jobs)
        return points
