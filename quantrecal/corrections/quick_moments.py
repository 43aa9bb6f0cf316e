"""Moments that are quick enough to search with, where the exact ones sum over many counts."""

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.warped import Warped
from quantrecal.distributions.families.count_family import CountFamily
from quantrecal.distributions.numerics.moments import normal_rule

#: From this mean on, a Gamma stands in for a count to within 2% of a warped mean.
_LARGE_MEAN = 10


class QuickWarped(Warped):
    """A large count's quantiles are taken as a Gamma's, by Wilson and Hilferty's cube (1931)."""

    @classmethod
    def like(cls, forecast: Warped) -> "QuickWarped":
        return cls(forecast.base, forecast.levels, forecast.knots, forecast.reach)

    def moments(self) -> tuple[Array, Array]:
        if not isinstance(self.base, CountFamily):
            return super().moments()
        # A Gamma is too poor a stand-in for a binomial, or for a mean far below the sd.
        means, variances = self.base.mean(), self.base.var()
        is_large = (means >= _LARGE_MEAN) & (means <= variances) & (variances <= 2 * means**2)
        if not is_large.any():
            return super().moments()
        moments = np.empty((2, len(self)))
        moments[:, ~is_large] = Warped.moments(self[~is_large])
        nodes, weights = normal_rule((-self.reach, self.reach))
        ninths = (variances / np.square(means))[is_large] / 9

        def cubes(scores: Array) -> Array:
            roots = (1 - ninths + np.sqrt(ninths) * scores).clip(min=0)
            return roots * roots * roots

        values = cubes(self[is_large].unwarp(nodes[:, None]))
        values *= means[is_large] / (weights @ cubes(nodes[:, None]))
        mean = weights @ values
        moments[:, is_large] = mean, weights @ np.square(values - mean)
        return moments[0], moments[1]
