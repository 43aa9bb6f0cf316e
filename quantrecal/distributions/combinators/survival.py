"""Forecasts of a time to an event: given survival so far, and past the end of follow-up."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, Rows
from quantrecal.distributions.numerics.batch import Support
from quantrecal.distributions.numerics.moments import numerical_moments
from quantrecal.distributions.wrapper import Mapped, Wrapper
from quantrecal.sample.outcome import Outcome

#: The normal scores between which moments are integrated.
_BREAKS = np.array([-5.0, 7.0])


class Spliced(Wrapper):
    """Has the hazard of `early` up to each row's time `at`, and that of `base` after it.

    Without `early` there is no hazard until then, so it is `base` given that Y exceeds `at`.
    """

    def __init__(self, base: Distribution, at: Array, early: Distribution | None = None) -> None:
        super().__init__(base)
        self.at, self.early = np.broadcast_to(at, len(base)), early
        # The probabilities change, so the base's intervals, weights and kinks no longer hold.
        self.is_guaranteed = self.is_weighted = False
        self.has_gaps, self.kinks = base.has_gaps or bool(base.kinks), ()

    def take(self, rows: Rows) -> Self:
        early = None if self.early is None else self.early[rows]
        return type(self)(self.base[rows], self.at[rows], early)

    def support(self) -> Support:
        low, high = self.base.support()
        if self.early is not None:
            return low, high
        return np.maximum(low, np.floor(self.at) + 1 if self.is_count else self.at), high

    @np.errstate(invalid="ignore")
    def to_scores(self, y: Array) -> Array:
        log_survival = log_ndtr(-self.base.to_scores(y)) + self._log_ratio
        late = -ndtri_exp(np.minimum(log_survival, 0))
        return np.where(y > self.at, late, self.early.to_scores(y) if self.early else -np.inf)

    @np.errstate(invalid="ignore")
    def from_scores(self, z: Array) -> Array:
        inner = -ndtri_exp(np.minimum(log_ndtr(-z) - self._log_ratio, 0))
        late = self.base.from_scores(inner)
        if self.early is None:
            least = self.support()[0]
            return np.where(z == -np.inf, least, np.maximum(late, least))
        early = self.early.from_scores(z)
        return np.where(early <= self.at, early, np.maximum(late, self.at))

    def log_density(self, y: Array) -> Array:
        early = self.early.log_density(y) if self.early else -np.inf
        return np.where(y > self.at, self.base.log_density(y) + self._log_ratio, early)

    def moments(self) -> tuple[Array, Array]:
        """By one rule for all rows. Ignoring each one's own kink at `at` costs about 0.1%."""
        kinks = np.clip(self.early.kinks if self.early else (), *_BREAKS[[0, -1]])
        return numerical_moments(self, tuple(np.union1d(_BREAKS, kinks).tolist()))

    @cached_property
    @np.errstate(invalid="ignore")
    def _log_ratio(self) -> Array:
        """The log of this survival function over the base's, from `at` on."""
        early = log_ndtr(-self.early.to_scores(self.at)) if self.early else 0
        own = log_ndtr(-self.base.to_scores(self.at))
        return np.where(own > -np.inf, early - own, 0)


class Tailless(Mapped):
    """A survival curve that stops at `end`, as a Cox model's does. What is left lies at infinity.

    `base` is the same curve with some tail, which no result shows.
    """

    def __init__(self, base: Distribution, end: float) -> None:
        super().__init__(base)
        self.end = end

    def apply(self, x: Array) -> Array:
        return np.where(x > self.end, np.inf, x)

    def recover(self, y: Array) -> tuple[Array, Array]:
        return y, y <= self.end

    def to_scores(self, y: Array) -> Array:
        return np.where(y == np.inf, np.inf, self.base.to_scores(np.minimum(y, self.end)))

    def from_scores(self, z: Array) -> Array:
        return self.apply(self.base.from_scores(z))

    def log_density(self, y: Array) -> Array:
        return np.where(y > self.end, -np.inf, self.base.log_density(y))

    def moments(self) -> NoReturn:
        raise ValueError(
            f"This survival curve stops at {self.end:g} and has no tail, so it has no mean or "
            "variance. Use predict_survival, or quantiles."
        )

    def around(self, base: Distribution) -> Mapped:
        return Tailless(base, self.end)


def within_curve(outcome: Outcome, dist: Distribution) -> Outcome:
    """Of an event after its end, a curve without a tail says only that it comes later."""
    return outcome.censored_at(dist.end) if isinstance(dist, Tailless) else outcome


def on_curves(
    combine: Callable[[list[Distribution]], Distribution], dists: Sequence[Distribution]
) -> Distribution:
    """`combine(dists)`. It stops where the first of any curves without a tail does."""
    combined = combine([dist.base if isinstance(dist, Tailless) else dist for dist in dists])
    ends = [dist.end for dist in dists if isinstance(dist, Tailless)]
    return Tailless(combined, min(ends)) if ends else combined


def given_survival(dist: Distribution, entry: Array) -> Distribution:
    """`dist`, given that each row's Y exceeds its `entry`."""
    if dist.is_guaranteed or dist.is_weighted:
        raise ValueError("entry needs a smooth forecast without a guarantee.")
    dist, entry = dist.align(entry, "entry")
    is_possible = dist.to_scores(entry) < np.inf
    checks.require("entry", entry, is_possible, "below the greatest y that the forecast allows")
    if isinstance(dist, Tailless):
        rule = f"below {dist.end:g}, where the model's survival curve stops"
        checks.require("entry", entry, entry < dist.end, rule)
        return dist.around(Spliced(dist.base, entry))
    return Spliced(dist, entry)
