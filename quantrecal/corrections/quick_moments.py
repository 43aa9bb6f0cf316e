"""Moments that are quick enough to search with, where the exact ones sum over many counts."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.combinators.rate import Rate
from quantrecal.distributions.families.count_family import CountFamily
from quantrecal.distributions.numerics.moments import normal_rule

#: From this mean on, a Gamma stands in for a count to within 2% of a warped mean.
_LARGE_MEAN = 10
#: As a normal score. Beyond it, the Gamma's quantiles drift away from the count's.
_FURTHEST_MEDIAN = 4


class QuickWarped(Warped):
    """A large count's quantiles are taken as those of a shifted Gamma with its first three moments.

    Those come from Wilson and Hilferty's cube (1931).
    """

    @classmethod
    def like(cls, forecast: Warped) -> "QuickWarped":
        return cls(forecast.base, forecast.levels, forecast.knots, forecast.reach)

    def moments(self) -> tuple[Array, Array]:
        if isinstance(self.base, Rate):
            counts = QuickWarped(self.base.base, self.levels, self.knots, self.reach)
            mean, variance = counts.moments()
            return mean / self.base.exposure, variance / np.square(self.base.exposure)
        if not isinstance(self.base, CountFamily):
            return super().moments()
        # A Gamma is too poor a stand-in for a binomial, or for a mean far below the sd.
        means, variances = self.base.mean(), self.base.var()
        is_large = (means >= _LARGE_MEAN) & (means <= variances) & (variances <= 2 * means**2)
        is_large &= abs(self.unwarp(np.zeros(1))) < _FURTHEST_MEDIAN
        if not is_large.any():
            return super().moments()
        moments = np.zeros((2, len(self)))
        nodes, weights = normal_rule((-self.reach, self.reach))
        means, variances = means[is_large], variances[is_large]
        gamma_means = 2 * variances / (2 * variances / means - 1)
        ninths = variances / np.square(gamma_means) / 9

        def cubes(scores: Array) -> Array:
            roots = (1 - ninths + np.sqrt(ninths) * scores).clip(min=0)
            return roots * roots * roots

        values = cubes(self[is_large].unwarp(nodes[:, None]))
        values = means + gamma_means * (values / (weights @ cubes(nodes[:, None])) - 1)
        mean = weights @ values
        moments[:, is_large] = mean, weights @ np.square(values - mean)
        # A correction may have moved a large count down among the small ones.
        is_small = moments[0] < _LARGE_MEAN / 2
        moments[:, is_small] = Warped.moments(self[is_small])
        return moments[0], moments[1]
