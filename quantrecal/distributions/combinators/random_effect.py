"""A family whose mean depends on a normal random effect, as in a generalised linear mixed model."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows, Scored
from quantrecal.distributions.combinators.mixture import Mixture
from quantrecal.distributions.numerics.monotone_spline import MonotoneSpline
from quantrecal.distributions.numerics.normal_scores import (
    SCORE_FUZZ,
    log_normal_mass,
    log_phi,
    score_between,
)

#: The standardised effects at which the family is given. R's `effect_scores` are the same.
EFFECTS = np.linspace(-7, 7, 29)
#: The nodes of the trapezoid rule along the diagonal. Its error there is below 1 in a million.
_DIAGONAL = np.linspace(-7.2, 7.2, 19)
#: An infinite normal score is replaced by this one, which leaves no probability either.
_LARGEST_SCORE = 1e6


class RandomEffectMixture(Scored):
    """The distribution of Y, where U is standard normal and Y given U = `EFFECTS[j]` is `given[j]`.

    Y must grow with U. It is a count, or is continuous but for any atom at its least value.

    A finite mixture of `given` would have steps wherever the family is narrow beside the effect,
    as it is for large counts. So `_mixed_scores` integrates over U continuously. That is done once,
    at a few knots a row, and a spline through their normal scores gives all the rest.
    """

    def __init__(self, given: Sequence[Distribution]) -> None:
        finite = Mixture(given, np.exp(log_phi(EFFECTS)))
        self.has_atoms, self.is_count = finite.has_atoms, finite.is_count
        self.has_cheap_quantiles = not self.is_count
        #: Each row's column in the tables below, which `take` shares between batches.
        self._columns = np.arange(len(finite))
        self._moments = np.array(finite.moments())
        self._support = np.array([self._per_row(end) for end in finite.support()])
        self._least_score = np.empty(len(finite))
        knots, scores = np.empty((2, len(EFFECTS), len(finite)))
        for rows in row_blocks(len(finite), len(EFFECTS)):
            block, components = self[rows], finite[rows].components
            y = block._knots(components)
            knots[:, rows] = block._to_line(y)
            scores[:, rows] = _mixed_scores(components, y)
            self._least_score[rows] = block._score_of_least(components)
        self._spline = MonotoneSpline(knots, scores)

    def __len__(self) -> int:
        return len(self._columns)

    def take(self, rows: Rows) -> Self:
        part = self._fresh_copy()
        part._columns = self._columns[rows]
        return part

    def support(self) -> tuple[Array, Array]:
        low, high = self._support[:, self._columns]
        return low, high

    def moments(self) -> tuple[Array, Array]:
        mean, variance = self._moments[:, self._columns]
        return mean, variance

    def to_scores(self, y: Array) -> Array:
        y = np.floor(y) if self.is_count else y
        low, high = self.support()
        least_score = self._least_score[self._columns]
        scores = np.fmax(self._spline(self._to_line(y), self._columns), least_score)
        return np.select([y < low, y >= high, y == low], [-np.inf, np.inf, least_score], scores)

    def to_scores_below(self, y: Array) -> Array:
        if self.is_count:
            return super().to_scores_below(y)
        return np.where(y > self.support()[0], self.to_scores(y), -np.inf)

    def from_scores(self, z: Array) -> Array:
        low, high = self.support()
        target = z - SCORE_FUZZ if self.is_count else z
        y = self._from_line(self._spline.inverse(target, self._columns))
        y = np.ceil(y) if self.is_count else y
        is_least = z - SCORE_FUZZ <= self._least_score[self._columns]
        return np.select([is_least, z == np.inf], [low, high], y.clip(low, high))

    @np.errstate(all="ignore")
    def log_density(self, y: Array) -> Array:
        scores = self.to_scores(y)
        log_mass = log_normal_mass(self.to_scores_below(y), scores)
        if self.is_count:
            return log_mass
        low, high = self.support()
        line = self._to_line(y)
        stretch = np.where(np.isfinite(low), 1 / (y - low) + 1 / (high - y), 1)
        density = log_phi(scores) + np.log(self._spline.slope(line, self._columns) * stretch)
        return np.where((low < y) & (y < high), density, log_mass)

    def _knots(self, given: Sequence[Distribution]) -> Array:
        """Values of y whose normal scores lie about evenly, and reach beyond those of `EFFECTS`."""
        low, high = self.support()
        knots = []
        for effect, dist in zip(EFFECTS, given, strict=True):
            score = np.array([effect])
            if self.has_atoms and not self.is_count:
                score = score_between(dist.to_scores(low), np.array(np.inf), ndtr(score))
            knots.append(self._per_row(dist.from_scores(score)))
        y = np.sort(knots, axis=0)
        if not self.is_count:
            return y
        # Tied counts move up or down to free ones, so a short support has a knot at every count.
        steps = np.arange(len(y))[:, None]
        last_start = np.maximum(high - len(y), low)
        return steps + np.minimum(np.maximum.accumulate(y - steps), last_start)

    def _score_of_least(self, given: Sequence[Distribution]) -> Array | float:
        return _mixed_scores(given, self.support()[0][None])[0] if self.has_atoms else -np.inf

    def _open_ends(self) -> tuple[Array, Array]:
        low, high = self.support()
        return (low - 1, np.maximum(high, low + len(EFFECTS))) if self.is_count else (low, high)

    @np.errstate(all="ignore")
    def _to_line(self, y: Array) -> Array:
        """y on a scale without ends: its logit, its log or itself, as the support requires."""
        low, high = self._open_ends()
        tiny = np.finfo(float).tiny
        above = np.log(np.maximum(y - low, tiny))
        below = np.log(np.maximum(high - y, np.finfo(float).epsneg))
        return np.select([np.isfinite(high), np.isfinite(low)], [above - below, above], y)

    @np.errstate(all="ignore")
    def _from_line(self, line: Array) -> Array:
        low, high = self._open_ends()
        choices = [low + (high - low) / (1 + np.exp(-line)), low + np.exp(line)]
        return np.select([np.isfinite(high), np.isfinite(low)], choices, line)


def _mixed_scores(given: Sequence[Distribution], y: Array) -> Array:
    """The mixture's normal scores at y, which is (points, rows).

    With s(u) the score of y given U = u, P(Y ≤ y) is P(V ≤ s(U)) for a second standard normal V.
    The curve s may be very steep. After a rotation by 45°, to A = (U − V) / √2 and
    B = (U + V) / √2, it is a curve h whose slope lies between −1 and 1, and P(Y ≤ y) is the mean
    of Φ(h(A)), which a few nodes integrate accurately.
    """
    scores = np.array([dist.to_scores(y).ravel() for dist in given])
    scores = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    effects = np.broadcast_to(EFFECTS[:, None], scores.shape)
    diagonal = MonotoneSpline(effects, (effects - scores) / np.sqrt(2))
    nodes = _DIAGONAL[:, None]
    heights = np.sqrt(2) * diagonal.inverse(nodes, np.arange(y.size)) - nodes
    weights = softmax(log_phi(_DIAGONAL))
    below, above = weights @ ndtr(heights), weights @ ndtr(-heights)
    smaller_tail = np.maximum(np.minimum(below, above), np.finfo(float).tiny)
    return np.copysign(ndtri(smaller_tail), below - above).reshape(y.shape)
