"""Distributions given by draws."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Rows
from quantrecal.distributions.families.piecewise import Piecewise, as_table
from quantrecal.distributions.numerics.moments import numerical_moments
from quantrecal.distributions.numerics.normal_scores import log_normal_mass

#: Fewer draws may all be whole numbers by accident.
_FEWEST_WHOLE_DRAWS = 5
#: Far above the error of a round trip through a score, so that `ppf(cdf(k))` does not exceed k.
_FUZZ = 1e-7


class Empirical(Piecewise):
    """Distributions from `samples` of shape (rows, draws): an ensemble, a posterior, MC dropout.

    The i-th smallest of n draws is the quantile at i / (n + 1), and tied draws make an atom.
    Normal tails hold the rest, so an ensemble that is too narrow can be widened. A row of five
    draws or more that are all whole numbers is rounded to whole numbers. A recalibrator rounds all
    rows if the calibration draws and outcomes were whole, and otherwise none.

    The moments include the tails, so with few draws they differ from the draws' own. Equal draws
    get tails with an sd of 0.1% of their value (0.001 at zero), until a recalibrator learns one.

    >>> Empirical([[3, 1, 2]]).cdf([1, 2, 3, 4]).round(3)
    array([0.25 , 0.5  , 0.75 , 0.911])
    """

    def __init__(self, samples: ArrayLike) -> None:
        samples = as_table("samples", samples, "draws")
        draws = samples.shape[1]
        super().__init__("samples", samples, ndtri(np.arange(1, draws + 1) / (draws + 1)))
        self._has_ties = self.has_atoms
        self._round(_are_whole(self.values[:, 1:-1]))

    def rounded(self, is_whole: bool) -> Self:
        """With all rows rounded to whole numbers, or none, whatever their draws."""
        if (self._whole == is_whole).all():
            return self
        result = self._fresh_copy()
        result._round(np.full(len(self.values), is_whole))
        return result

    def _round(self, whole: Array) -> None:
        self._whole = whole
        self.has_atoms = self._has_ties or bool(whole.any())
        self.is_count = bool(whole.all())

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part._whole = self._whole if len(self._whole) == 1 else self._whole[rows]
        return part

    def to_scores(self, y: Array) -> Array:
        return super().to_scores(np.where(self._whole, np.floor(y) + 0.5, y))

    def to_scores_below(self, y: Array) -> Array:
        return super().to_scores_below(np.where(self._whole, np.ceil(y) - 0.5, y))

    def from_scores(self, z: Array) -> Array:
        y = super().from_scores(z)
        if not self._whole.any():
            return y
        # Adding 0 turns −0 into 0.
        return np.where(self._whole, np.ceil(y - 0.5 - _FUZZ) + 0.0, y)

    def log_density(self, y: Array) -> Array:
        density = super().log_density(y)
        if not self._whole.any():
            return density
        mass = log_normal_mass(self.to_scores_below(y), self.to_scores(y))
        return np.where(self._whole, mass, density)

    def moments(self) -> tuple[Array, Array]:
        mean, variance = super().moments()
        if (whole := np.flatnonzero(self._whole)).size:
            counts = self[whole]
            counts.is_count = True
            mean[whole], variance[whole] = numerical_moments(counts)
        return mean, variance


def _are_whole(draws: Array) -> Array:
    """A mask of the rows whose draws are all whole numbers."""
    whole = (draws[:, 0] == np.floor(draws[:, 0])) & (draws.shape[1] >= _FEWEST_WHOLE_DRAWS)
    possible = np.flatnonzero(whole)
    for rows in (possible[part] for part in row_blocks(len(possible), draws.shape[1])):
        whole[rows] = (draws[rows] == np.floor(draws[rows])).all(axis=1)
    return whole
