"""The ends of each row's support, and the atoms that lie on them."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.numerics.batch import Batch


def support_by_row(dist: Batch) -> Array:
    """The least and the greatest possible y, as (2, rows)."""
    ends = np.empty((2, len(dist)))
    ends[0], ends[1] = dist.support()
    return ends


def scores_between_atoms(dist: Batch) -> Array:
    """The normal scores at which an atom at each end of the support stops, as (2, rows)."""
    least, greatest = support_by_row(dist)
    floor = np.where(least > -np.inf, dist.to_scores(least), -np.inf)
    ceiling = np.where(greatest < np.inf, dist.to_scores_below(greatest), np.inf)
    return np.array([floor, ceiling])
