"""`Distribution`: a batch of predictive distributions, one a row."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.from_cdf import (
    differentiate_scores,
    invert_scores,
    scores_from_cdf,
)
from quantrecal.distributions.numerics.moments import numerical_moments
from quantrecal.sample.overlap import match_beyond_chance, may_be_replicates, outcomes_of, row_keys

Rows: TypeAlias = slice | Array
Seed: TypeAlias = int | np.random.Generator | None
Side: TypeAlias = Literal["both", "upper", "lower"]

#: The share of an interval's misses that fall below it.
_SHARE_BELOW = {"both": 0.5, "upper": 0.0, "lower": 1.0}


class Summary(NamedTuple):
    mean: Array
    sd: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Origin:
    """The base and the calibration rows of a recalibrated forecast, which diagnostics need."""

    #: The forecast of the same y before recalibration.
    base: Distribution
    #: `row_keys` of the calibration rows' y and its normal score before recalibration.
    seen: Array
    #: The effective number of calibration rows.
    size: float

    def take(self, rows: Rows) -> Origin:
        return Origin(self.base[rows], self.seen, self.size)

    def was_calibrated_on(self, y: Array, chosen: Array, censored: bool = False) -> bool:
        """Whether the `chosen` rows, with outcomes y, were among the calibration rows.

        `censored` says that rows with an extreme y were left out of `chosen`.
        """

        def keys_at(outcomes: Array) -> Array:
            every = y.copy()
            every[chosen] = outcomes
            return row_keys(every, self.base.to_scores(every))[chosen]

        keys, seen = keys_at(y[chosen]), self.seen
        if censored and len(keys):
            # Common values match by chance more often, so only outcomes in the same range are
            # compared.
            new_y, seen_y = outcomes_of(keys), outcomes_of(seen)
            seen = seen[(new_y.min() <= seen_y) & (seen_y <= new_y.max())]
        if len(keys) == 0 or len(seen) == 0:
            return False
        if not (match_beyond_chance(keys, seen) or match_beyond_chance(seen, keys)):
            return False
        return not may_be_replicates(y[chosen], keys_at, self.seen)


class Distribution(ABC):
    """A batch of distributions, one a row.

    A subclass needs only `__len__`, `__getitem__` and `cdf`; the rest follows numerically.
    Defining `sf` as well keeps the upper tail accurate.

    Underneath, everything works in normal scores, z = Φ⁻¹(F(y)), which keep their rank where
    F rounds to 0 or 1. The methods that take or give scores check nothing. They accept arrays
    whose *last* axis is the rows or has length 1, so a grid of shape (points, 1) serves every
    row, and their results broadcast likewise.
    """

    #: Whether single values can have positive probability.
    has_atoms: bool = False
    #: Whether all the probability lies on whole numbers.
    is_count: bool = False
    #: Whether it is nothing but its `weighted_samples`.
    is_weighted: bool = False
    #: Whether the quantile function may jump or be nearly vertical, as a mixture's is.
    has_gaps: bool = False
    #: Whether its quantiles cost no more than its cdf, and are smooth but for `kinks` and for
    #: atoms at the ends of the support.
    has_cheap_quantiles: bool = False
    #: Whether its intervals carry a coverage guarantee, and so are not its quantiles.
    is_guaranteed: bool = False
    #: Normal scores, shared by all rows, at which the density jumps.
    kinks: tuple[float, ...] = ()
    #: Set on what a recalibrator returns.
    origin: Origin | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Any) -> Distribution:
        """The sub-batch for a slice, a mask or an array of positions."""

    @abstractmethod
    def cdf(self, y: ArrayLike) -> Array:
        """P(Y ≤ y), from one value a row or a scalar."""

    def sf(self, y: ArrayLike) -> Array:
        """P(Y > y)."""
        dist, y = self.align(y)
        return 1 - dist.cdf(y)

    def logpdf(self, y: ArrayLike) -> Array:
        """The log density, or the log mass where y is an atom."""
        return self._at_each(lambda part, y: part.log_density(y), y)

    def ppf(self, p: ArrayLike) -> Array:
        """The smallest y whose cdf reaches p."""
        p = checks.probability("p", p)
        return self._at_each(lambda part, p: part.from_scores(ndtri(p)), p, "p")

    def _at_each(
        self, formula: Callable[[Any, Array], Array], values: ArrayLike, name: str = "y"
    ) -> Array:
        """`formula` for each row at its own value, a block of rows at a time."""
        dist, values = self.align(values, name)
        result = np.empty(len(values))
        for rows in row_blocks(len(values), 2):
            result[rows] = formula(dist.block(rows), values[rows])
        return result

    def quantiles(self, probs: ArrayLike) -> Array:
        """Every row's quantiles at `probs`, as (rows, len(probs))."""
        return self._at_scores(ndtri(checks.probability("probs", probs))[:, None])

    def survival(self, times: ArrayLike) -> Array:
        """Every row's P(Y > t) at the `times`, as (rows, len(times))."""
        times = checks.finite("times", times)
        checks.fits_in_memory("survival()", len(self) * len(times))
        result = np.empty((len(self), len(times)))
        for rows in row_blocks(len(self), len(times)):
            result[rows] = ndtr(-self.block(rows).to_scores(times[:, None])).T
        return result

    def _at_scores(self, scores: Array) -> Array:
        checks.fits_in_memory("quantiles()", len(self) * len(scores))
        result = np.empty((len(self), len(scores)))
        for rows in row_blocks(len(self), len(scores)):
            result[rows] = self.block(rows).from_scores(scores).T
        return result

    def interval(self, level: float = 0.95, side: Side = "both") -> tuple[Array, Array]:
        """The lower and upper ends of an interval that holds `level` of the probability.

        `side="both"` leaves equal tails out. `"upper"` gives an upper limit and `"lower"` a lower
        one, with the other end at the limit of the support.
        """
        miss = checks.miss_rate(level)
        share_below = _SHARE_BELOW[checks.choice("side", side, _SHARE_BELOW)]
        return self.limits(miss * share_below, miss * (1 - share_below))

    def limits(self, below: float, above: float) -> tuple[Array, Array]:
        """`interval`, from the probabilities that it leaves out. Zero gives the support's end."""
        lower, upper = self._at_scores(ndtri([[below], [1 - above]])).T
        if below == 0:
            lower = self._per_row(self.support()[0])
        if above == 0:
            upper = self._per_row(self.support()[1])
        return lower, upper

    def mean(self) -> Array:
        """Every row's mean."""
        return self._per_row(self._cached_moments[0])

    def var(self) -> Array:
        """Every row's variance."""
        return self._per_row(self._cached_moments[1])

    def std(self) -> Array:
        """Every row's standard deviation."""
        return np.sqrt(self.var())

    def summary(self, level: float = 0.95) -> Summary:
        """The mean, sd and interval of every row."""
        lower, upper = self.interval(level)
        return Summary(self.mean(), self.std(), lower, upper)

    def sample(self, size: int, rng: Seed = None) -> Array:
        """Independent draws, as (rows, size). `rng` is a seed or a NumPy generator.

        Summing them over rows makes a total far too certain, since real errors are dependent. A
        recalibrated model's `predict_total` and `simulate` keep that dependence.
        """
        size = checks.whole_number("size", size, minimum=0)
        checks.fits_in_memory("sample()", len(self) * size)
        generator = np.random.default_rng(rng)
        draws = np.empty((len(self), size))
        for rows in row_blocks(len(self), size):
            draws[rows] = self.block(rows).draw(size, generator)
        return draws

    def weighted_samples(self) -> tuple[Array, Array]:
        """Algorithm 1's values and weights, each (rows, k)."""
        raise TypeError("weighted_samples() needs a recalibrator with smooth=False. Use sample().")

    @property
    def params(self) -> dict[str, Array]:
        """A family's parameters by name, one value a row."""
        return {}

    def support(self) -> Support:
        """The least and greatest possible y: each a scalar or one value a row."""
        return -np.inf, np.inf

    def to_scores(self, y: Array) -> Array:
        """Φ⁻¹(P(Y ≤ y))."""
        return scores_from_cdf(self, y)

    def to_scores_below(self, y: Array) -> Array:
        """Φ⁻¹(P(Y < y)), which is less than `to_scores` only at an atom."""
        if not self.has_atoms:
            return self.to_scores(y)
        return self.to_scores(np.ceil(y) - 1 if self.is_count else np.nextafter(y, -np.inf))

    def from_scores(self, z: Array) -> Array:
        """The smallest y whose score reaches z. Infinite scores give the ends of the support."""
        return invert_scores(self, z)

    def log_density(self, y: Array) -> Array:
        """`logpdf` on a grid."""
        return differentiate_scores(self, y)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """`sample` for one block of rows."""
        return self.from_scores(rng.standard_normal((len(self), size)).T).T

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance, uncached."""
        return numerical_moments(self)

    def align(self, values: ArrayLike, name: str = "y") -> tuple[Distribution, Array]:
        """This batch and `values` at one length. A single row or value stands for all."""
        array = checks.column(name, values)
        checks.require(name, array, ~np.isnan(array), "a number")
        rows = checks.broadcast_length(**{"dist": len(self), name: len(array)})
        return self.broadcast(rows), array if len(array) == rows else array.repeat(rows)

    def broadcast(self, rows: int) -> Distribution:
        """A single distribution repeated `rows` times; any other batch as it is."""
        return self[np.zeros(rows, dtype=np.intp)] if len(self) == 1 != rows else self

    def block(self, rows: slice) -> Distribution:
        """`self[rows]`, without a copy where that is the whole batch."""
        return self if rows == slice(0, len(self)) else self[rows]

    @cached_property
    def _cached_moments(self) -> tuple[Array, Array]:
        return self.moments()

    def _per_row(self, values: Array | float) -> Array:
        return np.full(len(self), values, dtype=np.float64)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} rows>"


class Scored(Distribution):
    """A distribution that is defined by its normal scores. Every built-in kind is one."""

    @abstractmethod
    def to_scores(self, y: Array) -> Array: ...

    @abstractmethod
    def take(self, rows: Rows) -> Self:
        """The sub-batch for a slice or a valid array of positions."""

    def _fresh_copy(self) -> Self:
        """A shallow copy for `take` to alter, without this batch's moments and origin."""
        part = copy.copy(self)
        vars(part).pop("_cached_moments", None)
        vars(part).pop("origin", None)
        return part

    def __getitem__(self, rows: Any) -> Self:
        if not isinstance(rows, slice):
            rows = _positions(rows, len(self))
        part = self.take(rows)
        # Only a stored origin: a wrapper derives one from its base, and only when it is asked.
        if (origin := vars(self).get("origin")) is not None:
            part.origin = origin.take(rows)
        return part

    def cdf(self, y: ArrayLike) -> Array:
        return self._at_each(lambda part, y: ndtr(part.to_scores(y)), y)

    def sf(self, y: ArrayLike) -> Array:
        return self._at_each(lambda part, y: ndtr(-part.to_scores(y)), y)


def sample_blocks(dist: Distribution) -> Iterator[tuple[slice, Array, Array]]:
    """Blocks of rows with their `weighted_samples`, as two arrays of (samples, rows)."""
    width = dist[:1].weighted_samples()[0].shape[1]
    for rows in row_blocks(len(dist), width):
        values, weights = dist.block(rows).weighted_samples()
        yield rows, values.T, weights.T


def count_chosen(rows: Rows, length: int) -> int:
    """How many of a batch's `length` rows a slice or an array of positions picks."""
    return len(range(length)[rows] if isinstance(rows, slice) else rows)


def _positions(rows: Any, length: int) -> Array:
    chosen = np.atleast_1d(rows)
    if chosen.dtype == bool and chosen.shape == (length,):
        return np.flatnonzero(chosen)
    if chosen.size == 0:
        return np.empty(0, dtype=np.intp)
    if chosen.dtype.kind not in "iu" or chosen.ndim > 1:
        raise IndexError(f"rows must be a slice, positions, or a mask of length {length}.")
    if chosen.min() < -length or chosen.max() >= length:
        raise IndexError(f"rows must be positions within the batch's {length} rows.")
    return chosen
