"""The smooth recalibrated distribution: a base seen through a monotone map of its scores."""

from functools import lru_cache
from typing import Self, cast

import numpy as np
from scipy.special import ndtri

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.families.count_family import CountFamily
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.families.tweedie import Tweedie
from quantrecal.distributions.numerics.count_runs import COUNT_REACH
from quantrecal.distributions.numerics.moments import (
    moments_by_blocks,
    moments_with_atoms,
    normal_rule,
    numerical_moments,
)
from quantrecal.distributions.numerics.normal_scores import log_normal_mass, log_phi, with_atoms
from quantrecal.distributions.numerics.ranks import knots_below
from quantrecal.distributions.numerics.support import support_by_row
from quantrecal.distributions.wrapper import Wrapper

#: The `reach` of the kinds "global/1", "local/1" and "blend/1". It is part of what they mean in
#: a saved file, and so never changes.
USUAL_REACH = -float(ndtri(1e-4))


class Warped(Wrapper):
    """`base`, with the quantile at normal score `levels[j]` moved to its own score `knots[j]`.

    `levels` is increasing and serves every row. `knots` is (levels, rows), or (levels, 1) for
    one map throughout, and increases strictly down each column. The map is linear between
    knots, and its first and last pieces run on for ever.

    Moments are winsorised at the normal scores ±`reach`, since a steepened t may have none. Counts
    are not, and beside an atom at a bound the tail is a share of the remaining probability.
    For count families, the Tweedie and censored normals, `n_jobs` threads share that work.
    """

    def __init__(
        self,
        base: Distribution,
        levels: Array,
        knots: Array,
        reach: float = USUAL_REACH,
        n_jobs: int | None = 1,
    ) -> None:
        super().__init__(base)
        self.levels = levels
        self.knots = knots
        self.reach = reach
        self.n_jobs = n_jobs
        self.kinks = tuple(levels[1:-1].tolist())
        # The probabilities change, so the base's intervals and weights no longer hold.
        self.is_guaranteed = self.is_weighted = False

    def take(self, rows: Rows) -> Self:
        part = super().take(rows)
        part.knots = self.knots if self.knots.shape[1] == 1 else self.knots[:, rows]
        return part

    def to_scores(self, y: Array) -> Array:
        return self.warp(self.base.to_scores(y))[0]

    def to_scores_below(self, y: Array) -> Array:
        return self.warp(self.base.to_scores_below(y))[0]

    def from_scores(self, z: Array) -> Array:
        return self.base.from_scores(self.unwarp(z))

    def log_density(self, y: Array) -> Array:
        if self.is_count:
            return log_normal_mass(self.to_scores_below(y), self.to_scores(y))
        inner = self.base.to_scores(y)
        z, slope = self.warp(inner)
        with np.errstate(invalid="ignore"):
            change = np.where(np.isfinite(z), log_phi(z) - log_phi(inner) + np.log(slope), -np.inf)
            density = self.base.log_density(y) + change
        return with_atoms(density, self.to_scores_below(y), z) if self.has_atoms else density

    def moments(self) -> tuple[Array, Array]:
        breaks, average, covariance = _moment_rule(tuple(self.levels.tolist()), self.reach)
        match self.base:
            case Normal():
                return self._normal_moments(average, covariance)
            case CountFamily():
                return moments_by_blocks(Warped._count_moments, self, breaks, self.n_jobs)
            case Tweedie(has_cheap_quantiles=True) | Censored(base=Normal()):
                return moments_by_blocks(Warped._amount_moments, self, breaks, self.n_jobs)
        return numerical_moments(self, breaks)

    def warp(self, inner: Array) -> tuple[Array, Array]:
        """The recalibrated score for the base's score `inner`, and the map's slope there."""
        piece = knots_below(inner, self.knots[1:-1], inclusive=True)
        start, rise = _piece_of(self.knots, piece)
        slope = np.diff(self.levels)[piece] / rise
        return self.levels[piece] + slope * (inner - start), slope

    def unwarp(self, z: Array) -> Array:
        """The base's score for the recalibrated score z."""
        return _interpolate(self.levels, self.knots, z)

    def _normal_moments(self, average: Array, covariance: Array) -> tuple[Array, Array]:
        """A normal's y is linear in the knots, so its moments are a linear and a quadratic form."""
        # The blocks are too small for BLAS to wake its threads, which would then spin for a while.
        centre, spread = np.empty((2, self.knots.shape[1]))
        for rows in row_blocks(len(centre), covariance.size):
            centre[rows] = average @ self.knots[:, rows]
            centred = self.knots[:, rows] - centre[rows]
            spread[rows] = np.einsum("jr,jr->r", covariance @ centred, centred)
        return self.base.from_scores(centre), self.base.moments()[1] * spread

    def _count_moments(self, breaks: tuple[float, ...]) -> tuple[Array, Array]:
        """Sums over the likely counts. Rows that the kernel declines take the general route."""
        from quantrecal.distributions.families import count_kernel

        base = cast(CountFamily, self.base)
        first, limit = (self._per_row(ratios) for ratios in base.mass_ratios())
        table = count_kernel.score_table()
        mean, variance = count_kernel.warped_moments(
            first, limit, self.levels, self._knots_by_row(), COUNT_REACH, *table
        )
        if len(rest := np.flatnonzero(np.isnan(mean))):
            mean[rest], variance[rest] = numerical_moments(self[rest], breaks)
        return mean, variance

    def _amount_moments(self, breaks: tuple[float, ...]) -> tuple[Array, Array]:
        """By a fixed rule, for a base whose quantiles are smooth between the atoms at its ends."""
        from quantrecal.corrections.warped_kernel import quadrature_rule

        knots, floor = self._knots_by_row(), self.base.to_scores(support_by_row(self)[0])

        def integrate(low: Array, high: Array, centre: Array) -> Array:
            nodes, weights = quadrature_rule(self.levels, knots, floor, low, high)
            deviations = self.base.from_scores(nodes.T) - centre
            weighted = weights.T * deviations
            return np.array([weighted.sum(axis=0), np.einsum("nr,nr->r", weighted, deviations)])

        return moments_with_atoms(self, breaks, integrate)

    def _knots_by_row(self) -> Array:
        return np.full((len(self), len(self.levels)), self.knots.T)


@lru_cache(maxsize=64)
def _moment_rule(levels: tuple[float, ...], reach: float) -> tuple[tuple[float, ...], Array, Array]:
    """Where to break an integral, and the mean and covariance of each knot's share in a score."""
    breaks = (-reach, *(level for level in levels if abs(level) < reach), reach)
    nodes, weights = normal_rule(breaks)
    basis = _interpolate(np.array(levels), np.eye(len(levels)), nodes[:, None])
    average = weights @ basis
    return breaks, average, (basis - average).T * weights @ (basis - average)


def _interpolate(levels: Array, knots: Array, z: Array) -> Array:
    piece = knots_below(z, levels[1:-1, None])
    start, values = _piece_of(knots, piece)
    values *= (z - levels[piece]) / np.diff(levels)[piece]
    values += start
    return values


def _piece_of(knots: Array, piece: Array) -> tuple[Array, Array]:
    """The knot at the start of each `piece`, and the rise over it, for each row."""
    if piece.shape[-1] == 1:
        start = knots[piece[..., 0]]
        return start, knots[piece[..., 0] + 1] - start
    rows = knots.shape[1]
    if piece.size < len(knots) * rows:  # Flattening the knots may copy more than is read.
        start = knots[piece, np.arange(rows)]
        return start, knots[piece + 1, np.arange(rows)] - start
    flat, places = knots.ravel(), piece * rows + np.arange(rows)
    start = flat[places]
    return start, flat[rows:][places] - start


def widened(knots: Array, factor: float | Array) -> Array:
    """`knots` of shape (levels, rows), spread about their median by one factor or one a level."""
    median = knots[len(knots) // 2]
    return knots if np.all(factor == 1) else median + factor * (knots - median)
