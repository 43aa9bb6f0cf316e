"""Distributions given by draws."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from quantrecal.distributions.families.piecewise import Piecewise, as_table


class Empirical(Piecewise):
    """Distributions from `samples` of shape (rows, draws): an ensemble, a posterior, MC dropout.

    The i-th smallest of n draws is the quantile at i / (n + 1), and tied draws make an atom.
    Normal tails hold the rest, so an ensemble that is too narrow can be widened.

    >>> Empirical([[3, 1, 2]]).cdf([1, 2, 3, 4]).round(3)
    array([0.25 , 0.5  , 0.75 , 0.911])
    """

    def __init__(self, samples: ArrayLike) -> None:
        samples = as_table("samples", samples, "draws")
        draws = samples.shape[1]
        super().__init__("samples", samples, ndtri(np.arange(1, draws + 1) / (draws + 1)))
