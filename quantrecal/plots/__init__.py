"""Draw the tables of a diagnosis. No plot computes; each takes `ax=` and returns it.

`diagnosis.plot.coverage("carat")` draws `diagnosis.tables.coverage("carat")`.
"""

from quantrecal.plots.calibration import (
    bias,
    calibration_curve,
    coverage,
    log_scores,
    pit_histogram,
    survival,
)
from quantrecal.plots.joint import region
from quantrecal.plots.rows import density, fan, misses

__all__ = [
    "bias",
    "calibration_curve",
    "coverage",
    "density",
    "fan",
    "log_scores",
    "misses",
    "pit_histogram",
    "region",
    "survival",
]
