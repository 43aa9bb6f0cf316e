"""The Tweedie family between the Poisson and the Gamma: exact zeros beside positive amounts."""

from collections.abc import Callable
from functools import lru_cache
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri_exp

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.families import poisson_gamma
from quantrecal.distributions.mean_family import MeanFamily, MeanForm
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ, log_normal_mass, log_phi

#: A function of flat arrays: a point, the mean number of amounts, and one amount's shape.
_Formula: TypeAlias = Callable[[Array, Array, Array], Array]

#: Below this power the density has a bump for each number of amounts.
_SMOOTH_FROM = 1.2
#: Above this shape (a power below 1.04) the density has so many modes that a table fits poorly.
_LARGEST_SHAPE = 25
#: The error that a table may have, in logs. It is small, since a score multiplies it by √rate.
_TOLERANCE = 5e-12
#: The same below `_SMOOTH_FROM`, where too few patches would meet that.
_LUMPY_TOLERANCE = 2e-10
#: Over a rise in the score that changes φ by less than this share, three terms of a series do.
_SMALL_RISE = 3e-4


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
        """Rows that share a power read their quantiles from a table."""
        return len(self._par.power) == 1 and bool(self._par.power[0] >= _SMOOTH_FROM)

    def support(self) -> tuple[float, float]:
        return 0.0, np.inf

    def to_scores(self, y: Array) -> Array:
        rate, shape, scale = self._compound()
        scores = ndtri_exp(-rate) + _evaluate(_rise, y / scale, rate, shape)
        return np.where(y < 0, -np.inf, scores)

    def to_scores_below(self, y: Array) -> Array:
        return np.where(y > 0, self.to_scores(y), -np.inf)

    def from_scores(self, z: Array) -> Array:
        rate, shape, scale = self._compound()
        rise = z - ndtri_exp(-rate)
        rise[rise <= SCORE_FUZZ] = 0
        return scale * _evaluate(_total, rise, rate, shape)

    def log_density(self, y: Array) -> Array:
        rate, shape, scale = self._compound()
        given = _where_positive(
            poisson_gamma.log_density, y / scale, rate, shape, otherwise=-np.inf
        )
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


def _rise(total: Array, rate: Array, shape: Array) -> Array:
    """How far a total's normal score lies above that of zero."""
    given, floor = poisson_gamma.scores(total, rate, shape), ndtri_exp(-rate)
    log_between = _log_positive(rate) + log_ndtr(given)
    below = np.logaddexp(-rate, log_between)
    above = _log_positive(rate) + log_ndtr(-given)
    rise = np.sign(above - below) * ndtri_exp(np.minimum(below, above)) - floor
    # A small rise is lost in that difference, but not in Taylor's series for Φ⁻¹.
    step = np.exp(log_between - log_phi(floor))
    series = step * (1 + step * (floor / 2 + step * (2 * floor**2 + 1) / 6))
    return np.where(step * (1 + abs(floor)) < _SMALL_RISE, series, rise)


def _total(rise: Array, rate: Array, shape: Array) -> Array:
    """The inverse of `_rise`."""
    floor = ndtri_exp(-rate)
    z, middle = floor + rise, floor + rise / 2
    series = log_phi(middle) + np.log(rise * (1 + (middle**2 - 1) * rise**2 / 24))
    is_small = rise * (1 + abs(floor)) < _SMALL_RISE
    below = np.where(is_small, series, log_normal_mass(floor, z))
    above = log_ndtr(-z)
    given = np.sign(above - below) * ndtri_exp(np.minimum(below, above) - _log_positive(rate))
    return poisson_gamma.quantiles(given, rate, shape)


@np.errstate(all="ignore")
def _evaluate(formula: _Formula, values: Array, rate: Array, shape: Array) -> Array:
    """`_rise` or `_total` on a grid. Both are 0 up to 0, and grow without bound.

    Each costs long series, but is close to a power law. So rows that share a shape read a table.
    """
    if len(shape) > 1 or shape[0] > _LARGEST_SHAPE or values.size == 0:
        return _where_positive(formula, values, rate, shape, otherwise=values.clip(0))
    return np.exp(_table(formula, shape[0])(np.log(rate), np.log(values.clip(0))))


@lru_cache(maxsize=32)
def _table(formula: _Formula, shape: float) -> Callable[[Array, Array], Array]:
    """The log of `formula`, from the logs of the rate and of its first argument."""
    from quantrecal.distributions.numerics.surface import Surface

    def exact(log_rate: Array, logs: Array) -> Array:
        values = np.exp(logs)
        return np.log(_where_positive(formula, values, np.exp(log_rate), shape, otherwise=values))

    power = (2 + shape) / (1 + shape)
    return Surface(exact, _TOLERANCE if power >= _SMOOTH_FROM else _LUMPY_TOLERANCE)


def _where_positive(
    formula: _Formula, values: Array, rate: Array, shape: Array | float, otherwise: Array | float
) -> Array:
    """`formula` at the points of a grid where `values` are positive and finite."""
    grids = np.broadcast_arrays(values, rate, shape)
    chosen = (grids[0] > 0) & (grids[0] < np.inf)
    result = np.full(chosen.shape, otherwise, dtype=np.float64)
    if chosen.any():
        result[chosen] = formula(*(grid[chosen] for grid in grids))
    return result
