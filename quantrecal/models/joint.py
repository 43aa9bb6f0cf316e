"""The forecast of many rows together: joint draws, and the totals that they give."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.corrections.copula import Copula
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.combinators.total import Total

#: A total has as many draws as make this many outcomes in all, within the limits below.
_OUTCOMES = 10_000_000
#: These put the chance beyond one end of a 90% interval within about 0.7 and 0.2 points of 5%.
_FEWEST_DRAWS, _MOST_DRAWS = 1000, 10_000


@dataclass(frozen=True)
class Joint:
    """The rows' own distributions, the copula that joins them, and their places in it."""

    dist: Distribution
    copula: Copula
    groups: Array | None
    time: Array | None
    n_jobs: int | None

    def draws(self, count: int, rng: Seed) -> Array:
        """As (rows, count)."""
        checks.fits_in_memory("simulate()", len(self.dist) * count)
        return self._simulate(lambda outcomes: outcomes, len(self.dist), count, rng)

    def total(self, labels: Array) -> Total:
        """The sum of the rows with each of `labels`, which are codes from 0."""
        order = labels.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
        count = int(np.clip(_OUTCOMES // len(labels), _FEWEST_DRAWS, _MOST_DRAWS))
        checks.fits_in_memory("predict_total()", 3 * len(starts) * count)

        def sums(outcomes: Array) -> Array:
            return np.add.reduceat(outcomes[:, order], starts, axis=1)

        return Total(self.dist, labels, self._simulate(sums, len(starts), count, rng=0))

    def _simulate(
        self, reduce: Callable[[Array], Array], width: int, count: int, rng: Seed
    ) -> Array:
        """`reduce` of each draw of all the rows, as (width, count)."""
        result = np.empty((width, count))

        def keep(block: slice, outcomes: Array) -> None:
            result[:, block] = reduce(outcomes).T

        self.copula.simulate(self.dist, self.groups, self.time, count, rng, keep, self.n_jobs)
        return result
