"""`JointDistribution`: forecasts of several responses, one a row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtr, ndtri

from quantrecal import checks, frames
from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Seed
from quantrecal.distributions.combinators.total import Total
from quantrecal.distributions.numerics.normal_scores import is_atom, log_phi
from quantrecal.distributions.response_copula import (
    POINTS,
    ResponseCopula,
    distances,
    gaussian_scores,
    uniform_points,
)
from quantrecal.errors import InputError
from quantrecal.frames import Table

#: A total keeps one in this many of its sorted draws.
_THINNING = 8
#: How many points give a region's volume, and the probability of several atoms at once.
_VOLUME_POINTS, _ATOM_POINTS = 1024, 256
#: Log densities this close count as equal, so that rounding cannot drop an atom from a region.
_ROUNDING = 1e-9


class JointDistribution:
    """One `Distribution` for each response, joined by a Gaussian copula.

    `joint[name]` or `joint[position]` is a response's own distribution. A slice, a mask or an array
    of positions picks rows. Outcomes `Y` are a table with the responses' names, or a matrix of
    (rows, responses).

    Parameters
    ----------
    marginals
        Each response's name and distribution.
    correlation
        That of the responses' normal scores. By default they are independent.

    Examples
    --------
    >>> from quantrecal import Normal
    >>> both = {"heating": Normal(mean=20, sd=3), "cooling": Normal(mean=10, sd=1)}
    >>> joint = JointDistribution(both, correlation=[[1, 0.5], [0.5, 1]])
    >>> joint.total().std().round(1)
    array([3.6])
    >>> joint.contains([[24.5, 11.5], [24.5, 8.5]], level=0.9)
    array([ True, False])
    """

    def __init__(
        self,
        marginals: Mapping[str, Distribution],
        correlation: ArrayLike | ResponseCopula | None = None,
    ) -> None:
        if not marginals or not all(isinstance(d, Distribution) for d in marginals.values()):
            raise TypeError("marginals must be a dict from each response's name to a Distribution.")
        #: The responses' names, in the order of every matrix's columns.
        self.names = tuple(map(str, marginals))
        rows = checks.broadcast_length(**{str(name): len(d) for name, d in marginals.items()})
        self.marginals = tuple(each.broadcast(rows) for each in marginals.values())
        if not isinstance(correlation, ResponseCopula):
            correlation = ResponseCopula.gaussian(_read_correlation(correlation, len(marginals)))
        self.copula = correlation
        #: With a guarantee, the responses as they are ranked by a row's largest absolute score.
        self.conformal: tuple[Distribution, ...] = ()

    @property
    def correlation(self) -> Array:
        """That of the responses' normal scores."""
        return self.copula.correlation

    def __len__(self) -> int:
        return len(self.marginals[0])

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str | Integral):
            return self.marginals[place_of(key, self.names)]
        return self._take(key)

    def _take(self, rows: Any) -> Self:
        part = copy(self)
        part.marginals = tuple(each[rows] for each in self.marginals)
        part.conformal = tuple(each[rows] for each in self.conformal)
        return part

    def blocks(self, points: int) -> Iterator[tuple[slice, Self]]:
        """Blocks of rows that are small enough for so many points each.

        :meta private:
        """
        for rows in row_blocks(len(self), points):
            yield rows, self._take(rows)

    def mean(self) -> Array:
        """The means, as (rows, responses)."""
        return np.column_stack([each.mean() for each in self.marginals])

    def box(self, level: float = 0.95) -> tuple[Array, Array]:
        """Lower and upper limits that hold all the responses at once, each (rows, responses).

        Every response leaves out the same probability, half on each side. With `guarantee=True`
        the box is split conformal.
        """
        miss = checks.miss_rate(level)
        if self.conformal:
            ends = [each.limits(miss, miss) for each in self.conformal]
        else:
            tail = float(ndtr(-self.copula.box_score(miss)))
            ends = [each.limits(tail, tail) for each in self.marginals]
        lower, upper = zip(*ends, strict=True)
        return np.column_stack(lower), np.column_stack(upper)

    def sample(self, size: int, rng: Seed = None) -> Array:
        """Joint draws, as (rows, size, responses). Those of different rows are independent."""
        size, width = checks.whole_number("size", size, minimum=0), len(self.names)
        checks.fits_in_memory("sample()", len(self) * size * width)
        generator = np.random.default_rng(rng)
        draws = np.empty((len(self), size, width))
        for rows, part in self.blocks(size):
            scores = generator.standard_normal(draws[rows].shape) @ self.copula.root.T
            draws[rows] = part.from_scores(scores.T).T
        return draws

    def from_scores(self, scores: Array) -> Array:
        """The outcomes at normal scores, as (responses, points, rows). One row serves them all.

        :meta private:
        """
        shape = scores.shape[1], len(self)
        pairs = zip(self.marginals, scores, strict=True)
        return np.array([np.broadcast_to(each.from_scores(z), shape) for each, z in pairs])

    def total(self, weights: ArrayLike | Mapping[str, float] | None = None) -> Distribution:
        """Each row's sum of the responses, times any `weights`, which may be negative.

        `weights` has one number for each response, or is a dict in which those left out are zero.
        """
        factors = self._read_weights(weights)
        used = [(j, self.marginals[j]) for j in np.flatnonzero(factors)]
        checks.fits_in_memory("total()", 3 * len(self) * POINTS // _THINNING)
        scores = gaussian_scores(self.correlation)
        kept, variance = np.empty((len(self), POINTS // _THINNING - 1)), np.empty(len(self))
        for rows in row_blocks(len(self), POINTS):
            sums = np.zeros((POINTS, len(kept[rows])))
            for j, each in used:
                sums += factors[j] * each.block(rows).from_scores(scores[:, j, None])
            kept[rows] = np.sort(sums.T)[:, _THINNING:POINTS:_THINNING]
            variance[rows] = sums.var(axis=0)
        mean, support = np.zeros(len(self)), np.zeros((2, len(self)))
        for j, each in used:
            mean += factors[j] * each.mean()
            ends = [np.broadcast_to(end, len(self)) for end in each.support()]
            support += np.sort(factors[j] * np.array(ends), axis=0)
        is_count = all(each.is_count and factors[j].is_integer() for j, each in used)
        return Total(kept, mean, variance, support, is_count, pd.RangeIndex(len(self)))

    def logpdf(self, Y: Table) -> Array:
        """Each row's joint log density. A count, or any other atom, enters with its probability."""
        joint, outcomes = self.align(Y)
        width = len(self.names)
        shares = np.full((1, width), 0.5)
        if sum(each.has_atoms for each in self.marginals) > 1:
            shares = uniform_points(width)[:_ATOM_POINTS]
        result = np.empty(len(joint))
        for rows, part in joint.blocks(len(shares)):
            values = part._log_density(outcomes[rows].T[:, None], shares.T[..., None])
            result[rows] = logsumexp(values, axis=0) - np.log(len(shares))
        return result

    def contains(self, Y: Table, level: float = 0.95) -> Array:
        """Whether each row's outcomes lie in its region of highest density at `level`."""
        joint, outcomes = self.align(Y)
        if len(self) == 1:
            least = np.repeat(self._least_log_density(level), len(joint))
        else:
            least = joint._least_log_density(level)
        inside = np.empty(len(joint), dtype=bool)
        for rows, part in joint.blocks(1):
            inside[rows] = part._log_density(outcomes[rows].T[:, None])[0] >= least[rows]
        return inside

    def volume(self, level: float = 0.95) -> Array:
        """The volume of each row's region, in the responses' units. An atom has a length of 1."""
        least, width = self._least_log_density(level), len(self.names)
        # Importance sampling, from the copula widened until its points lie about the region's edge.
        edge = distances(self.copula.scores, self.correlation) + self.copula.optimism
        widening = np.sqrt(max(np.quantile(edge, level) / width, 1))
        shocks = ndtri(uniform_points(width)[:_VOLUME_POINTS])
        scores = (widening * shocks @ self.copula.root.T).T[..., None]
        proposal = (
            log_phi(shocks).sum(axis=1) - np.log(widening * self.copula.root.diagonal()).sum()
        )
        log_weights = log_phi(scores).sum(axis=0) - proposal[:, None]
        result = np.empty(len(self))
        for rows, part in self.blocks(_VOLUME_POINTS):
            outcomes = part.from_scores(scores)
            own = part._marginal_log_density(outcomes)
            inside = part._log_density(outcomes, own=own) >= least[rows]
            result[rows] = np.exp(np.where(inside, log_weights - own, -np.inf)).mean(axis=0)
        return result

    def _least_log_density(self, level: float) -> Array:
        """The log density at the edge of each row's region (Hyndman, 1996)."""
        scores, optimism = self.copula.scores, self.copula.optimism
        outside = int(checks.miss_rate(level) * (len(scores) + 1))
        if outside == 0:
            raise checks.refusal("level", f"at most {1 - 1 / len(scores):g} for a region", level)
        result = np.empty(len(self))
        for rows, part in self.blocks(len(scores)):
            values = part._log_density(part.from_scores(scores.T[..., None]))
            values -= optimism[:, None] / 2
            result[rows] = np.partition(values, outside - 1, axis=0)[outside - 1]
        return result - _ROUNDING

    @np.errstate(divide="ignore", invalid="ignore")
    def _marginal_log_density(self, outcomes: Array) -> Array:
        pairs = zip(self.marginals, outcomes, strict=True)
        return sum((each.log_density(y) for each, y in pairs), np.zeros(outcomes.shape[1:]))

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _log_density(
        self, outcomes: Array, shares: Array | None = None, own: Array | None = None
    ) -> Array:
        """At (responses, points, rows). Without `shares`, an atom's score is its median one."""
        shares = np.full((len(self.names), 1, 1), 0.5) if shares is None else shares
        own = self._marginal_log_density(outcomes) if own is None else own
        low, high = np.empty((2, *np.broadcast_shapes(outcomes.shape, shares.shape)))
        for j, each in enumerate(self.marginals):
            high[j] = each.to_scores(outcomes[j])
            low[j] = each.to_scores_below(outcomes[j]) if each.has_atoms else high[j]
        is_possible = (np.isfinite(high) | is_atom(low, high)).all(axis=0) & (own > -np.inf)
        return np.where(is_possible, own + self.copula.log_density(low, high, shares), -np.inf)

    def align(self, Y: Table) -> tuple[Self, Array]:
        """This batch and the outcomes as a matrix, at one length. A single row stands for all.

        :meta private:
        """
        outcomes = read_outcomes(Y, self.names)
        rows = checks.broadcast_length(dist=len(self), Y=len(outcomes))
        joint = self if len(self) == rows else self._take(np.zeros(rows, np.intp))
        return joint, np.broadcast_to(outcomes, (rows, len(self.names)))

    def _read_weights(self, weights: ArrayLike | Mapping[str, float] | None) -> Array:
        if weights is None:
            return np.ones(len(self.names))
        if isinstance(weights, Mapping | pd.Series):
            named = {place_of(key, self.names): value for key, value in weights.items()}
            weights = [named.get(j, 0) for j in range(len(self.names))]
        factors = checks.finite("weights", weights)
        if len(factors) != len(self.names) or not factors.any():
            rule = f"one number for each of the {len(self.names)} responses, and not all zero"
            raise checks.refusal("weights", rule, factors.tolist())
        return factors

    def __repr__(self) -> str:
        return f"<JointDistribution of {', '.join(self.names)}: {len(self):,} rows>"


def place_of(key: object, names: Sequence[str]) -> int:
    """The position of a response that is given by its name or its position."""
    if isinstance(key, Integral):
        if not -len(names) <= int(key) < len(names):
            raise IndexError(f"There are {len(names)} responses, so none has the position {key}.")
        return int(key) % len(names)
    if key not in names:
        raise KeyError(f"There is no response {key!r}. The responses are {list(names)}.")
    return names.index(key)


def read_outcomes(Y: Table, names: Sequence[str]) -> Array:
    """Finite outcomes as (rows, responses): by name from a table, and by position from a matrix."""
    frame = Y.to_frame().T if isinstance(Y, pd.Series) else frames.as_pandas(Y)
    if frame is not None and any(isinstance(name, str) for name in frame.columns):
        Y = frames.select(frame, names, "Y")
    outcomes = np.atleast_2d(checks.numbers("Y", Y))
    if outcomes.shape[1:] != (len(names),):
        raise InputError(
            f"Y must have a column for each of {list(names)}, but its shape is {outcomes.shape}.",
            argument="Y",
        )
    return checks.require("Y", outcomes, np.isfinite(outcomes), "finite")


def _read_correlation(given: ArrayLike | None, width: int) -> Array:
    matrix = np.eye(width) if given is None else checks.numbers("correlation", given)
    is_valid = (
        matrix.shape == (width, width)
        and np.allclose(matrix, matrix.T)
        and np.allclose(matrix.diagonal(), 1)
        and np.linalg.eigvalsh(matrix)[0] > 0
    )
    if not is_valid:
        rule = f"a positive definite correlation matrix of {width} by {width}"
        raise checks.refusal("correlation", rule, matrix.tolist())
    return matrix
