"""Normal scores, quantiles and densities for a distribution that has only a cdf."""

import numpy as np
from scipy.special import ndtri

from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.distributions.numerics.batch import Batch
from quantrecal.distributions.numerics.bisection import bisect_floats
from quantrecal.distributions.numerics.normal_scores import log_normal_mass, log_phi, with_atoms

#: Enough rows to hide the fixed cost of a call to `cdf`.
_ROWS_A_CALL = 2**13
#: Above this a cdf loses digits, and it rounds to 1 beyond about 8 sd. `sf` does neither.
_UPPER_TAIL = 0.999
#: A row's local scale is the change in y over this many normal scores.
_SCALE_SPAN = 0.02
#: The step of a central difference, in local scales.
_STEP = 0.005
#: Beyond this score a cdf rises in coarse stairs, and the step has to span many of them.
_COARSE_FROM, _COARSE_STEP = 6, 0.5


@np.errstate(all="ignore")
def scores_from_cdf(dist: Batch, y: Array) -> Array:
    """Normal scores from a `cdf` and an `sf` that take one value a row."""
    grid = np.broadcast_shapes(np.shape(y), (len(dist),))
    y = np.broadcast_to(y, grid).ravel()
    scores = np.empty(len(y))
    # A short batch is repeated, so that a grid takes a few calls and not one for each line.
    for part in slices(len(y), max(len(dist), _ROWS_A_CALL)):
        rows = np.arange(part.start, part.stop) % len(dist)
        batch = dist if len(rows) == len(dist) and rows[0] == 0 else dist[rows]
        below = np.clip(batch.cdf(y[part]), 0, 1)
        scores[part] = ndtri(below)
        if (high := np.flatnonzero(below > _UPPER_TAIL)).size:
            scores[part][high] = -ndtri(np.clip(batch[high].sf(y[part][high]), 0, 1))
    return scores.reshape(grid)


def invert_scores(dist: Batch, z: Array) -> Array:
    """The smallest float whose score reaches z."""
    z = np.broadcast_to(z, np.broadcast_shapes(np.shape(z), (len(dist),)))
    return bisect_floats(dist.to_scores, z, *dist.support())


@np.errstate(all="ignore")
def differentiate_scores(dist: Batch, y: Array) -> Array:
    """The log density by a central difference in normal scores, and the log mass at atoms."""
    z = dist.to_scores(y)
    if dist.is_count:
        return log_normal_mass(dist.to_scores_below(y), z)
    inside = np.isfinite(z)
    local_scale = np.where(inside, y - dist.from_scores(np.where(inside, z - _SCALE_SPAN, 0)), 0)
    step = np.where(z > _COARSE_FROM, _COARSE_STEP, _STEP) * local_scale
    slope = (dist.to_scores(y + step) - dist.to_scores(y - step)) / ((y + step) - (y - step))
    density = np.where(inside & np.isfinite(slope), log_phi(z) + np.log(abs(slope)), -np.inf)
    return with_atoms(density, dist.to_scores_below(y), z) if dist.has_atoms else density
