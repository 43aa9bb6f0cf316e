"""The space in which distances are measured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array

#: Rows are pulled in to this many units from the centre, so no squared distance overflows.
_FARTHEST = 1e12


@dataclass(frozen=True)
class Space:
    """Centres and scales features so that single precision resolves their distances."""

    centre: Array
    scale: Array
    #: The length here of one unit of `radius`.
    unit: float

    @classmethod
    def learn(cls, table: Array, order: Array, standardize: bool, n_jobs: Any = 1) -> Space:
        """The space of the rows `table[order]`, which are read a block at a time."""
        # A middle row's value keeps the bulk near zero, however far an outlier drags the mean.
        some = table[order[:: max(1, len(order) // 256)]]
        centre = np.sort(some, axis=0)[len(some) // 2]
        totals = {}

        def add(rows: slice) -> None:
            part = table.take(order[rows], axis=0)
            part -= centre
            totals[rows.start] = np.einsum("ij->j", part), np.einsum("ij,ij->j", part, part)

        run_blocks(add, row_blocks(len(order), table.shape[1]), n_jobs)
        mean, square = np.sum([totals[start] for start in sorted(totals)], axis=0) / len(order)
        if not np.isfinite(square).all():
            raise ValueError("features must be smaller than 1e150, or their variance overflows.")
        sd = np.sqrt((square - mean**2).clip(0))
        # A constant column moves every calibration row equally far away, so it is dropped.
        if standardize:
            return cls(centre, np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0), 1.0)
        unit = 2.0 ** -int(np.frexp(sd.max())[1])
        return cls(centre, np.full_like(sd, unit), unit)

    def place(self, table: Array, dtype: Any, order: Array | None = None, n_jobs: Any = 1) -> Array:
        """The points for `table`, or for `table[order]`."""
        points = np.empty((len(table if order is None else order), table.shape[1]), dtype)

        def fill(rows: slice) -> None:
            part = table[rows].copy() if order is None else table.take(order[rows], axis=0)
            part -= self.centre
            part *= self.scale
            part.clip(-_FARTHEST, _FARTHEST, out=points[rows])

        run_blocks(fill, row_blocks(*points.shape), n_jobs)
        return points
