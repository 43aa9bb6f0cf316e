"""Student's t family, through u = asinh(t)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, ndtri_exp, poch, stdtr

from quantrecal.checks import Array, finite, positive
from quantrecal.distributions.families.standardised import StandardisedFormulas
from quantrecal.distributions.family import Family


def _scores(u: Array, df: Array) -> Array:
    size, df = np.broadcast_arrays(np.sinh(abs(u)), df)
    z = ndtri(stdtr(df, -size))
    if (far := (size > 30) & (size < np.inf)).any():
        z[far] = ndtri_exp(_log_tail(size[far], df[far]))
    return np.copysign(z, u)


def _log_tail(t: Array, df: Array) -> Array:
    """The density × (t/df + 1/t) × ₂F₁(1, ½; df/2 + 1; −df/t²), whose series is short here."""
    series = np.ones_like(t)
    for k in range(8, 0, -1):
        series = 1 - series * (2 * k - 1) * df / (df + 2 * k) / (t * t)
    return _log_density(t, df) + np.log(t) + np.log((1 / df + 1 / (t * t)) * series)


def _log_density(t: Array, df: Array) -> Array:
    spread = np.log1p(t * t / df)
    if (overflowed := np.isinf(spread)).any():
        spread = np.where(overflowed, 2 * np.log(abs(t)) - np.log(df), spread)
    return np.log(poch(df / 2, 0.5) / np.sqrt(np.pi * df)) - (df + 1) / 2 * spread


def _guess(z: Array, df: Array) -> Array:
    """Wallace's approximation, kept within the range of floats."""
    t = np.sqrt(df * np.expm1(np.square(z * (8 * df + 3) / (8 * df + 1)) / df))
    return np.copysign(np.minimum(np.arcsinh(t), 400), z)


_STANDARDISED = StandardisedFormulas(
    _scores,
    lambda u, df: _log_density(np.sinh(u), df) + np.log(np.cosh(u)),
    lambda u, df: np.tanh(u) * (1 - (df + 1) / (1 + (df - 1) / np.cosh(u) ** 2)),
    _guess,
)


class StudentT(Family):
    """Student's t, shifted and scaled. It has a mean if df > 1 and a finite variance if df > 2.

    >>> StudentT(loc=0, scale=1, df=[3, 30]).ppf(0.975).round(3)
    array([3.182, 2.042])
    """

    def __init__(self, *, loc: ArrayLike, scale: ArrayLike, df: ArrayLike) -> None:
        super().__init__(
            loc=finite("loc", loc), scale=positive("scale", scale), df=positive("df", df)
        )

    @np.errstate(all="ignore")
    def to_scores(self, y: Array) -> Array:
        t = (y - self._par.loc) / self._par.scale
        return _STANDARDISED.to_scores(np.arcsinh(t), self._par.df)

    @np.errstate(over="ignore")
    def from_scores(self, z: Array) -> Array:
        return self._par.loc + self._par.scale * np.sinh(_STANDARDISED.from_scores(z, self._par.df))

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        t = (y - self._par.loc) / self._par.scale
        return _log_density(t, self._par.df) - np.log(self._par.scale)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return (self._par.loc + self._par.scale * rng.standard_t(self._par.df, (size, len(self)))).T

    @np.errstate(divide="ignore")
    def moments(self) -> tuple[Array, Array]:
        df = np.where(self._par.df > 1, self._par.df, np.nan)
        return self._par.loc + 0 * df, self._par.scale**2 * df / np.maximum(df - 2, 0)
