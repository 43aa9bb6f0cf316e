"""Mixtures of distributions, and the mixture with a point at zero."""

from collections.abc import Iterable
from functools import reduce
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root
from scipy.special import log_ndtr, ndtri_exp

from quantrecal import checks
from quantrecal.blocks import slices
from quantrecal.checks import Array
from quantrecal.distributions.base import Rows, Scored
from quantrecal.distributions.families.counts import Poisson
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.bisection import bisect_floats
from quantrecal.distributions.numerics.normal_scores import SCORE_FUZZ, with_atoms

#: Near this number the floats are exactly the whole numbers, so bisection visits only counts.
_WHOLE = 1.5 * 2**52
#: A quantile is solved when its normal score is this close.
_CLOSE = {"fatol": 1e-13}
#: Enough points to hide the fixed cost of a call to `find_root`.
_POINTS_A_CALL = 2**13


class Mixture(Scored):
    """Each row's outcome comes from one of `components`, chosen with probabilities `weights`.

    `weights` is (components,) or (rows, components), and is scaled to sum to 1. By default the
    components are equally likely.

    >>> from quantrecal.distributions.families.normal import Normal
    >>> Mixture([Normal(mean=0, sd=1), Normal(mean=10, sd=1)], weights=[0.9, 0.1]).mean()
    array([1.])
    """

    has_gaps = True

    def __init__(
        self, components: Iterable[DistributionLike], weights: ArrayLike | None = None
    ) -> None:
        if not isinstance(components, Iterable):
            raise TypeError(f"components must be a list of distributions, not {components!r}.")
        parts = [as_distribution(part) for part in components]
        if not parts:
            raise ValueError("components is empty: a mixture needs at least one distribution.")
        shares = _check_weights(weights, len(parts))
        lengths = {f"component {place}": len(part) for place, part in enumerate(parts)}
        rows = checks.broadcast_length(**lengths, weights=len(shares))
        self.components = [part.broadcast(rows) for part in parts]
        #: (components, rows), or (components, 1) where all rows share them.
        self.weights = shares.T
        self.has_atoms = any(part.has_atoms for part in parts)
        self.is_count = all(part.is_count for part in parts)

    def __len__(self) -> int:
        return len(self.components[0])

    def take(self, rows: Rows) -> Self:
        part = self._fresh_copy()
        part.components = [component[rows] for component in self.components]
        part.weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, rows]
        return part

    def support(self) -> Support:
        return self._hull(part.support() for part in self.components)

    def to_scores(self, y: Array) -> Array:
        return self._mix_scores([part.to_scores(y) for part in self.components])

    def to_scores_below(self, y: Array) -> Array:
        return self._mix_scores([part.to_scores_below(y) for part in self.components])

    def from_scores(self, z: Array) -> Array:
        # A mixture's quantile lies between those of its components.
        low, high = self._hull((part.from_scores(z),) * 2 for part in self.components)
        z, low, high = np.broadcast_arrays(z, low, high)
        if self.is_count:
            shifted = bisect_floats(
                lambda y: self.to_scores(y - _WHOLE), z - SCORE_FUZZ, low + _WHOLE, high + _WHOLE
            )
            return shifted - _WHOLE
        if self.has_atoms:
            return bisect_floats(self.to_scores, z - SCORE_FUZZ, low, high)
        return self._solve(z.ravel(), low.ravel(), high.ravel(), z.shape[-1]).reshape(z.shape)

    def log_density(self, y: Array) -> Array:
        density = self._mix_logs(part.log_density(y) for part in self.components)
        if self.is_count or not self.has_atoms:
            return density
        return with_atoms(density, self.to_scores_below(y), self.to_scores(y))

    @np.errstate(invalid="ignore")
    def moments(self) -> tuple[Array, Array]:
        # A component with no weight may have no moments.
        moments = np.array([(part.mean(), part.var()) for part in self.components])
        means, variances = np.where(self.weights > 0, moments.swapaxes(0, 1), 0)
        mean = (self.weights * means).sum(axis=0)
        return mean, (self.weights * (variances + (means - mean) ** 2)).sum(axis=0)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        choice = rng.random((len(self), size))
        draws = self.components[0].draw(size, rng)
        for part, start in zip(self.components[1:], self.weights.cumsum(axis=0), strict=False):
            draws = np.where(choice >= start[:, None], part.draw(size, rng), draws)
        return draws

    def _solve(self, z: Array, low: Array, high: Array, rows: int) -> Array:
        """Continuous quantiles for a flattened grid, in a fraction of bisection's steps."""

        def miss(y: Array, target: Array, row: Array) -> Array:
            # Far scores are compressed, since interpolation stalls on huge or infinite values.
            return np.arcsinh(self.take(row).to_scores(y) - target).clip(-1e3, 1e3)

        y = np.where(z > 0, high, low)
        points = np.flatnonzero(np.isfinite(z) & (low < high))
        for part in slices(len(points), max(rows, _POINTS_A_CALL)):
            at = points[part]
            found = find_root(miss, (low[at], high[at]), args=(z[at], at % rows), tolerances=_CLOSE)
            # Rounding can leave the root just outside its bracket.
            nearer = np.where(found.f_bracket[0] > 0, *found.bracket)
            y[at] = np.where(found.success, found.x, nearer)
        return y

    def _mix_logs(self, logs: Iterable[Array]) -> Array:
        """The log of the weighted sum of each component's exp(log)."""
        with np.errstate(divide="ignore"):
            return reduce(np.logaddexp, map(np.add, np.log(self.weights), logs))

    def _mix_scores(self, scores: list[Array]) -> Array:
        """The mixture's score from its components', summed in the smaller tail."""
        upper = self._mix_logs(log_ndtr(z) for z in scores) > np.log(0.5)
        sign = np.where(upper, -1.0, 1.0)
        return sign * ndtri_exp(self._mix_logs(log_ndtr(sign * z) for z in scores))

    def _hull(self, ranges: Iterable[Support]) -> tuple[Array, Array]:
        """The range that holds those of all the components that have weight."""
        least, greatest = np.array(np.inf), np.array(-np.inf)
        for weight, (low, high) in zip(self.weights, ranges, strict=True):
            least = np.minimum(least, np.where(weight > 0, low, np.inf))
            greatest = np.maximum(greatest, np.where(weight > 0, high, -np.inf))
        return least, greatest


class ZeroInflated(Mixture):
    """Zero with probability `zero_prob`, and otherwise a draw from `dist`.

    >>> ZeroInflated(Poisson(mean=2), zero_prob=0.3).cdf(0).round(4)
    array([0.3947])
    """

    def __init__(self, dist: DistributionLike, zero_prob: ArrayLike) -> None:
        dist, zero = as_distribution(dist), checks.probability("zero_prob", zero_prob)
        checks.broadcast_length(dist=len(dist), zero_prob=len(zero))
        super().__init__([dist, Poisson(mean=0)], np.column_stack([1 - zero, zero]))

    @property
    def params(self) -> dict[str, Array]:
        return self.components[0].params | {"zero_prob": self._per_row(self.weights[1])}

    def from_scores(self, z: Array) -> Array:
        """Zero, or the quantile of `dist` that leaves as much probability beyond it."""
        dist, (rest, zero) = self.components[0], self.weights
        positive = z - SCORE_FUZZ > self.to_scores(np.zeros(1))
        sign = np.where(positive, -1.0, 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            inner = sign * ndtri_exp(np.fmin(log_ndtr(sign * z) - np.log(rest), 0))
        # Without extra zeros the detour through logs would lose the ranks of far scores.
        y = dist.from_scores(np.where(zero > 0, inner, z))
        one_sided = np.where(positive, np.maximum(y, float(self.is_count)), np.minimum(y, 0))
        return np.select([zero == 0, rest == 0], [y, 0], one_sided)


def _check_weights(weights: ArrayLike | None, components: int) -> Array:
    """(rows, components), with each row summing to 1."""
    given = np.ones(components) if weights is None else checks.numbers("weights", weights)
    table = np.atleast_2d(given)
    if table.shape[1:] != (components,):
        raise ValueError(
            f"weights must have shape ({components},) or (rows, {components}), with one column "
            f"a component, but its shape is {given.shape}."
        )
    checks.require("weights", table, np.isfinite(table) & (table >= 0), "finite and zero or more")
    total = table.sum(axis=1, keepdims=True)
    return table / checks.require("weights", total, total > 0, "positive for some component")
