"""Learn the local method's metric from the calibration rows."""

import numpy as np

from quantrecal.blocks import row_blocks, run_blocks
from quantrecal.checks import Array
from quantrecal.corrections.metric import Metric

#: The square of this, summed over any number of features, still fits single precision.
_FARTHEST = 1e12
#: Enough rows to find a value in the bulk of each column.
_ROWS_FOR_CENTRE = 256


def learn_metric(
    table: Array, order: Array, standardize: bool, n_jobs: int | None
) -> tuple[Metric, float]:
    """The metric for the rows `table[order]`, and the length in it of one unit of `radius`."""
    # A middle row's value keeps the bulk near zero, however far an outlier drags the mean.
    some = table[order[:: max(1, len(order) // _ROWS_FOR_CENTRE)]]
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
    if standardize:
        # A constant column moves every calibration row equally far away, so it is dropped.
        scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
        return Metric(centre, scale, _FARTHEST), 1.0
    # A power of two rescales without rounding.
    unit = 2.0 ** -int(np.frexp(sd.max())[1])
    return Metric(centre, np.full_like(sd, unit), _FARTHEST), unit
