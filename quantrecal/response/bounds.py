"""Bounds on the response, given by the user or found from y."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from quantrecal import checks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.survival import Tailless
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.errors import InputError, Term, literal

#: What users pass as `bounds`: a pair, "auto", or None for no bounds.
GivenBounds: TypeAlias = Sequence[float | None] | Array | str | None

#: A forecast that expects this many outcomes beyond a value sees none once in 55 samples.
_MANY_EXPECTED = 4
#: The forecast is first shifted and stretched to fit the outcomes between these quantiles.
_BULK = (0.05, 0.95)
#: Where responses that are never negative tend to end: proportions and percentages.
_NATURAL_CEILINGS = (1.0, 100.0)
#: An end of y is a spike if it is the commonest value, with this many times the next one's rows.
_SPIKE_RATIO = 3
#: y stops abruptly at an end that holds this many rows, and at least half as many as the next.
_ABRUPT_ROWS = 50


class Bounds(NamedTuple):
    """The least and the greatest y, with None for an open end. Saved files hold this tuple."""

    low: float | None = None
    high: float | None = None
    #: Whether y can lie on the bound. If so the forecast is censored there, and if not, truncated.
    reaches_low: bool = True
    reaches_high: bool = True

    def confine(self, dist: Distribution) -> Distribution:
        """`dist`, with no probability beyond these bounds."""
        if isinstance(dist, Tailless):
            return dist.around(self.confine(dist.base))
        if not (self.reaches_low and self.reaches_high):
            low = -np.inf if self.reaches_low or self.low is None else self.low
            high = np.inf if self.reaches_high or self.high is None else self.high
            dist = Truncated(dist, low, high)
        floor = self.low if self.reaches_low else None
        ceiling = self.high if self.reaches_high else None
        return dist if floor is None and ceiling is None else Censored(dist, floor, ceiling)

    def rules_out(self, y: Array) -> Array:
        """A mask of the outcomes that cannot occur within these bounds."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        below = y < low if self.reaches_low else y <= low
        return below | (y > high if self.reaches_high else y >= high)

    def admitting(self, y: Array) -> "Bounds":
        """Without a bound that y passes, and within reach of one that y touches."""
        bounds = self
        if self.low is not None and y.min() <= self.low:
            low = self.low if y.min() == self.low else None
            bounds = bounds._replace(low=low, reaches_low=True)
        if self.high is not None and y.max() >= self.high:
            high = self.high if y.max() == self.high else None
            bounds = bounds._replace(high=high, reaches_high=True)
        return bounds

    def inside(self, least: float, greatest: float) -> "Bounds":
        """Those of the bounds that cut into the range from `least` to `greatest`."""
        bounds = self
        if self.low is not None and self.low <= least:
            bounds = bounds._replace(low=None, reaches_low=True)
        if self.high is not None and self.high >= greatest:
            bounds = bounds._replace(high=None, reaches_high=True)
        return bounds


OPEN = Bounds()


def check_bounds(bounds: GivenBounds) -> Bounds | None:
    """The user's bounds, or None where they are to be found from y."""
    if bounds is None:
        return OPEN
    if isinstance(bounds, str) and bounds == "auto":
        return None
    if isinstance(bounds, str) or np.array(bounds, dtype=object).shape != (2,):
        forms = Term('(low, high), None or "auto"', 'c(low, high), NULL or "auto"')
        raise checks.refusal("bounds", forms, bounds)
    low, high = (
        None if end is None or end == open_end else checks.number("bounds", end)
        for end, open_end in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if low is not None and high is not None and low >= high:
        raise InputError(
            "bounds must have low below high, but it is ", literal(bounds), ".", argument="bounds"
        )
    return Bounds(low, high)


def check_within(y: Array, bounds: Bounds) -> None:
    """Refuse outcomes that the user's bounds rule out."""
    low, high = bounds.low, bounds.high
    advice = "Widen bounds, or clip y to them if values beyond count as the bound itself."
    if low is not None:
        checks.require("y", y, y >= low, f"at least {low:g}, the lower of bounds", advice)
    if high is not None:
        checks.require("y", y, y <= high, f"at most {high:g}, the upper of bounds", advice)


def learn_bounds(given: Bounds | None, y: Array, dist: Distribution) -> Bounds:
    """The `given` bounds, or else those that y shows where its forecast `dist` runs past them."""
    if given == OPEN or dist.is_count:
        return given or OPEN
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return given or OPEN
    forecast = _OpenForecast(dist, y)
    if given is not None:
        return _learn_reach(given, values, forecast)
    low = _find_end(forecast, -1, values, counts, natural=(0.0,))
    ceilings = _NATURAL_CEILINGS if values[0] >= 0 else (0.0,)
    high = _find_end(forecast, 1, values[::-1], counts[::-1], ceilings)
    return Bounds(low, high, low in (None, float(values[0])), high in (None, float(values[-1])))


class _OpenForecast:
    """What a forecast without bounds expects. A `side` is −1 for below and 1 for above."""

    def __init__(self, dist: Distribution, y: Array) -> None:
        self.dist, self.y = dist, y

    def passes(self, side: int, value: float) -> bool:
        end = self.dist.support()[side > 0]
        return bool(np.any(side * end > side * value))

    def expected_beyond(self, side: int, value: float) -> float:
        """The expected number of outcomes beyond `value`."""
        centre, spread = self._bulk
        if not spread > 0:
            return 0.0
        scores = (self.dist.to_scores(np.full(len(self.y), value)) - centre) / spread
        return float(ndtr(-side * scores).sum())

    @cached_property
    @np.errstate(invalid="ignore")
    def _bulk(self) -> tuple[float, float]:
        """The centre and spread of y's scores: a biased or too wide forecast is no evidence."""
        low, high = np.quantile(self.dist.to_scores(self.y), _BULK)
        return (low + high) / 2, (high - low) / np.ptp(ndtri(_BULK))


def _find_end(
    forecast: _OpenForecast, side: int, values: Array, counts: Array, natural: Sequence[float]
) -> float | None:
    """The bound on one side, from y's distinct values and their counts from that end inward."""
    end = float(values[0])
    if _piles_up(counts):
        return end if forecast.passes(side, end) else None
    bound = next((value for value in natural if side * value >= side * end), None)
    if bound is None or not forecast.passes(side, bound):
        return None
    # A rounded y lies on the bound until its exact value is half a step beyond.
    edge = bound + (end - values[1]) / 2 if bound == end else bound
    return bound if forecast.expected_beyond(side, edge) >= _MANY_EXPECTED else None


def _piles_up(counts: Array) -> bool:
    """Whether y piles up on an end, given how many rows hold each value from that end inward.

    A rounded response has ties everywhere, and a small sample of it often ends on a common
    value, so ties alone are not enough.
    """
    on_end, beside = counts[:2]
    is_spike = on_end >= _SPIKE_RATIO * beside and on_end > counts[1:-1].max(initial=0)
    is_abrupt = on_end >= max(_ABRUPT_ROWS, beside / 2)
    return bool(is_spike or is_abrupt)


def _learn_reach(given: Bounds, values: Array, forecast: _OpenForecast) -> Bounds:
    """Given bounds are out of reach if censoring would put many outcomes on them, and none is."""
    ends = {-1: (given.low, values[0]), 1: (given.high, values[-1])}
    untouched = {
        side: bound
        for side, (bound, end) in ends.items()
        if bound is not None and bound != end and forecast.passes(side, bound)
    }
    expected = sum(forecast.expected_beyond(side, bound) for side, bound in untouched.items())
    if expected < _MANY_EXPECTED:
        return given
    return given._replace(reaches_low=-1 not in untouched, reaches_high=1 not in untouched)
