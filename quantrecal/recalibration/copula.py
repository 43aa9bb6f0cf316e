"""Fit the copula's variance components to the correlogram of honest normal scores."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.copula import Component, Copula, correlation_at, forecast_paths
from quantrecal.distributions.numerics.hermite import TYPICAL_ROWS, latent_correlation
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size, normal_ranks
from quantrecal.sample.splits import evenly_spaced

#: The pairs that begin at this many rows show a correlation to about 0.01.
_MOST_ANCHORS = 20_000
#: Lags and time scales double from one to the next, unless that would make more than this many.
_MOST_STEPS = 20
#: As a share of the calibration's span. A slower component cannot be told from a constant.
_LONGEST_SCALE = 0.25
#: A difference of two sums that is below this share of them is rounding error.
_ROUNDING = 1e-9
#: The grid of a `latent_table`.
_CORRELATIONS = np.linspace(0, 1, 201)


class _Correlogram(NamedTuple):
    """One value for each class of pairs of rows: by their lag, and whether they share a group."""

    pairs: Array
    correlation: Array
    lag: Array
    within_group: Array


def learn_copula(rows: ScoredSample, honest: ScoredSample, correction: Correction) -> Copula | None:
    """`honest` holds some or all of the `rows`, with the scores that they get when left out.

    None for rows that show no dependence, having neither groups nor times.
    """
    if rows.groups is None and rows.time is None:
        return None
    groups = forecast_paths(honest.groups, honest.labels.cutoff)
    latent, size = latent_table(honest, correction), effective_size(rows.weights)
    return fit_copula(honest.scores, honest.weights, groups, honest.time, latent, size)


def latent_table(rows: ScoredSample, correction: Correction) -> Array:
    """The copula's correlation for each of a grid of the scores'. Atoms make the latter weaker."""
    if not rows.dist.has_atoms:
        return _CORRELATIONS
    probes = rows[evenly_spaced(len(rows), TYPICAL_ROWS)]
    forecast = correction.apply(probes.dist, NewRows(probes.features), 1)
    return latent_correlation(_CORRELATIONS, forecast)


def fit_copula(
    scores: Array,
    weights: Array,
    groups: Array | None,
    time: Array | None,
    latent: Array,
    size: float,
) -> Copula:
    """`latent` is a `latent_table`, and `size` is the copula's `rows`."""
    places = np.zeros(len(scores)) if time is None else time.astype(float)
    steps = _doubling_lags(places)
    found = _correlogram(scores, weights, groups, places, steps)
    if found is None:
        return Copula(size)
    # A negative correlation is only noise here, and is scaled as a positive one would be.
    strength = np.interp(abs(found.correlation), _CORRELATIONS, latent)
    correlation = np.sign(found.correlation) * strength

    scales = [0.0, *(step for step in steps / 2 if step <= _LONGEST_SCALE * steps[-1])]
    kinds = [] if time is None else [(scale, False) for scale in scales]
    if groups is not None:
        kinds += [(scale, True) for scale, _ in kinds] + [(np.inf, True)]
    kernels = np.column_stack(
        [correlation_at(found.lag, scale) * (found.within_group >= own) for scale, own in kinds]
    )
    # Calibration centres the scores, which takes each kernel's mean out of every pair's product.
    means = found.pairs @ kernels / found.pairs.sum()
    precision = np.sqrt(found.pairs / found.pairs.sum())
    design = precision[:, None] * (kernels - means)
    design[:, np.ptp(kernels, axis=0) == 0] = 0
    variances = nnls(design, precision * correlation)[0]
    # That mean is the variance of the centre's error, which the sample's own variance lacks.
    error = float(variances @ means)
    total = max(1 + error, variances.sum())
    components = tuple(
        Component(float(variance / total), float(scale), own)
        for variance, (scale, own) in zip(variances, kinds, strict=True)
        if variance > 0
    )
    return Copula(size, components, float(error / total))


def _doubling_lags(time: Array) -> Array:
    """From a little over the usual gap between two times to their whole span. None for one time."""
    gaps = np.diff(np.unique(time))
    if len(gaps) == 0:
        return gaps
    # Half a gap more keeps regular times off the boundaries, and takes in months of any length.
    first, last = 1.5 * np.median(gaps), gaps.sum() + np.median(gaps) / 2
    return np.geomspace(first, last, min(_MOST_STEPS, 1 + round(np.log2(last / first))))


def _correlogram(
    scores: Array, weights: Array, groups: Array | None, time: Array, steps: Array
) -> _Correlogram | None:
    """None where the scores do not vary, or no two rows can be paired."""
    z = normal_ranks(scores)
    z -= np.average(z, weights=weights)
    variance = np.average(z * z, weights=weights)
    if np.ptp(z) == 0:
        return None
    span = steps[-1] if len(steps) else 1.0
    time, steps = (time - time.min()) / span, steps / span
    terms = weights * np.array([np.ones(len(z)), z / np.sqrt(variance), time])
    anchors = evenly_spaced(len(z), _MOST_ANCHORS)
    every = _pair_sums(time, terms, anchors, steps)
    within = np.zeros_like(every)
    if groups is not None:
        # Times and lags now lie within [0, 1], so this keeps the series out of each other's reach.
        within = _pair_sums(time + 3 * groups, terms, anchors, steps)
    sums = np.hstack([every - within, within])
    present = sums[0] > _ROUNDING * (1 + np.tile(every[0], 2))
    if not present.any():
        return None
    pairs, products, lags = sums[:, present]
    correlation = products / pairs - products.sum() / pairs.sum()
    within_group = np.repeat([False, True], every.shape[1])[present]
    return _Correlogram(pairs, correlation, span * lags / pairs, within_group)


def _pair_sums(places: Array, terms: Array, anchors: Array, steps: Array) -> Array:
    """Σ wᵢwⱼ, Σ wᵢwⱼ zᵢzⱼ and Σ wᵢwⱼ (tⱼ − tᵢ), where i is an anchor, as (3, 1 + steps).

    `terms` holds w, wz and wt. Row j lies at i's place, or further on by up to each of `steps`.
    """
    order = places.argsort()
    ranked = places[order]
    running = np.pad(terms[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    anchors = anchors[places[anchors].argsort()]
    own = terms[:, anchors]
    passed = running[:, ranked.searchsorted(places[anchors], "left")] + own
    sums = np.empty((3, 1 + len(steps)))
    for column, step in enumerate([0, *steps]):
        reached = running[:, ranked.searchsorted(places[anchors] + step, "right")]
        others, passed = reached - passed, reached
        lags = own[0] @ others[2] - own[2] @ others[0] if step else 0
        sums[:, column] = own[0] @ others[0], own[1] @ others[1], lags
    # A pair at one place was counted from both of its ends.
    sums[:, 0] /= 2
    return sums
