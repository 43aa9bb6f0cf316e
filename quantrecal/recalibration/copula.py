"""Fit the copula to the normal scores of forecasts that had not seen their outcomes."""

from dataclasses import replace

import numpy as np

from quantrecal.checks import Array
from quantrecal.corrections.base import Correction, NewRows
from quantrecal.corrections.copula import Copula, forecast_paths
from quantrecal.dependence.factors import learn_loadings
from quantrecal.dependence.model import Dependence
from quantrecal.dependence.order import find_peak_between
from quantrecal.distributions.numerics.hermite import TYPICAL_ROWS, latent_correlation
from quantrecal.recalibration.scoring import ScoredSample
from quantrecal.sample.precision import effective_size, normal_ranks
from quantrecal.sample.splits import evenly_spaced

#: The grid of a `latent_table`.
_CORRELATIONS = np.linspace(0, 1, 201)


def learn_copula(
    rows: ScoredSample, left_out: ScoredSample, correction: Correction
) -> Copula | None:
    """`left_out` holds some or all of the `rows`, with their out-of-fold scores.

    None for rows that show no dependence, having neither groups nor times.
    """
    if rows.groups is None and rows.time is None:
        return None
    labels = left_out.labels
    groups, time = left_out.groups, labels.time
    if labels.unit_columns == ():
        # No column names these units, so only the order of new rows can show theirs.
        groups, time = None, left_out.position
    elif groups is not None and time is None and _are_nested(left_out, groups):
        time = left_out.position
    latent, size = latent_table(left_out, correction), effective_size(rows.weights)
    names = () if labels.groups is None or labels.time is None else labels.groups.names
    copula = fit_copula(
        left_out.scores, left_out.weights, groups, time, latent, size, labels.cutoff, names
    )
    return replace(copula, unit_columns=labels.unit_columns or ())


def _are_nested(rows: ScoredSample, groups: Array) -> bool:
    """Whether groups that are neighbours in the table are alike, as one school's classes are."""
    order = rows.position.argsort()
    z = normal_ranks(rows.scores[order])
    peak = find_peak_between(groups[order], z, rows.y[order], [], [])
    return peak is not None and peak.lag == 1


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
    series: Array | None,
    time: Array | None,
    latent: Array,
    size: float,
    cutoff: Array | None = None,
    names: tuple[str, ...] = (),
) -> Copula:
    """`series` holds places among `names`, `latent` is a `latent_table`, and `size` is `rows`."""

    def underlying(observed: Array) -> Array:
        return np.sign(observed) * np.interp(abs(observed), _CORRELATIONS, latent)

    z, paths = normal_ranks(scores), forecast_paths(series, cutoff)
    dependence = Dependence.estimate(scores, weights, paths, time)
    components, error = dependence.components_of(z, underlying)
    if series is None or time is None or len(names) < 2:
        return Copula(size, components, error)
    occasions = forecast_paths(np.unique(time, return_inverse=True)[1], cutoff)
    loadings = learn_loadings(z, series, len(names), occasions, dependence, components)
    return Copula(size, components, error, () if loadings is None else names, loadings)
