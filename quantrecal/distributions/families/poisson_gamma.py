"""The total of N unit-scale Gamma amounts, where N is Poisson but not zero.

This is the positive part of a Tweedie distribution. Every function takes flat arrays: a point,
the Poisson `rate`, and one amount's `shape`.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from quantrecal.blocks import counting_within, row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.families.counts import log_poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.numerics.normal_scores import log_phi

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


@np.errstate(all="ignore")
def quantiles(z: Array, rate: Array, shape: Array) -> Array:
    """The totals at normal scores z, by Newton's method on their logs.

    It starts from the Gamma with the same mean and variance.
    """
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
        # Near power 1 the density has a mode for each n, and a full step from a trough would
        # diverge.
        moved = at + step.clip(-1 - abs(at), 1 + abs(at))
        trusted = (ends[0] <= moved) & (moved <= ends[1])
        u[pending] = np.where(trusted, moved, ends.mean(axis=0))
        pending = pending[~(trusted & (abs(gap) < 1e-6)) & (ends[1] - ends[0] > 1e-13)]
    return np.exp(u)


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
        n = first[at] + stride[at] * counting_within(terms[part])
        logs = log_poisson(n, rate[at]) + log_term(n * shape[at], at)
        top = np.maximum.reduceat(logs, starts)
        result[part] = top + np.log(np.add.reduceat(np.exp(logs - top[point]), starts))
    return result + np.log(stride / -np.expm1(-rate))
