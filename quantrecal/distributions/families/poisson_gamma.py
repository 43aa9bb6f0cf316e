"""The total of N unit-scale Gamma amounts, where N is Poisson but not zero.

This is the positive part of a Tweedie distribution. Every function takes flat arrays: a point,
the Poisson `rate`, and one amount's `shape`.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.polynomial.polynomial import polyvander
from scipy.special import log_ndtr, ndtri_exp

from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.families.counts import log_poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.numerics.normal_scores import log_phi

#: The degree of a patch's Chebyshev polynomial, in each direction.
_DEGREE = 11
_NODES = chebpts1(_DEGREE + 1)
_TO_CHEBYSHEV = np.linalg.inv(chebvander(_NODES, _DEGREE))
#: From Chebyshev coefficients to those of plain powers, which are whole multiples of them.
_TO_POWERS = np.linalg.solve(polyvander(_NODES, _DEGREE), chebvander(_NODES, _DEGREE)).round()
#: The sides of the largest patch, in log(rate) and in asinh(score), and of the smallest.
_WIDEST, _NARROWEST = 1.0, 1 / 8
#: The error in log(total) that a patch may have.
_TOLERANCE = 1e-9
#: Above this shape (a power below 1.04) the total is so lumpy that few patches fit.
_LARGEST_SHAPE = 25
#: A series runs this many Poisson sds to each side of its largest term.
_SERIES_REACH = 6.5
#: Where its largest term lies beyond this n, a series is smooth enough to skip terms.
_SMOOTH_FROM = 40
#: exp() of anything larger comes close to overflow.
_LARGEST_LOG = 700.0


def scores(total: Array, rate: Array, shape: Array) -> Array:
    """Normal scores, from the tail on the far side of the mean."""
    sign = np.where(total * -np.expm1(-rate) > rate * shape, -1.0, 1.0)

    def log_tail(shapes: Array, at: Array) -> Array:
        return log_ndtr(sign[at] * Gamma(mean=shapes, shape=shapes).to_scores(total[at]))

    return sign * ndtri_exp(_series(log_tail, total, rate, shape))


def log_density(total: Array, rate: Array, shape: Array) -> Array:
    def log_gamma_density(shapes: Array, at: Array) -> Array:
        return log_poisson(shapes, total[at]) + np.log(shapes)

    return _series(log_gamma_density, total, rate, shape) - np.log(total)


def quantiles(z: Array, rate: Array, shape: Array) -> Array:
    """The totals at normal scores z.

    Solving for one takes several long series. Where all share a shape, log(total) is a smooth
    surface over log(rate) and asinh(z), and is read from polynomial patches fitted on first use.
    """
    if len(z) == 0 or (shape != shape[0]).any() or shape[0] > _LARGEST_SHAPE:
        return np.exp(_solve(z, rate, shape))
    return np.exp(_read_patches(np.log(rate), np.arcsinh(z), float(shape[0]), _WIDEST))


def _series(
    log_term: Callable[[Array, Array], Array], total: Array, rate: Array, shape: Array
) -> Array:
    """log Σ P(N = n) exp(log_term(n × shape, point)), over the n that matter.

    These lie around the likeliest n for the total (Dunn and Smyth, 2005). Far from n = 1 the
    terms are so smooth that every few of them, scaled up, give the same sum.
    """
    peak = np.exp((np.log(rate) + shape * np.log(total / shape)) / (1 + shape)).clip(1, 1e30)
    reach = _SERIES_REACH * np.sqrt(peak)
    stride = np.where(peak > _SMOOTH_FROM, np.floor(np.sqrt(peak / (1 + shape)) / 1.2).clip(1), 1)
    first = np.floor(peak - reach).clip(1)
    terms = np.ceil((peak + reach + 5 - first) / stride).astype(np.intp)
    result = np.empty(len(total))
    for part in row_blocks(len(total), terms.max(initial=1)):
        starts = terms[part].cumsum() - terms[part]
        point = np.arange(len(starts)).repeat(terms[part])
        at = part.start + point
        n = first[at] + stride[at] * (np.arange(len(at)) - starts[point])
        logs = log_poisson(n, rate[at]) + log_term(n * shape[at], at)
        top = np.maximum.reduceat(logs, starts)
        result[part] = top + np.log(np.add.reduceat(np.exp(logs - top[point]), starts))
    return result + np.log(stride / -np.expm1(-rate))


@np.errstate(all="ignore")
def _solve(z: Array, rate: Array, shape: Array) -> Array:
    """log(total) by Newton's method, from the Gamma with the same mean and variance."""
    mean = rate * shape / -np.expm1(-rate)
    start = Gamma(mean=mean, shape=mean / (1 + shape + rate * shape - mean)).from_scores(z)
    u, pending = np.log(start).clip(-_LARGEST_LOG, _LARGEST_LOG), np.arange(len(z))
    low, high = np.full(len(z), -_LARGEST_LOG), np.full(len(z), _LARGEST_LOG)
    for _ in range(100):
        if not len(pending):
            break
        at, point = u[pending], (np.exp(u[pending]), rate[pending], shape[pending])
        reached = scores(*point)
        gap = z[pending] - reached
        ends = np.where(gap > 0, [at, high[pending]], [low[pending], at])
        low[pending], high[pending] = ends
        step = gap * np.exp(log_phi(reached) - log_density(*point) - at)
        # Near power 1 the density has a bump for each n, and a step from a dip would fly off.
        moved = at + step.clip(-1 - abs(at), 1 + abs(at))
        trusted = (ends[0] <= moved) & (moved <= ends[1])
        u[pending] = np.where(trusted, moved, ends.mean(axis=0))
        pending = pending[~(trusted & (abs(gap) < 1e-6)) & (ends[1] - ends[0] > 1e-13)]
    return u


def _read_patches(x: Array, y: Array, shape: float, side: float) -> Array:
    """log(total) at x = log(rate) and y = asinh(z). A square that is too bumpy is quartered."""
    if side < _NARROWEST:
        return _solve(np.sinh(y), np.exp(x), np.full(len(x), shape))
    column, row = np.floor(x / side), np.floor(y / side)
    # One number for each square, to sort the points by. Small integers sort in linear time.
    square = (column - column.min()) * (np.ptp(row) + 1) + (row - row.min())
    square = square.astype(np.min_scalar_type(int(square.max())))
    order = square.argsort(kind="stable")
    result, bumpy = np.empty(len(x)), np.zeros(len(x), dtype=bool)
    for at in np.split(order, np.flatnonzero(np.diff(square[order])) + 1):
        left, bottom = side * column[at[0]], side * row[at[0]]
        coefficients = _patch(shape, left, bottom, side)
        if coefficients is None:
            bumpy[at] = True
            continue
        across, up = (x[at] - left) * (2 / side) - 1, (y[at] - bottom) * (2 / side) - 1
        result[at] = _polynomial(coefficients, across, up)
    if bumpy.any():
        result[bumpy] = _read_patches(x[bumpy], y[bumpy], shape, side / 2)
    return result


def _polynomial(coefficients: Array, x: Array, y: Array) -> Array:
    """NumPy's `polyval2d`, several times as fast: a matrix product in y, and Horner's rule in x."""
    powers = np.empty((_DEGREE + 1, len(y)))
    powers[0] = 1
    for degree in range(_DEGREE):
        np.multiply(powers[degree], y, out=powers[degree + 1])
    result, *lower_terms = (coefficients @ powers)[::-1]
    for term in lower_terms:
        result *= x
        result += term
    return result


@lru_cache(maxsize=2**13)
def _patch(shape: float, left: float, bottom: float, side: float) -> Array | None:
    """log(total) on a square, as a polynomial. None if its Chebyshev series does not die away."""
    offsets = side * (1 + _NODES) / 2
    rate, z = np.meshgrid(np.exp(left + offsets), np.sinh(bottom + offsets), indexing="ij")
    values = _solve(z.ravel(), rate.ravel(), np.full(z.size, shape)).reshape(z.shape)
    coefficients = _TO_CHEBYSHEV @ values @ _TO_CHEBYSHEV.T
    error = max(abs(coefficients[-1]).max(), abs(coefficients[:, -1]).max())
    return _TO_POWERS @ coefficients @ _TO_POWERS.T if error < _TOLERANCE else None
