"""Whether the forecasts' means add up to something between the model's total and the outcomes'."""

from typing import NamedTuple

import numpy as np

from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution
from quantrecal.distributions.combinators.censored import Censored
from quantrecal.distributions.combinators.truncated import Truncated
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import standard_error

#: The model's total is believed only up to this many standard errors from the outcomes'.
_CREDIBLE = 3.0
#: An error below this share of a total is of no consequence.
_TOLERANCE = 0.005
#: An average mean may be off by this share of the errors' sd, which is what quadrature leaves.
_SLACK = 5e-4
#: One that is further off is brought to this share of that slack, so that one move is enough.
_AIM = 0.5
#: A total that is below this share of the sum of |y| is no measure of the response's size.
_CANCELLED = 0.5


def cancels(y: Array) -> bool:
    """Whether the outcomes' signs differ so much that a share of their total means nothing."""
    return bool(abs(y.sum()) <= _CANCELLED * abs(y).sum())


class Shortfall(NamedTuple):
    #: What the average mean lacks of the nearest acceptable value. It is 0 if that is acceptable,
    #: and infinite if the moments overflow.
    gain: float
    #: How many rows must be forecast to know the total well enough.
    rows_needed: float


class Totals:
    """The calibration rows' totals, as averages. `y` has any wild outcome pulled in."""

    def __init__(self, rows: ScoredSample, y: Array) -> None:
        self.rows, self.shares = rows, rows.weights / rows.weights.sum()
        # Bounds may have been put on the model's forecast afterwards.
        unbounded = rows.dist.base if isinstance(rows.dist, Censored | Truncated) else None
        self.is_bounded = unbounded is not None
        model = (rows.dist if unbounded is None else unbounded).mean()
        if not np.isfinite(model).all():
            model = y
        self.outcome, self.model = self.shares @ y, self.shares @ model
        # A model whose means explode must not buy credit with their noise.
        self.error = float(
            standard_error(np.array([y - model, y]), rows.weights, rows.clusters).min()
        )
        self.magnitude = self.shares @ abs(y)
        self.tolerance = _TOLERANCE * self.magnitude
        self.controls = np.array([model - self.model, y - self.outcome])

    def shortfall(self, forecast: Distribution, probes: Array) -> Shortfall:
        """Judge by the `forecast` of the rows at the positions `probes`."""
        with np.errstate(over="ignore", invalid="ignore"):
            means = forecast.mean()
            variance = np.average(forecast.var(), weights=self.shares[probes])
        if not np.isfinite(variance):
            return Shortfall(np.inf, rows_needed=0)
        # Where a rare event happens not to occur, only the forecast knows how much that varies.
        size = self.rows.effective_size
        error = max(self.error, np.sqrt(variance / size) if forecast.has_atoms else 0)
        # A base that needed another form has no total to keep to.
        claims = [self.model if self.rows.given is None else self.outcome]
        if self.is_bounded:
            claims.append(self._average(self.rows.dist[probes].mean(), probes)[0])
        low = np.clip(max(claims), self.outcome - _CREDIBLE * error, self.outcome)
        high = np.clip(min(claims), self.outcome, self.outcome + _CREDIBLE * error)
        found, doubt = self._average(means, probes)
        slack = max(min(self.tolerance, _SLACK * error * size**0.5), doubt)
        gain = np.clip(found, low - _AIM * slack, high + _AIM * slack) - found
        if low - slack <= found <= high + slack:
            gain = 0
        # If the only outcome that is not zero was a wild one, no total is left to be known.
        has_total = self.tolerance > 0 and not cancels(self.rows.y)
        needed = len(probes) * (doubt / self.tolerance) ** 2 if has_total else 0
        return Shortfall(float(gain), needed)

    def _average(self, values: Array, probes: Array) -> tuple[float, float]:
        """The average over all rows of `values`, which are known at `probes`, and its error.

        It is the regression estimator, on the model's means and the outcomes.
        """
        weights, unseen = self.shares[probes], 1 - len(probes) / len(self.rows)
        if not unseen:
            return float(weights @ values), 0.0
        controls = self.controls[:, probes].T
        design = np.column_stack([np.ones(len(probes)), controls / (abs(controls).max() or 1)])
        root = np.sqrt(weights)
        coefficients = np.linalg.lstsq(design * root[:, None], values * root, rcond=None)[0]
        error = standard_error(values - design @ coefficients, weights)
        return float(coefficients[0]), float(error * np.sqrt(unseen))
