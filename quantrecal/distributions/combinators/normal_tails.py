"""Student's t with its far tails replaced by those of a normal."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.numerics.normal_scores import log_phi
from quantrecal.distributions.wrapper import Wrapper

#: The normal score at which the tails change. One row in a thousand lies beyond it. It is part
#: of what a saved stream means, and so never changes.
_JOIN = 3.09


class NormalTails(Wrapper):
    """A symmetric `base`, whose quantiles go on in a straight line beyond the scores ±3.09.

    The quantiles of t grow as exp(z² / 2 df), so a correction to far scores would overflow.
    """

    def to_scores(self, y: Array) -> Array:
        z = self.base.to_scores(y)
        within = z.clip(-_JOIN, _JOIN)
        if (within == z).all():
            return z
        return np.where(
            within == z, z, within + (y - self.base.from_scores(within)) / self._slope()
        )

    def from_scores(self, z: Array) -> Array:
        within = z.clip(-_JOIN, _JOIN)
        y = self.base.from_scores(within)
        return y if (within == z).all() else y + (z - within) * self._slope()

    def log_density(self, y: Array) -> Array:
        z = self.to_scores(y)
        in_tail = log_phi(z) - np.log(self._slope())
        return np.where(abs(z) > _JOIN, in_tail, self.base.log_density(y))

    def _slope(self) -> Array:
        """The rise in y for each normal score, at the joins and beyond them."""
        join = np.array([_JOIN])
        return np.exp(log_phi(join) - self.base.log_density(self.base.from_scores(join)))
