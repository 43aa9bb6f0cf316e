"""A smooth learner, for what trees can only approximate in steps.

It is a sparse Gaussian process: kernel ridge regression on a few hundred anchor rows, plus a
plane. Its metric, a whole matrix, is learned by maximising the marginal likelihood, so that it
stretches the directions that matter and shrinks the rest.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array

#: The metric is learned on a sample, with few anchors; the final fit has more of both.
_PILOT_ROWS, _PILOT_ANCHORS, _PILOT_STEPS = 1500, 100, 20
_ROWS, _ANCHORS = 20_000, 500
_COLUMNS = 48
#: The precisions of the priors on the metric's log scales and on its shears.
_SCALE_PRIOR, _SHEAR_PRIOR = 0.25, 10.0


@dataclass(frozen=True)
class Surface:
    """Σⱼ aⱼ / √(1 + |(x − anchorⱼ)·metric|²) + b·x + c, where x is a row's `columns`."""

    columns: Array
    metric: Array
    anchors: Array
    coefficients: Array

    @classmethod
    def learn(cls, table: Array, target: Array, weights: Array, seed: int) -> Surface:
        """`table` and `target` are standardised, with no missing values."""
        rows = np.random.default_rng(seed).permutation(len(table))[:_ROWS]
        table, target, weights = table[rows].astype(float), target[rows], weights[rows]
        weights = weights / weights.mean()
        columns = _most_related(table, target)
        table = table[:, columns]
        pilot = table[:_PILOT_ROWS], target[:_PILOT_ROWS], weights[:_PILOT_ROWS]
        metric, log_penalty = _learn_metric(*pilot)
        few, anchors = table[:_PILOT_ANCHORS], table[:_ANCHORS].copy()
        rough = _Ridge(*pilot, metric, few).solve(log_penalty).coefficients
        # One step of Huber's reweighting stops outliers from bending the surface.
        weights = weights * huber_weights(target - _basis(table, metric, few) @ rough, 3)
        # More anchors leave less unexplained, so the pilot's penalty is about the largest needed.
        ridge = _Ridge(table, target, weights, metric, anchors)
        best = ridge.solve(log_penalty + 1)
        while (lighter := ridge.solve(best.log_penalty - 1.25)).cost < best.cost - 0.5:
            best = lighter
        return cls(columns, metric, anchors, best.coefficients)

    def predict(self, table: Array) -> Array:
        result = np.empty(len(table))
        for rows in row_blocks(len(table), len(self.anchors)):
            part = table[rows, self.columns].astype(float)
            result[rows] = _basis(part, self.metric, self.anchors) @ self.coefficients
        return result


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
        self.basis, self.prior = _basis(table, metric, anchors), _prior(metric, anchors)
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

    start = np.append(-2.0, np.zeros(width + width**2))
    bounds = [(-12, 8)] + [(-7, 4)] * (len(start) - 1)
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


def _kernel(table: Array, metric: Array, anchors: Array, out: Array) -> None:
    points, centres = table @ metric, anchors @ metric
    left = np.column_stack([points, 1 + np.square(points).sum(axis=1), np.ones(len(points))])
    right = np.column_stack([-2 * centres, np.ones(len(centres)), np.square(centres).sum(axis=1)])
    gaps = left @ right.T
    np.reciprocal(np.sqrt(gaps, out=gaps), out=out)


def _basis(table: Array, metric: Array, anchors: Array) -> Array:
    basis = np.empty((len(table), len(anchors) + table.shape[1] + 1))
    _kernel(table, metric, anchors, basis[:, : len(anchors)])
    basis[:, len(anchors) : -1], basis[:, -1] = table, 1
    return basis


def _prior(metric: Array, anchors: Array) -> Array:
    """The coefficients' precision. The small diagonal lets anchors coincide."""
    count, width = anchors.shape
    prior = np.eye(count + width + 1)
    _kernel(anchors, metric, anchors, prior[:count, :count])
    return prior + 1e-7 * np.eye(len(prior))


def _inverse(factor: Array) -> Array:
    triangle = linalg.lapack.dtrtri(factor, lower=True)[0]
    return triangle.T @ triangle


def _half_log_det(factor: Array) -> float:
    return np.log(factor.diagonal()).sum()


def _most_related(table: Array, target: Array) -> Array:
    """The columns that covary most with `target`: a metric has their number squared to learn."""
    return np.sort(abs((target - target.mean()) @ table).argsort(kind="stable")[-_COLUMNS:])
