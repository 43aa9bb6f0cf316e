"""Fit a sparse Gaussian process, for what trees can only approximate in steps.

Its metric, a whole matrix, is learned by maximising the marginal likelihood, so that it
stretches the directions that matter and shrinks the rest.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from quantrecal.checks import Array
from quantrecal.corrections.blend.gaussian_process import GaussianProcess, basis, kernel

#: The metric is learned on a sample, with few anchors; the final fit has more of both.
_PILOT_ROWS, _PILOT_ANCHORS, _PILOT_STEPS = 1500, 100, 35
_ROWS, _ANCHORS = 20_000, 512
#: The final fit has this many anchors for each degree of freedom that it needs, in such steps.
_ANCHORS_A_DEGREE, _ANCHOR_STEP = 4, 32
#: Directions are dropped that together hold this share of the squared distances, or of the
#: kernel's unit of length if that is less.
_IDLE_SHARE = 0.01
#: A column's length scale is learned only if this many rows differ from its usual value.
_FEWEST_DIFFERING = 5
#: A variance that is only the rounding of single precision.
_NO_VARIANCE = 1e-12
#: Below this log penalty, even those directions explain much of what is left.
_NEARLY_NOISELESS = -7
#: The share of a typical residual that a prediction's rounding may reach.
_MOST_ROUNDING = 0.01
#: A metric has the square of this number to learn.
_MOST_COLUMNS = 48
#: The precisions of the priors on the metric's log scales and on its shears.
_SCALE_PRIOR, _SHEAR_PRIOR = 0.25, 10.0
#: Where the search starts, and its limits, which keep the kernel's matrix well conditioned.
_FIRST_LOG_PENALTY, _LOG_PENALTIES, _METRIC_TERMS = -2.0, (-12, 8), (-7, 4)
#: The final fit lowers its log penalty in these steps, while each gains this much log likelihood.
_PENALTY_STEP, _LEAST_GAIN = 1.25, 0.5
#: In median absolute residuals. Only clear outliers lose weight.
_HUBER_BEND = 3


def learn_processes(
    points: Array, target: Array, weights: Array, is_training: Array, seed: int
) -> tuple[GaussianProcess, GaussianProcess]:
    """One learned from the training rows, and the same with its coefficients fitted to all rows.

    `points` and `target` are standardised, with no missing values.
    """
    order = np.random.default_rng(seed).permutation(len(points))
    training, others = (order[mask[order]][:_ROWS] for mask in (is_training, ~is_training))
    rows, known = np.append(training, others), len(training)
    table, target, weights = points[rows].astype(float), target[rows], weights[rows]
    weights = weights / weights[:known].mean()
    columns = most_related(table[:known], target[:known], _MOST_COLUMNS)
    # Uncentred, a category's indicators would share the intercept, and a new level would lose it.
    centre = table[:known, columns].mean(axis=0)
    table = table[:, columns] - centre

    def uncentred(anchors: Array, coefficients: Array, precision: type) -> GaussianProcess:
        intercept = coefficients[-1] - centre @ coefficients[len(anchors) : -1]
        coefficients = np.append(coefficients[:-1], intercept)
        return GaussianProcess(columns, metric, (anchors + centre).astype(precision), coefficients)

    some = min(known, _PILOT_ROWS)
    pilot = table[:some], target[:some], weights[:some]
    metric, log_penalty = _learn_metric(*pilot)
    metric = _without_unexplored_directions(metric, pilot[0])
    if log_penalty > _NEARLY_NOISELESS:
        metric = _without_idle_directions(metric, pilot[0])
    few = pilot[0][:_PILOT_ANCHORS]
    small = _Ridge(*pilot, metric, few)
    rough = small.solve(log_penalty)
    # One step of Huber's reweighting stops outliers from bending the fit.
    first = uncentred(few, rough.coefficients, np.float64).predict(points[rows])
    errors = np.split(target - first, [known])
    weights = weights * np.concatenate([huber_weights(part, _HUBER_BEND) for part in errors])

    # The detail that a fit can see grows about as the root of its rows.
    detail = small.degrees_of_freedom(rough) * np.sqrt(known / some)
    count = np.clip(_ANCHORS_A_DEGREE * detail, _ANCHOR_STEP, _ANCHORS)
    anchors = table[: min(known, _ANCHOR_STEP * round(count / _ANCHOR_STEP))]

    # More anchors leave less unexplained, so the pilot's penalty is about the largest needed.
    ridge = _Ridge(table[:known], target[:known], weights[:known], metric, anchors)
    best = ridge.solve(log_penalty + 1)
    while (lighter := ridge.solve(best.log_penalty - _PENALTY_STEP)).cost < best.cost - _LEAST_GAIN:
        best = lighter
    rest = _Ridge(table[known:], target[known:], weights[known:], metric, anchors)
    whole = ridge.coefficients_with(rest, best.log_penalty)
    # Single precision is twice as fast, unless large terms must cancel down to a small error.
    rounding = np.finfo(np.float32).eps * np.linalg.norm(best.coefficients)
    is_coarse = rounding < _MOST_ROUNDING * np.median(abs(best.residuals))
    precision = np.float32 if is_coarse else np.float64
    return uncentred(anchors, best.coefficients, precision), uncentred(anchors, whole, precision)


def _without_unexplored_directions(metric: Array, table: Array) -> Array:
    """The metric is a mere guess in directions along which the rows all but never differ.

    A new row that does differ there, by a rare flag or a new category, must stay near the anchors.
    """
    is_varied = np.count_nonzero(table != np.median(table, axis=0), axis=0) >= _FEWEST_DIFFERING
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((table * is_varied).T)))
    explored = axes[:, variances > _NO_VARIANCE]
    return explored @ (explored.T @ metric)


def _without_idle_directions(metric: Array, table: Array) -> Array:
    """A metric of lower rank, without the directions in which the kernel hardly changes."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((table @ metric).T)))
    return metric @ axes[:, variances.cumsum() > _IDLE_SHARE * min(1, variances.sum())]


def huber_weights(residuals: Array, bend: float) -> Array:
    """1 up to `bend` median absolute residuals, and inversely proportional beyond."""
    limit = bend * np.median(abs(residuals)) + 1e-12
    return limit / np.maximum(abs(residuals), limit)


@dataclass(frozen=True)
class _Solution:
    log_penalty: float
    coefficients: Array
    residuals: Array
    #: The penalised sum of squares, and the Cholesky factor of its Hessian.
    squares: float
    factor: Array
    #: Minus the log marginal likelihood, but for terms free of the penalty.
    cost: float


class _Ridge:
    """Minimises Σ w (target − basis·a)² + penalty · aᵀ prior a, for any penalty."""

    def __init__(
        self, table: Array, target: Array, weights: Array, metric: Array, anchors: Array
    ) -> None:
        self.basis, self.prior = basis(table, metric, anchors), _prior(metric, anchors)
        self.basis *= np.sqrt(weights)[:, None]
        self.target = target * np.sqrt(weights)
        self.moments = self.target @ self.basis
        # The last term outweighs the product's rounding, so the factorisation cannot fail.
        self.gram = self.basis.T @ self.basis + 1e-11 * weights.sum() * np.eye(len(self.prior))

    def solve(self, log_penalty: float) -> _Solution:
        penalty = np.exp(log_penalty) * self.prior
        factor = linalg.cholesky(self.gram + penalty, lower=True, check_finite=False)
        a = linalg.cho_solve((factor, True), self.moments, check_finite=False)
        residuals = self.target - self.basis @ a
        squares = residuals @ residuals + a @ penalty @ a + 1e-9
        cost = (len(residuals) * np.log(squares) - len(a) * log_penalty) / 2
        return _Solution(log_penalty, a, residuals, squares, factor, cost + _half_log_det(factor))

    def coefficients_with(self, other: _Ridge, log_penalty: float) -> Array:
        """Those for the rows of both, which have the same metric and anchors."""
        hessian = self.gram + other.gram + np.exp(log_penalty) * self.prior
        return linalg.cho_solve(linalg.cho_factor(hessian), self.moments + other.moments)

    def degrees_of_freedom(self, fit: _Solution) -> float:
        """The trace of the hat matrix."""
        return float((_inverse(fit.factor) * self.gram).sum())


def _learn_metric(table: Array, target: Array, weights: Array) -> tuple[Array, float]:
    """The metric, diag(exp(scales)) · (I + shears / 2), and the log of the ridge penalty."""
    rows, width = table.shape
    usual_scale = -np.log(width) / 2

    def unpack(values: Array) -> tuple[Array, Array]:
        scales, shears = values[1 : width + 1], values[width + 1 :]
        stretch = np.exp(usual_scale + scales)[:, None]
        return stretch, stretch * (np.eye(width) + shears.reshape(width, width) / 2)

    precisions = np.repeat([0, _SCALE_PRIOR, _SHEAR_PRIOR], [1, width, width**2])

    def objective(values: Array) -> tuple[float, Array]:
        stretch, metric = unpack(values)
        cost, by_penalty, by_metric = evidence(table, target, weights, metric, values[0])
        slopes = np.r_[by_penalty, (by_metric * metric).sum(1), (by_metric * stretch / 2).ravel()]
        cost += precisions @ np.square(values) / 2
        # On this scale the optimiser's first step is of a sensible length.
        return 10 * cost / rows, 10 * (slopes + precisions * values) / rows

    start = np.append(_FIRST_LOG_PENALTY, np.zeros(width + width**2))
    bounds = [_LOG_PENALTIES] + [_METRIC_TERMS] * (len(start) - 1)
    options = {"maxfun": _PILOT_STEPS, "ftol": 1e-4}
    found = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
    return unpack(found.x)[1], found.x[0]


def evidence(
    table: Array, target: Array, weights: Array, metric: Array, log_penalty: float
) -> tuple[float, float, Array]:
    """Minus the log marginal likelihood, and its derivatives by `log_penalty` and `metric`."""
    anchors = table[:_PILOT_ANCHORS]
    count = len(anchors)
    ridge = _Ridge(table, target, weights, metric, anchors)
    bumps, prior = ridge.basis[:, :count], ridge.prior
    fit, prior_factor = ridge.solve(log_penalty), linalg.cholesky(prior, lower=True)
    a, inverse, precision = fit.coefficients, _inverse(fit.factor), len(table) / fit.squares
    by_basis = ridge.basis @ inverse[:, :count] - np.outer(precision * fit.residuals, a[:count])
    by_prior = np.exp(log_penalty) * (precision * np.outer(a, a) + inverse) - _inverse(prior_factor)
    # A kernel value k changes with its squared distance at the rate −k³/2.
    by_basis *= bumps * np.square(bumps) / weights[:, None]
    by_anchors = (by_prior * prior * np.square(prior))[:count, :count] / 2
    scatter = _scatter(by_basis, table, anchors) + _scatter(by_anchors, anchors, anchors)
    cost = fit.cost - _half_log_det(prior_factor)
    return cost, (by_prior * prior).sum() / 2, -scatter @ metric


def _scatter(weights: Array, first: Array, second: Array) -> Array:
    """Σᵢⱼ weightsᵢⱼ (firstᵢ − secondⱼ)(firstᵢ − secondⱼ)ᵀ."""
    cross = first.T @ (weights @ second)
    own = first.T * weights.sum(axis=1) @ first + second.T * weights.sum(axis=0) @ second
    return own - cross - cross.T


def _prior(metric: Array, anchors: Array) -> Array:
    """The coefficients' precision. The small diagonal lets anchors coincide."""
    count, width = anchors.shape
    prior = np.eye(count + width + 1)
    kernel(anchors, metric, anchors, out=prior[:count, :count])
    return prior + 1e-7 * np.eye(len(prior))


def _inverse(factor: Array) -> Array:
    triangle = linalg.lapack.dtrtri(factor, lower=True)[0]
    return triangle.T @ triangle


def _half_log_det(factor: Array) -> float:
    return np.log(factor.diagonal()).sum()


def most_related(table: Array, target: Array, count: int) -> Array:
    """The `count` columns that covary most with `target`."""
    return np.sort(abs((target - target.mean()) @ table).argsort(kind="stable")[-count:])
