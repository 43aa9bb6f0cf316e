"""The Tweedie family between the Poisson and the Gamma: exact zeros beside positive amounts."""

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri_exp

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.families import poisson_gamma
from quantrecal.distributions.mean_family import MeanFamily, MeanForm
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ

#: Below this power the density has a bump for each number of amounts.
_SMOOTH_FROM = 1.2


class Tweedie(MeanFamily):
    """Tweedie distributions, with variance `dispersion * mean**power` and 1 < power < 2.

    Each is the total of a Poisson number of Gamma amounts, and so is zero when there are none.

    >>> Tweedie(mean=1, dispersion=2, power=1.5).quantiles([0.3, 0.5, 0.9]).round(3)
    array([[0.   , 0.397, 2.906]])
    """

    has_atoms = True
    has_power = True
    #: The default: midway between the Poisson's and the Gamma's.
    variance_power = 1.5

    def __init__(self, *, mean: ArrayLike, dispersion: ArrayLike, power: ArrayLike) -> None:
        power = checks.finite("power", power)
        advice = "Power 1 is Poisson, 2 is Gamma and 3 is InverseGaussian."
        checks.require("power", power, (power > 1) & (power < 2), "between 1 and 2", advice)
        super().__init__(
            mean=checks.positive("mean", mean),
            dispersion=checks.positive("dispersion", dispersion),
            power=power,
        )

    @classmethod
    def _from_mean(cls, given: MeanForm) -> Self:
        return cls(mean=given.mean, dispersion=given.dispersion, power=given.power)

    @property
    def has_cheap_quantiles(self) -> bool:  # type: ignore[override]
        """Rows that share a power read their quantiles from a table, and the cdf is a series."""
        return len(self._par.power) == 1 and self._par.power[0] >= _SMOOTH_FROM

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def to_scores(self, y: Array) -> Array:
        rate, shape, scale = self._compound()
        given = _where(y > 0, poisson_gamma.scores, y / scale, rate, shape, otherwise=-np.inf)
        log_positive = _log_positive(rate)
        below = np.logaddexp(-rate, log_positive + log_ndtr(given))
        above = log_positive + log_ndtr(-given)
        scores = np.sign(below - above) * -ndtri_exp(np.minimum(below, above))
        return np.select([y < 0, y == np.inf], [-np.inf, np.inf], scores)

    def to_scores_below(self, y: Array) -> Array:
        return np.where(y > 0, self.to_scores(y), -np.inf)

    @np.errstate(all="ignore")
    def from_scores(self, z: Array) -> Array:
        rate, shape, scale = self._compound()
        positive = z - SCORE_FUZZ > ndtri_exp(-rate)
        amounts = _where(positive, _amounts, z, rate, _log_positive(rate), shape, otherwise=0)
        return np.where(z == np.inf, np.inf, scale * amounts)

    def log_density(self, y: Array) -> Array:
        rate, shape, scale = self._compound()
        given = _where(y > 0, poisson_gamma.log_density, y / scale, rate, shape, otherwise=-np.inf)
        return np.where(y == 0, -rate, given + _log_positive(rate) - np.log(scale))

    def moments(self) -> tuple[Array, Array]:
        return self._par.mean, self._par.dispersion * self._par.mean**self._par.power

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        rate, shape, scale = (values[:, None] for values in self._compound())
        return scale * rng.standard_gamma(shape * rng.poisson(rate, (len(self), size)))

    def _compound(self) -> tuple[Array, Array, Array]:
        """The mean number of amounts, and each amount's Gamma shape and scale."""
        mean, dispersion, power = self._par.mean, self._par.dispersion, self._par.power
        rate = mean ** (2 - power) / (dispersion * (2 - power))
        return rate, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def _log_positive(rate: Array) -> Array:
    """log P(Y > 0)."""
    return np.log(-np.expm1(-rate))


def _amounts(z: Array, rate: Array, log_positive: Array, shape: Array) -> Array:
    """The quantiles, in units of the scale, at scores z that lie beyond the zeros."""
    # The smaller tail, less the zeros if it is the lower one, as a share of the positive part.
    log_tail, is_lower = log_ndtr(-abs(z)), z <= 0
    log_tail[is_lower] += np.log(-np.expm1(-rate[is_lower] - log_tail[is_lower]))
    given = ndtri_exp(log_tail - log_positive)
    return poisson_gamma.quantiles(np.where(is_lower, given, -given), rate, shape)


def _where(
    chosen: Array, formula: Callable[..., Array], *arguments: Array, otherwise: float
) -> Array:
    """`formula` at the chosen points of a grid where its first argument is finite."""
    chosen, *grids = np.broadcast_arrays(chosen & np.isfinite(arguments[0]), *arguments)
    result = np.full(chosen.shape, otherwise, dtype=np.float64)
    result[chosen] = formula(*(grid[chosen] for grid in grids))
    return result
