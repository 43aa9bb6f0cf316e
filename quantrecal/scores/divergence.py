"""The Kullback–Leibler divergence between two forecasts of the same rows."""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, gammaln, kl_div, rel_entr

from quantrecal import checks
from quantrecal.blocks import row_blocks
from quantrecal.checks import Array
from quantrecal.distributions.base import Distribution, sample_blocks
from quantrecal.distributions.families.counts import Binomial, Poisson
from quantrecal.distributions.families.gamma import Gamma
from quantrecal.distributions.families.inverse_gaussian import InverseGaussian
from quantrecal.distributions.families.lognormal import LogNormal
from quantrecal.distributions.families.normal import Normal
from quantrecal.distributions.foreign.convert import DistributionLike, as_distribution
from quantrecal.distributions.numerics.normal_scores import is_atom, log_normal_mass, log_phi
from quantrecal.distributions.numerics.quadrature import gauss_rule
from quantrecal.scores import quadrature


def kl_divergence(p: DistributionLike, q: DistributionLike) -> Array:
    """KL(p ‖ q) = E log(p(Y) / q(Y)) for each row, with Y drawn from p.

    It is infinite where p has probability and q has none: outside q's support, at an atom where
    q has only a density, and between q's atoms.

    Two normal, log-normal, Gamma, inverse Gaussian or Poisson forecasts have a closed form, and so
    have two binomials with the same trials. Otherwise it is a sum or a quadrature, to within 0.3%,
    over all but 10⁻¹² of each tail of p. So a divergence that is infinite only through heavy tails
    comes out large and finite.

    >>> kl_divergence(Normal(mean=0, sd=1), Normal(mean=[0, 1], sd=1))
    array([0. , 0.5])
    """
    p, q = as_distribution(p), as_distribution(q)
    rows = checks.broadcast_length(p=len(p), q=len(q))
    p, q = p.broadcast(rows), q.broadcast(rows)
    if type(p) is type(q) and type(p) in _FORMULAS:
        result = _FORMULAS[type(p)](*p.params.values(), *q.params.values())
    elif isinstance(p, Binomial) and isinstance(q, Binomial) and _same_trials(p, q):
        a, b = p.params["prob"], q.params["prob"]
        trials = p.params["trials"]
        result = rel_entr(trials * a, trials * b) + rel_entr(trials * (1 - a), trials * (1 - b))
    else:
        result = _numerical(p, q)
    # Rounding can leave a divergence of zero just below it.
    return np.maximum(result, 0)


def _normal(mean_p: Array, sd_p: Array, mean_q: Array, sd_q: Array) -> Array:
    ratio = sd_p / sd_q
    return (((mean_p - mean_q) / sd_q) ** 2 + ratio**2 - 1) / 2 - np.log(ratio)


def _gamma(mean_p: Array, shape_p: Array, mean_q: Array, shape_q: Array) -> Array:
    shapes = (shape_p - shape_q) * (digamma(shape_p) - 1) - gammaln(shape_p) + gammaln(shape_q)
    ratio = mean_p / mean_q
    return shapes + shape_q * (np.log(shape_p / shape_q) + ratio - 1 - np.log(ratio))


def _inverse_gaussian(mean_p: Array, spread_p: Array, mean_q: Array, spread_q: Array) -> Array:
    ratio = spread_p / spread_q
    return (ratio - 1 - np.log(ratio) + (mean_p / mean_q - 1) ** 2 / (mean_p * spread_q)) / 2


#: Each takes p's parameters and then q's, in their constructors' order.
_FORMULAS: dict[type, Callable[..., Array]] = {
    Normal: _normal,
    LogNormal: _normal,
    Gamma: _gamma,
    InverseGaussian: _inverse_gaussian,
    Poisson: kl_div,
}


def _same_trials(p: Binomial, q: Binomial) -> bool:
    return np.array_equal(p.params["trials"], q.params["trials"])


def _numerical(p: Distribution, q: Distribution) -> Array:
    result = np.full(len(p), np.inf)
    if p.is_weighted:
        for rows, values, weights in sample_blocks(p):
            masses = _log_mass(p.block(rows), values), _log_mass(q.block(rows), values)
            result[rows] = _terms(weights, *masses).sum(axis=0)
    elif p.is_count:
        for rows, row, first, length in quadrature.count_cells(p):
            own, other = (_log_mass(d.block(rows)[row], first + length // 2) for d in (p, q))
            result[rows] = np.bincount(row, _terms(length * np.exp(own), own, other))
    elif not q.is_weighted:
        for rows in row_blocks(len(p), 512):
            result[rows] = _integrate(p.block(rows), q.block(rows))
    low, high = (np.atleast_1d(end).astype(np.float64) for end in q.support())
    escapes = _beyond(low, p.to_scores_below) | _beyond(high, p.to_scores)
    return np.where(escapes, np.inf, result)


def _beyond(end: Array, to_scores: Callable[[Array], Array]) -> Array:
    """Whether a distribution reaches past a finite `end`, however slightly."""
    bounded = np.isfinite(end)
    return bounded & np.isfinite(to_scores(np.where(bounded, end, 0)))


def _integrate(p: Distribution, q: Distribution) -> Array:
    """Quadrature over p's normal scores, in pieces on which both densities are smooth."""
    own, other = quadrature.score_edges(p), quadrature.score_edges(q)
    landmarks = q.from_scores(other)
    edges = [own, p.to_scores(landmarks)]
    if p.has_atoms:
        atoms = p.from_scores(own)
        edges += [p.to_scores_below(atoms), p.to_scores(atoms)]
    stacked = np.vstack([np.broadcast_to(edge, (len(edge), len(p))) for edge in edges])
    z, weights = gauss_rule(np.sort(stacked.clip(own[0], own[-1]), axis=0))
    y = p.from_scores(z)
    log_p, log_q = p.log_density(y), q.log_density(y)
    if p.has_atoms or q.has_atoms:
        # A mass cannot be compared with a density. Nodes with negligible weight are ignored, since
        # rounding can put the nodes of an empty piece on an atom.
        differ = _is_atom(p, y) != _is_atom(q, y)
        weights = np.where(differ & (weights < 1e-9), 0, weights)
        log_q = np.where(differ, -np.inf, log_q)
    return _terms(weights * np.exp(log_phi(z)), log_p, log_q).sum(axis=0)


def _log_mass(dist: Distribution, y: Array) -> Array:
    if not dist.has_atoms:
        return np.full(y.shape, -np.inf)
    return log_normal_mass(dist.to_scores_below(y), dist.to_scores(y))


def _is_atom(dist: Distribution, y: Array) -> Array:
    return is_atom(dist.to_scores_below(y), dist.to_scores(y))


def _terms(weights: Array, log_p: Array, log_q: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.where((weights > 0) & np.isfinite(log_p), weights * (log_p - log_q), 0)
